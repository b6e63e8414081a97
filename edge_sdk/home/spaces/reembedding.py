"""Carries a device's examples into another space, from the pictures that it kept."""

import logging
from pathlib import Path

from edge_sdk.base.arrays import Floats
from edge_sdk.base.progress import Progress
from edge_sdk.base.room import require_room
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import ImageError
from edge_sdk.home.ledger import Ledger

# A float32, and as much again for its summary and for what SQLite leaves empty on its pages.
_BYTES_A_DIMENSION = 8

log = logging.getLogger(__name__)


class Reembedding:
    """Works a picture at a time, and stores a batch at a time, so each is sent once."""

    def __init__(self, ledger: Ledger, encoder: Encoder, batches: list[list[bytes]]) -> None:
        self.encoder = encoder
        self.total = sum(map(len, batches))
        self.done = 0
        self.failed: set[bytes] = set()
        self._ledger = ledger
        self._batches = batches
        self._vectors: dict[bytes, Floats] = {}

    @property
    def finished(self) -> bool:
        return not self._batches

    @property
    def bytes_to_come(self) -> int:
        """About how much the rest adds to the database."""
        return (self.total - self.done) * self.encoder.info.dimensions * _BYTES_A_DIMENSION

    def require_room(self, home: Path) -> None:
        require_room(home, self.bytes_to_come, f"the new vectors of {self.total:,} examples")

    def step(self) -> None:
        batch = self._batches[-1]
        if batch:
            self._embed(batch[-1])
            batch.pop()
            self.done += 1
        if not batch:
            self._ledger.add_vectors(self.encoder.info.space, self._vectors)
            self._vectors = {}
            self._batches.pop()

    def _embed(self, example: bytes) -> None:
        with self._ledger.store.reading():
            picture = self._ledger.store.examples.picture(example)
        if picture is None:  # Forgotten meanwhile.
            return
        try:
            self._vectors[example] = self.encoder.embed(picture)
        except ImageError as error:
            log.warning("Example %s cannot follow to the new encoder: %s", example.hex(), error)
            self.failed.add(example)


def catch_up(
    ledger: Ledger, encoder: Encoder, progress: Progress, *, sparing: Path | None = None
) -> None:
    """Give every example that has a picture its vector in the encoder's space.

    It raises `NoRoomError` rather than take the reserve on the disk of the folder `sparing`.
    """
    with ledger.store.reading():
        work = Reembedding(ledger, encoder, ledger.store.examples.awaiting(encoder.info.space))
    while not work.finished:
        if sparing:
            work.require_room(sparing)
        work.step()
        progress("Re-embedding", work.done, work.total)
