"""Carries a device's examples into another space, from the pictures that it kept."""

import logging

from edge_sdk.arrays import Floats
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import ImageError
from edge_sdk.ledger import Ledger
from edge_sdk.progress import Progress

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


def catch_up(ledger: Ledger, encoder: Encoder, progress: Progress) -> None:
    """Give every example that has a picture its vector in the encoder's space."""
    with ledger.store.reading():
        work = Reembedding(ledger, encoder, ledger.store.examples.awaiting(encoder.info.space))
    while not work.finished:
        work.step()
        progress("Re-embedding", work.done, work.total)
