"""Which batch a new example joins.

A lesson's batches are named after its pictures, so the same lesson has the same batches on every
device, and counts once. Only when many small lessons of a class are waiting are they pooled.
"""

import random
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import msgpack
import numpy as np

from edge_sdk.protocol.items.contribution import BATCH_ID_BYTES, Batch, batch_id
from edge_sdk.protocol.items.edits import EVERY_EXAMPLE, withdrawn_ids
from edge_sdk.protocol.merging.looks import Sample, are_apart
from edge_sdk.store import Store
from edge_sdk.store.examples import Lesson
from edge_sdk.store.lessons import Call

BATCH_EXAMPLES = 64
"""Adding or forgetting one example seals and sends its whole batch again, so batches are small."""
UNPOOLED_LESSONS = 8
_POOL_OPEN_MS = 15 * 60_000
"""A pool is listed and suspended as one lesson, with the time of its first."""

_Key = tuple[str, str, int]
"""A label, a variant and the latest rename's counter."""


class _Waiting(NamedTuple):
    lessons: int
    last: Batch
    pooled: bool


def is_spent(store: Store, batch: bytes, size: int) -> bool:
    """Whether a batch is gone, so that the same pictures make a lesson of their own in the log.

    The fleet still lists one that another teacher has too.
    """
    gone = withdrawn_ids(store.edits.of_batch(batch))
    if EVERY_EXAMPLE in gone:
        return True
    return len(gone) >= size and (
        store.lessons.is_suspended(batch) or not store.prototypes.labels_listing({batch})
    )


class Batching:
    """Call it inside a transaction."""

    def __init__(self, store: Store, chance: random.Random) -> None:
        self._store = store
        self._chance = chance
        # Only in memory: a clone of the home must never add to a batch that its twin adds to.
        self._waiting: dict[_Key, _Waiting] = {}

    def place(
        self,
        name: tuple[str, str],
        space: str,
        new: Sequence[Lesson],
        lesson: bytes | None,
        call: Call,
    ) -> list[Batch]:
        """A stored batch for each new example. `lesson` is the id of one that they continue.

        `name` is a label and a variant.
        """
        key = *name, self._store.edits.renames().latest
        waiting = self._waiting.get(key)
        size = self._store.examples.size_if_unshared(waiting.last.id) if waiting else None
        lessons = waiting.lessons if waiting and size else 0
        # Alone in a batch, a picture gives away more than the spread that is to stay private.
        discreet = len(new) == 1 and not self._store.settings.get().share_spread
        small = lesson is None and len(new) < BATCH_EXAMPLES and not call.hold
        if pooled := small and (discreet or lessons >= UNPOOLED_LESSONS):
            pool = waiting.last if waiting and waiting.pooled and size else None
            pool = pool if pool and self._is_open(pool, call) else None
            batches = [self._pool(key, pool, size or 0, space, new)] * len(new)
            is_first = not pool or pool.lesson != batches[0].lesson
        else:
            batches, is_first = [], lesson is None
            for start in range(0, len(new), BATCH_EXAMPLES):
                part = new[start : start + BATCH_EXAMPLES]
                batches += [self._named(key, part, lesson)] * len(part)
                lesson = batches[0].lesson
        if is_first:
            self._store.lessons.begin(batches[0].id, call)
        if not call.hold:
            self._waiting[key] = _Waiting(lessons + 1, batches[-1], pooled)
        return batches

    def _is_open(self, pool: Batch, call: Call) -> bool:
        first, now = self._store.lessons.signature(pool.id), call.signature
        return first[1:] == now[1:] and abs(now.stamp - first.stamp) < _POOL_OPEN_MS

    def _named(self, key: _Key, part: Sequence[Lesson], lesson: bytes | None) -> Batch:
        label, variant, _ = key
        # What is taught under a label after its rename is not the lesson that the rename moved.
        name = label, variant, self._store.edits.renames().last_from(label)
        pictures = sorted(one.pixel_hash for one in part)
        ids = (batch_id(msgpack.packb([*name, pictures, attempt]), lesson) for attempt in count())
        free = (id_ for id_ in ids if not is_spent(self._store, id_, len(part)))
        return self._add(Batch(next(id_ for id_ in free if self._is_free(id_, label)), *key))

    def _is_free(self, batch: bytes, label: str) -> bool:
        examples = self._store.examples
        held = examples.batch(batch)
        return not held or not (
            held.foreign or examples.label_of(batch) != label or examples.keys(batch)
        )

    def _pool(
        self, key: _Key, pool: Batch | None, size: int, space: str, new: Sequence[Lesson]
    ) -> Batch:
        if pool and self._stands_apart(pool, space, new):
            pool = None
        if pool and size + len(new) <= BATCH_EXAMPLES:
            return pool
        id_ = batch_id(self._chance.randbytes(BATCH_ID_BYTES), pool.lesson if pool else None)
        return self._add(Batch(id_, *key))

    def _stands_apart(self, pool: Batch, space: str, new: Sequence[Lesson]) -> bool:
        """Another look of the class needs a lesson of its own, so that it can be told apart."""
        if not (held := self._store.contributions.of_batch(pool.id).get(space)):
            return False
        vectors = np.array([one.vector for one in new], np.float64)
        unit = self._store.spaces.get(space).space.normalised
        variance = None if unit else float(vectors.var(axis=0).sum())
        return are_apart(Sample.of(held), Sample(len(vectors), vectors.mean(axis=0), variance))

    def _add(self, batch: Batch) -> Batch:
        self._store.examples.add_batch(batch, batch.label, taught=True)
        return batch
