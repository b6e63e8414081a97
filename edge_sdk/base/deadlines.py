"""A time limit for calls that take none, such as the look-up of a host's name."""

import threading
from collections.abc import Callable
from concurrent import futures


def within(timeout_s: float, work: Callable[[], object]) -> None:
    """Raise `TimeoutError` if `work` takes longer, and leave it to end by itself."""
    outcome: futures.Future[object] = futures.Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="edge-sdk connect", daemon=True).start()
    if not futures.wait([outcome], timeout_s).done:
        raise TimeoutError("timed out")
    outcome.result()
