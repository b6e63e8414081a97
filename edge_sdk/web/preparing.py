"""Gets the encoder ready while the server already answers, and tells the page how that goes."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from edge_sdk.base.progress import Progress
from edge_sdk.device import Device
from edge_sdk.errors import EdgeError

_RETRY_S = 5.0
_STOP_TIMEOUT_S = 10.0

log = logging.getLogger(__name__)


class Activity(NamedTuple):
    task: str
    done: int
    total: int


class _StoppedError(Exception):
    pass


class Preparation:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="edge-sdk preparing", daemon=True)
        self._tried = threading.Event()
        self.ready = threading.Event()
        self.activity: Activity | None = None
        """Slow work that is under way, a lesson's too."""
        self.trouble: str | None = None
        """Why the encoder is not ready. It is tried again until it is."""

    def start(self) -> None:
        self._thread.start()

    def await_first_try(self, timeout_s: float) -> None:
        self._tried.wait(timeout_s)

    def close(self) -> None:
        """This ends a download, which the next start resumes."""
        self._stopping.set()
        self._thread.join(_STOP_TIMEOUT_S)

    @contextmanager
    def reporting(self) -> Iterator[Progress]:
        def report(task: str, done: int, total: int) -> None:
            self.activity = Activity(task, done, total)

        try:
            yield report
        finally:
            self.activity = None

    def _run(self) -> None:
        while not self.ready.is_set():
            try:
                with self.reporting() as report:
                    self._device.warm_up(progress=lambda *news: self._unless_stopping(report, news))
                self.trouble = None
                self.ready.set()
                self._tried.set()
            except _StoppedError:
                return
            except (EdgeError, OSError) as error:
                if self.trouble != str(error):
                    log.warning("%s", error)
                self.trouble = str(error)
                self._tried.set()
                if self._stopping.wait(_RETRY_S):
                    return

    def _unless_stopping(self, report: Progress, news: tuple[str, int, int]) -> None:
        if self._stopping.is_set():
            raise _StoppedError
        self.trouble = None
        report(*news)
