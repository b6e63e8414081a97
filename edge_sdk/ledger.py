"""The rules by which examples become contributions, and edits change them."""

import logging
import random
import time
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from edge_sdk.arrays import Floats
from edge_sdk.errors import FormatError
from edge_sdk.protocol.contribution import (
    BATCH_ID_BYTES,
    EXAMPLE_ID_BYTES,
    MAX_BATCH_EXAMPLES,
    Batch,
    Contribution,
)
from edge_sdk.protocol.edits import Edit, Rename, Withdrawal, decode_edit, withdrawn_ids
from edge_sdk.store import Store
from edge_sdk.store.examples import Lesson

log = logging.getLogger(__name__)


class Ledger:
    """One process run's view of a store. Each method is one transaction, or joins the caller's."""

    def __init__(self, store: Store, chance: random.Random | None = None) -> None:
        self.store = store
        self.chance = chance or random.SystemRandom()
        # Only in memory: a clone of the home must never add to a batch that its twin adds to.
        self._filling: dict[tuple[str, str, int], Batch] = {}

    def teach(
        self, label: str, variant: str, space: str, lessons: Sequence[Lesson]
    ) -> list[bytes | None]:
        """Store lessons as examples. Gives each one's id, or None if the class has that image."""
        examples = self.store.examples
        ids: list[bytes | None] = []
        vectors = {}
        with self.store.writing():
            renames = self.store.edits.renames().latest
            for lesson in lessons:
                id_ = examples.find(label, lesson.pixel_hash, lesson.file_hash)
                if id_ is None:
                    id_ = self.chance.randbytes(EXAMPLE_ID_BYTES)
                    batch = self._batch_with_room(label, variant, renames)
                    examples.add(id_, batch.id, lesson, time.time())
                    ids.append(id_)
                else:
                    ids.append(None)
                # An image taught again fills in what its example lacks, such as this space.
                vectors[id_] = lesson.vector
                if lesson.picture:
                    examples.add_picture(id_, lesson.picture)
            self.add_vectors(space, vectors)
            if space != self.store.state.get().space:  # A switch came between: wake the follower.
                self.store.state.touch()
        return ids

    def add_vectors(self, space: str, vectors: Mapping[bytes, Floats]) -> None:
        """Give examples their vectors in a space. Their ids and batches stay as they are."""
        with self.store.writing():
            batches = {
                self.store.examples.batch_of(example): None
                for example, vector in vectors.items()
                if self.store.examples.add_vector(example, space, vector)
            }
            for batch in filter(None, batches):
                self._seal(batch)
            if batches and space == self.store.state.get().space:
                self.store.state.touch()

    def forget(self, examples: Mapping[Batch, Sequence[bytes]]) -> None:
        """Withdraw examples, sent or not: a clone or a backup of this home may hold them too."""
        with self.store.writing():
            for batch, ids in examples.items():
                private = self.store.examples.size_if_unshared(batch.id) is not None
                self.add_edits([Withdrawal(batch.id, batch.label, tuple(ids)).encode()], private)

    def add_edits(self, bodies: Iterable[bytes], private: bool = False) -> int:
        """Keep these edits and carry them out. Gives the number that were new.

        A private edit withdraws what has never left this device, so no spare can hold that.
        """
        with self.store.writing():
            new = []
            for body in bodies:
                edit = _read_edit(body)
                if self.store.edits.add(body, edit, private=private) and edit:
                    new.append(edit)
            if new:
                self._carry_out(new)
            if new and not private:
                self.store.prototypes.delete_spares(self.store.edits.renames().concerned_by(new))
        return len(new)

    def adopt(self, body: bytes) -> bool:
        """Keep another device's contribution, unless this one holds a better one of that batch."""
        offered = Contribution.decode(body)
        batch = offered.batch
        with self.store.writing():
            held = self.store.contributions.of_batch(batch.id).get(offered.space)
            withdrawn = withdrawn_ids(self.store.edits.of_batch(batch.id))
            if withdrawn.intersection(offered.ids) or (held and held.count >= offered.count):
                return False
            label = self.store.edits.renames().label_of(batch)
            self.store.examples.add_batch(batch, label, shared=True)
            self.store.contributions.put(offered, body)
            self.store.state.touch()
        return True

    def reseal_unshared(self) -> None:
        """Make what has never left the device follow the present settings."""
        with self.store.writing():
            for batch in self.store.examples.unshared_batches():
                for space in self.store.contributions.of_batch(batch.id):
                    self.store.contributions.delete(batch.id, space)
                self._seal(batch)

    def _batch_with_room(self, label: str, variant: str, renames: int) -> Batch:
        batch = self._filling.get((label, variant, renames))
        size = self.store.examples.size_if_unshared(batch.id) if batch else None
        if batch is None or size is None or size >= MAX_BATCH_EXAMPLES:
            batch = Batch(self.chance.randbytes(BATCH_ID_BYTES), label, variant, renames)
            self.store.examples.add_batch(batch, label, shared=False)
            self._filling[label, variant, renames] = batch
        return batch

    def _carry_out(self, edits: Sequence[Edit]) -> None:
        examples, renames = self.store.examples, self.store.edits.renames()
        for edit in edits:
            if isinstance(edit, Withdrawal) and (batch := examples.batch(edit.batch)):
                examples.delete(edit.ids, batch.id)
                for space, held in self.store.contributions.of_batch(batch.id).items():
                    if not set(edit.ids).isdisjoint(held.ids):
                        self.store.contributions.delete(batch.id, space)
                self._seal(batch)
        if any(isinstance(edit, Rename) for edit in edits):
            for batch, label in examples.batches().items():
                if (new_label := renames.label_of(batch)) != label:
                    self.store.contributions.retract(batch.id)
                    examples.relabel(batch.id, new_label)
        self.store.state.touch()

    def _seal(self, batch: Batch) -> None:
        """In each space, summarise the batch's examples if they outnumber the held summary's."""
        held = self.store.contributions.of_batch(batch.id)
        share_spread = self.store.state.get().share_spread
        for space, vectors in self.store.examples.vectors_of(batch.id).items():
            if space not in held or len(vectors) > held[space].count:
                matrix = np.array(list(vectors.values()))
                sealed = Contribution.seal(
                    batch, space, list(vectors), matrix, share_spread=share_spread
                )
                self.store.contributions.put(sealed, sealed.encode())


def _read_edit(body: bytes) -> Edit | None:
    try:
        return decode_edit(body)
    except FormatError as error:
        log.warning("Keeping an edit without carrying it out. %s", error)
        return None
