"""Time limits for calls that take none, and waits that Ctrl-C can end."""

import math
import threading
import time
from collections.abc import Callable
from concurrent import futures

_SLICE_S = 0.25


def patiently(wait: Callable[[float], object], timeout_s: float | None = None) -> bool:
    """Whether `wait` came true in time. It waits in slices, since Windows interrupts none."""
    deadline = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
    while not wait(max(min(deadline - time.monotonic(), _SLICE_S), 0)):
        if time.monotonic() >= deadline:
            return False
    return True


def within(timeout_s: float, work: Callable[[], object]) -> None:
    """Raise `TimeoutError` if `work` takes longer, and leave it to end by itself."""
    outcome: futures.Future[object] = futures.Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="edge-sdk connect", daemon=True).start()
    if not patiently(lambda slice_s: futures.wait([outcome], slice_s).done, timeout_s):
        raise TimeoutError("timed out")
    outcome.result()
