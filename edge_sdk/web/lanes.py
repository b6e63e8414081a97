"""Queues for slow work. Each kind has its own, so a prediction never waits for a lesson."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, NamedTuple, TypeVar

from edge_sdk.errors import EdgeError

LaneName = Literal["predicting", "looking", "batch", "teaching", "reviewing", "filming"]
SIZES: dict[LaneName, tuple[int, int]] = {
    "predicting": (2, 64),
    "looking": (1, 32),
    "batch": (1, 4),
    "teaching": (1, 16),
    "reviewing": (1, 4),
    "filming": (1, 8),
}
"""How many requests run at a time, and how many are taken in all. Few threads keep memory flat."""

_T = TypeVar("_T")


class FullError(EdgeError):
    _KIND = "queue-full"


class Batch(NamedTuple):
    """What a route gives for work that turns out to be long. It goes on in a lane of its own."""

    work: Callable[[], Any]


class Lane:
    """First come, first served."""

    def __init__(self, name: LaneName) -> None:
        workers, self._most = SIZES[name]
        self._places = threading.BoundedSemaphore(self._most)
        self._workers = ThreadPoolExecutor(workers, f"edge-sdk {name}")

    def run(self, work: Callable[[], _T]) -> _T:
        """The work sees the caller's request. Raises `FullError` at once if there is no place."""
        if not self._places.acquire(blocking=False):
            raise FullError(f"{self._most} such requests are waiting already. Try again shortly.")
        try:
            return self._workers.submit(contextvars.copy_context().run, work).result()
        finally:
            self._places.release()

    def close(self) -> None:
        """What is under way is finished."""
        self._workers.shutdown(cancel_futures=True)
