"""Frames at a steady rate: all through a file, or the newest from a live source."""

import atexit
import logging
import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from edge_sdk.base.arrays import Pixels
from edge_sdk.base.extras import require_extra
from edge_sdk.camera.sources import CameraError, Source

if TYPE_CHECKING:
    from edge_sdk.camera.opencv import Capture

_RECONNECT_S = 1.0
_CLOSE_TIMEOUT_S, _EXIT_TIMEOUT_S = 1.0, 30.0
_THREAD_NAME = "edge-sdk camera"
# A header's length is an estimate, and may be that of a longer sound track.
_LEAST_SHARE_OF_LENGTH = 0.8

log = logging.getLogger(__name__)


class Frame(NamedTuple):
    bgr: Pixels
    position_s: float
    """Into the file, or since the live source was opened."""


def open_feed(source: Source, *, play: bool = False) -> "FileFeed | LiveFeed":
    """Wait for the first frame, or raise `CameraError`. `play` runs a file at its own speed."""
    require_extra("camera", "cv2")
    if source.kind == "file" and not play:
        with closing(_connect(source)) as capture:
            return FileFeed(source, capture.length_s)
    feed = LiveFeed(source)
    feed.start()
    return feed


def any_feed_lingers() -> bool:
    """A closed feed's thread stays in OpenCV until a stalled source times out."""
    return any(thread.name == _THREAD_NAME for thread in threading.enumerate())


def _connect(source: Source) -> "Capture":
    """A capture that stands at its first frame."""
    from edge_sdk.camera.opencv import Capture

    capture = Capture(source)
    if not capture.advance():
        capture.close()
        raise source.failure()
    return capture


class FileFeed:
    """Goes by the file's clock, so a slow machine sees the same frames as a fast one."""

    def __init__(self, source: Source, length_s: float) -> None:
        self.source = source
        self.length_s = length_s
        self._closed = threading.Event()

    def frames(self, per_second: float) -> Iterator[Frame | None]:
        """Each call starts at the beginning."""
        with closing(_connect(self.source)) as capture:
            taken = -math.inf
            while not self._closed.is_set():
                turn = math.floor(round(capture.position_s * per_second, 3))
                if turn > taken and (pixels := capture.frame_bgr()) is not None:
                    taken = turn
                    yield Frame(pixels, capture.position_s)
                if not capture.advance():
                    self._check_length(capture.position_s)
                    return

    def close(self) -> None:
        self._closed.set()

    def _check_length(self, reached_s: float) -> None:
        if reached_s + 1 < _LEAST_SHARE_OF_LENGTH * self.length_s:
            log.warning(
                "%s ends after %.1f of its %.1f seconds. It may have been cut short.",
                self.source.name,
                reached_s,
                self.length_s,
            )


class LiveFeed:
    """A thread drains the source, so no frame waits in a buffer, and reconnects when it is lost."""

    length_s = 0.0

    def __init__(self, source: Source) -> None:
        self.source = source
        self._thread = threading.Thread(target=self._run, name=_THREAD_NAME, daemon=True)
        self._opened: Future[None] = Future()
        self._ended = threading.Event()
        self._news = threading.Condition()
        self._newest: Frame | None = None
        self._wanted = self._lost = False
        self._losses = 0

    def start(self) -> None:
        """The thread does the opening too, since Ctrl-C cannot interrupt OpenCV."""
        atexit.register(self._before_exit)
        self._thread.start()
        try:
            self._opened.result()
        except BaseException:
            self.close()
            raise

    def frames(self, per_second: float) -> Iterator[Frame | None]:
        """Each frame arrived after it was asked for. None comes once for each lost connection."""
        with self._news:
            losses = self._losses - self._lost
        due = 0.0
        while not self._ended.wait(max(due - time.monotonic(), 0)):
            due = time.monotonic() + 1 / per_second
            with self._news:
                stale, self._wanted = self._newest, True
                while self._newest is stale and self._losses == losses:
                    if self._ended.is_set():
                        return
                    self._news.wait()
                frame = self._newest if self._losses == losses else None
                losses = self._losses
            yield frame

    def close(self) -> None:
        self._end()
        self._thread.join(_CLOSE_TIMEOUT_S)
        if not self._thread.is_alive():
            atexit.unregister(self._before_exit)

    def _before_exit(self) -> None:
        """A thread that comes back from OpenCV while Python shuts down aborts the process."""
        self._end()
        self._thread.join(_EXIT_TIMEOUT_S)

    def _end(self) -> None:
        with self._news:
            self._ended.set()
            self._news.notify_all()

    def _run(self) -> None:
        try:
            capture: Capture | None = _connect(self.source)
        except Exception as error:
            self._opened.set_exception(error)
            return
        self._opened.set_result(None)
        started = time.monotonic()
        try:
            while capture:
                with closing(capture):
                    self._drain(capture, started)
                capture = None if self.source.kind == "file" else self._reconnect()
        finally:
            self._end()

    def _drain(self, capture: "Capture", started: float) -> None:
        playing = self.source.kind == "file"
        while not self._ended.wait(
            started + capture.position_s - time.monotonic() if playing else 0
        ):
            if self._wanted and (pixels := capture.frame_bgr()) is not None:
                position_s = capture.position_s if playing else time.monotonic() - started
                with self._news:
                    self._newest, self._wanted = Frame(pixels, position_s), False
                    self._news.notify_all()
            if not capture.advance():
                return

    def _reconnect(self) -> "Capture | None":
        """None once the feed is closed."""
        if self._ended.is_set():
            return None
        log.warning("Lost %s. Trying again until it is back.", self.source.name)
        with self._news:
            self._lost, self._losses = True, self._losses + 1
            self._news.notify_all()
        said = None
        while not self._ended.wait(_RECONNECT_S):
            try:
                capture = _connect(self.source)
            except CameraError as error:
                if said != (said := str(error)):
                    log.warning("%s", said)
            else:
                log.info("%s is back.", self.source.name)
                self._lost = False
                return capture
        return None
