"""Embeds again the examples whose vectors may show only the centre of a long picture."""

import atexit
import io
import logging
import math
import threading
import time
from collections.abc import Callable

from PIL import Image

from edge_sdk.base.arrays import Floats
from edge_sdk.base.interrupts import Turns
from edge_sdk.base.progress import Progress, no_progress
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EdgeError, ImageError
from edge_sdk.home.answering.snapshots import Snapshots
from edge_sdk.home.ledger import Ledger
from edge_sdk.store import Store

PATIENCE_S = 5.0
"""So long a process's first answer waits for the work. The rest goes on behind its back."""
SPELL_S = 2.0
"""So much work is stored at a time, and is the most that a power cut undoes."""
_REPORT_EVERY_S = 0.1
_STOP_TIMEOUT_S = 30.0

log = logging.getLogger(__name__)


class Renewal:
    """One thread does the work, for the space in use. The database says what is left of it."""

    def __init__(
        self, ledger: Ledger, reader: Store, snapshots: Snapshots, on_change: Callable[[], None]
    ) -> None:
        self._ledger = ledger
        self._reader = reader
        self._snapshots = snapshots
        self._on_change = on_change
        self._starting = Turns()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._space: str | None = None
        self._total = self._done = 0

    def begin(self, space: str | None) -> bool:
        """Start whatever `space` needs. False, and at once, unless this call has started work."""
        if space is None or space == self._space:
            return False
        with self._starting.take():
            # A thread for another space ends as soon as it sees that this one is in use.
            if space == self._space or self._running() or self._stopping.is_set():
                return False
            with self._reader.reading():
                total = sum(map(len, self._reader.examples.outdated(space)))
            self._space, self._total, self._done = space, total, 0
            if total:
                atexit.register(self.stop)  # Exiting while a thread is in onnxruntime can abort.
                self._thread = threading.Thread(
                    target=self._run, args=[space], name="edge-sdk renewal", daemon=True
                )
                self._thread.start()
            return total > 0

    def wait(self, timeout_s: float = PATIENCE_S, progress: Progress = no_progress) -> None:
        deadline = time.monotonic() + timeout_s
        while (thread := self._running()) and (left_s := deadline - time.monotonic()) > 0:
            thread.join(min(left_s, _REPORT_EVERY_S))
            progress("Updating examples", self._done, self._total)

    def finish(self, timeout_s: float = math.inf, progress: Progress = no_progress) -> float:
        """Before vectors go to others. Gives the seconds that it waited."""
        if not self._running():
            return 0
        start = time.monotonic()
        self.wait(timeout_s, progress)
        if self._running():
            log.warning(
                "%d examples of an earlier version are still to be updated. A sync without a "
                "timeout finishes that.",
                self._total - self._done,
            )
        return min(time.monotonic() - start, timeout_s)

    def stop(self) -> None:
        """For good. What has been done is stored first."""
        self._stopping.set()
        self.wait(_STOP_TIMEOUT_S)

    def _running(self) -> threading.Thread | None:
        thread = self._thread
        return thread if thread and thread.is_alive() else None

    def _run(self, space: str) -> None:
        try:
            while not self._stopping.is_set() and self._work_a_spell(space):
                self._on_change()
        except (EdgeError, OSError) as error:
            log.warning("Examples of an earlier version will be updated another time: %s", error)
        finally:
            atexit.unregister(self.stop)

    def _work_a_spell(self, space: str) -> bool:
        """False if there was nothing to do."""
        store = self._ledger.store
        with store.writing():  # A home that cannot be written says so before the work, not after.
            batches = store.examples.outdated(space)
        encoder = self._snapshots.encoder() if batches else None
        if encoder is None or encoder.info.space != space:
            return False
        self._ledger.chance.shuffle(batches)  # Or another process would be doing just the same.
        vectors, end = {}, time.monotonic() + SPELL_S
        for example in (example for batch in batches for example in batch):
            vectors[example] = self._new_vector(example, encoder)
            self._done = min(self._done + 1, self._total)
            if self._stopping.is_set() or time.monotonic() >= end:
                break
        with self._snapshots.changing():
            self._ledger.renew_vectors(space, vectors)
        return True

    def _new_vector(self, example: bytes, encoder: Encoder) -> Floats | None:
        """None keeps the present one: it is right, or no better one can be had."""
        with self._ledger.store.reading():
            picture = self._ledger.store.examples.picture(example)
        if picture is None:  # Forgotten meanwhile.
            return None
        try:
            size = Image.open(io.BytesIO(picture)).size
            return encoder.embed(picture) if encoder.info.preprocessing.retargets(size) else None
        except (ImageError, OSError) as error:
            log.warning("Example %s keeps its old vector: %s", example.hex(), error)
            return None
