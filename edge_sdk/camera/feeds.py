"""Frames at a steady rate: all through a file, or the newest from a live source."""

import atexit
import logging
import math
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent import futures
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from edge_sdk.base.arrays import Pixels
from edge_sdk.base.deadlines import patiently
from edge_sdk.base.extras import require_extra
from edge_sdk.camera.sources import CameraError, Source
from edge_sdk.errors import InputError
from edge_sdk.images.loading import ImageInput, load_image

if TYPE_CHECKING:
    from edge_sdk.camera.opencv import Capture
    from edge_sdk.camera.streams import Snapshots

    _Capture = Capture | Snapshots

_RECONNECT_S = 1.0
_CLOSE_TIMEOUT_S, _EXIT_TIMEOUT_S = 1.0, 30.0
_THREAD_NAME = "edge-sdk camera"
# A header's length is an estimate, and may be that of a longer sound track.
_LEAST_SHARE_OF_LENGTH = 0.8
# A frame counts for as long as a player would show it. Longer than this would change no answer.
_MOST_HELD_S, _PAUSE_S = 2.0, 0.25
# A live source that takes longer for its next frame has its last one repeated.
_PATIENCE_S = 0.75
_SLOW_S = 0.1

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


def _connect(source: Source) -> "_Capture":
    """A capture that stands at its first frame."""
    from edge_sdk.camera.opencv import Capture
    from edge_sdk.camera.streams import open_stream

    capture = open_stream(source) if source.endpoint else Capture(source.target, source.kind)
    if not capture.advance():
        capture.close()
        raise source.failure()
    return capture


class FileFeed:
    """Goes by the file's clock, so a slow machine sees the same frames as a fast one."""

    def __init__(self, source: Source, length_s: float) -> None:
        self.name = source.name
        self.source = source
        self.length_s = length_s
        self._closed = threading.Event()

    def frames(self, per_second: float) -> Iterator[Frame | None]:
        """Each call starts at the beginning. Where the file has no new frame, the last stays."""

        def turn_of(position_s: float) -> int:
            return math.floor(round(position_s * per_second, 3))

        with closing(_connect(self.source)) as capture:
            taken, pixels, longest_s, goes_on = -1, None, 0.0, True
            while goes_on and not self._closed.is_set():
                start_s = capture.position_s
                # Once a file has paused, any frame may turn out to be the last for long.
                is_due, has_paused = turn_of(start_s) > taken, longest_s > _PAUSE_S
                if (is_due or has_paused) and (fresh := capture.frame_bgr()) is not None:
                    taken, pixels = turn_of(start_s), fresh
                    yield from [Frame(pixels, start_s)] if is_due else []
                if goes_on := capture.advance():
                    longest_s = max(longest_s, (end_s := capture.position_s) - start_s)
                else:
                    self._check_length(start_s + longest_s)
                    end_s = min(start_s + longest_s, self.length_s or math.inf)
                if longest_s > _PAUSE_S and not (is_due or has_paused):
                    pixels = self._frame_at(start_s)
                for turn in range(taken + 1, turn_of(min(end_s, start_s + _MOST_HELD_S))):
                    if pixels is not None:
                        yield Frame(pixels, (taken := turn) / per_second)

    def _frame_at(self, position_s: float) -> Pixels | None:
        """By a second pass, since OpenCV seeks wrongly where the rate varies."""
        with closing(_connect(self.source)) as capture:
            while capture.position_s < position_s and not self._closed.is_set():
                if not capture.advance():
                    return None
            return capture.frame_bgr()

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
        self.name = source.name
        self.source = source
        self._thread = threading.Thread(target=self._run, name=_THREAD_NAME, daemon=True)
        self._opened: futures.Future[None] = futures.Future()
        self._first: _Capture | None = None
        self._ended = threading.Event()
        self._news = threading.Condition()
        self._newest: Frame | None = None
        """None once later frames have passed, which nobody wanted."""
        self._newest_at = 0.0
        self._wanted = self._lost = False
        self._losses = 0

    def start(self) -> None:
        """The thread does the opening too, since Ctrl-C cannot interrupt OpenCV."""
        # macOS asks for the user's consent only on the main thread.
        if self.source.kind == "camera" and sys.platform == "darwin":
            self._first = _connect(self.source)
        atexit.register(self._before_exit)
        self._thread.start()
        try:
            patiently(lambda slice_s: futures.wait([self._opened], slice_s).done)
            self._opened.result()
        except BaseException:
            self.close()
            raise

    def frames(self, per_second: float) -> Iterator[Frame | None]:
        """Each frame is the source's latest. None comes once for each lost connection."""
        with self._news:
            losses = self._losses - self._lost
        due, given = 0.0, None
        while not self._ended.wait(max(due - time.monotonic(), 0)):
            due = time.monotonic() + 1 / per_second
            with self._news:
                self._wanted = True
                while self._losses == losses and not self._is_worth_giving(given):
                    if self._ended.is_set():
                        return
                    self._news.wait(_SLOW_S)
                given = self._newest if self._losses == losses else None
                losses, late_s = self._losses, time.monotonic() - self._newest_at
            held_s = late_s if late_s > _PATIENCE_S else 0
            yield given and Frame(given.bgr, given.position_s + held_s)

    def _is_worth_giving(self, given: Frame | None) -> bool:
        is_held = time.monotonic() - self._newest_at > _PATIENCE_S
        return self._newest is not None and (self._newest is not given or is_held)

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
            capture: _Capture | None = self._first or _connect(self.source)
        except Exception as error:
            self._opened.set_exception(error)
            return
        self._opened.set_result(None)
        started = time.monotonic()
        try:
            while capture:
                with closing(capture):
                    self._drain(capture, started)
                capture = None if self.source.kind == "file" else self._reconnect(capture)
        finally:
            self._end()

    def _drain(self, capture: "_Capture", started: float) -> None:
        playing, last_at = self.source.kind == "file", -math.inf
        while not self._ended.wait(
            started + capture.position_s - time.monotonic() if playing else 0
        ):
            # A slow source's frame may be its last for long, so it is kept even if not yet wanted.
            is_slow = (now := time.monotonic()) - last_at > _SLOW_S
            pixels, last_at = capture.frame_bgr() if self._wanted or is_slow else None, now
            position_s = capture.position_s if playing else now - started
            with self._news:
                if pixels is not None:
                    self._newest, self._newest_at = Frame(pixels, position_s), now
                    self._wanted = False
                    self._news.notify_all()
                elif now - self._newest_at > _SLOW_S:
                    self._newest = None
            if not capture.advance():
                return

    def _reconnect(self, last: "_Capture") -> "_Capture | None":
        """None once the feed is closed."""
        # A busy camera may refuse a snapshot, and one that FFmpeg fetches is a stream of one frame.
        if self.source.endpoint and last.position_s <= 0 and not self._ended.wait(_RECONNECT_S):
            with suppress(CameraError):
                return _connect(self.source)
        if self._ended.is_set():
            return None
        log.warning("Lost %s. Trying again until it is back.", self.source.name)
        with self._news:
            self._lost, self._losses, self._newest = True, self._losses + 1, None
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


class OwnFeed:
    """The caller's frames, each of them, at the caller's pace."""

    name = "the frames"
    length_s = 0.0

    def __init__(self, frames: Iterable[ImageInput], fps: float | None) -> None:
        if fps is not None and not 0 < fps < math.inf:
            raise InputError(f"The frame rate must be above 0, not {fps}.")
        self._frames, self._fps = enumerate(frames), fps
        self._started = time.monotonic()
        self._turn = threading.Lock()
        self._closed = threading.Event()

    def frames(self, per_second: float) -> Iterator[Frame | None]:
        """Each call goes on where the last one stopped. Threads take turns."""
        while not self._closed.is_set():
            with self._turn:
                number, image = next(self._frames, (-1, b""))
            if number < 0:
                return
            position_s = number / self._fps if self._fps else time.monotonic() - self._started
            yield Frame(np.asarray(load_image(image))[..., ::-1], position_s)

    def close(self) -> None:
        self._closed.set()
