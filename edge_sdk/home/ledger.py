"""The rules by which examples become contributions, and edits change examples and frames."""

import logging
import random
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import msgpack
import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.errors import FormatError
from edge_sdk.home import cataloguing, sparing, suspending
from edge_sdk.home.answering.gauges import follow_class
from edge_sdk.home.batching import Batching, is_spent
from edge_sdk.protocol.items.contribution import (
    EXAMPLE_ID_BYTES,
    Batch,
    Contribution,
    batch_id,
    example_id,
    lesson_of,
)
from edge_sdk.protocol.items.edits import (
    Edit,
    Removal,
    Rename,
    Withdrawal,
    decode_edit,
    labels_of,
    withdrawn_ids,
)
from edge_sdk.protocol.items.kinds import SketchKind
from edge_sdk.protocol.items.registry import sketch_kinds
from edge_sdk.protocol.merging.prototype import Prototype
from edge_sdk.protocol.merging.spares import Spare
from edge_sdk.store import Store
from edge_sdk.store.examples import Lesson, Twin
from edge_sdk.store.frames import Shot
from edge_sdk.store.lessons import Call

log = logging.getLogger(__name__)


class Taught(NamedTuple):
    id: bytes
    is_new: bool
    """False if the class had that image."""
    moved_from: list[Twin]


class Ledger:
    """One process run's view of a store. Each method is one transaction, or joins the caller's."""

    def __init__(self, store: Store, chance: random.Random | None = None) -> None:
        self.store = store
        self.chance = chance or random.SystemRandom()
        self._batching = Batching(store, self.chance)

    def teach(
        self,
        label: str,
        variant: str,
        space: str,
        lessons: Sequence[Lesson],
        continuing: bytes | None = None,
        call: Call | None = None,
    ) -> list[Taught]:
        """Store lessons as examples. An image that stands under another name is moved.

        `continuing` is an earlier example of the same call of `learn`.
        """
        examples = self.store.examples
        with self.store.writing():
            twins = [examples.twins(one.pixel_hash, one.file_hash) for one in lessons]
            strays = [[one for one in some if not one.fits(label, variant)] for some in twins]
            pictures = [
                lesson.picture or (examples.picture(moved[0].id) if moved else None)
                for lesson, moved in zip(lessons, strays, strict=True)
            ]
            self._withdraw(dict.fromkeys(one.id for moved in strays for one in moved))
            firsts = {one.pixel_hash: one for one in reversed(lessons)}
            new = [
                lesson
                for lesson, some, moved in zip(lessons, twins, strays, strict=True)
                if some == moved and firsts[lesson.pixel_hash] is lesson
            ]
            added = self._add((label, variant), space, list(dict.fromkeys(new)), continuing, call)
            ids = [examples.twins(one.pixel_hash, one.file_hash)[0].id for one in lessons]
            # An image taught again fills in what its example lacks, such as this space.
            for id_, picture in zip(ids, pictures, strict=True):
                if picture:
                    examples.add_picture(id_, picture)
            vectors = {id_: lesson.vector for id_, lesson in zip(ids, lessons, strict=True)}
            self.renew_vectors(space, vectors)
            self.add_vectors(space, vectors)
            if space != self.store.state.get().space:  # A switch came between: wake the roll-out.
                self.store.state.touch()
        return [
            Taught(id_, added.pop(lesson, None) == id_, moved)
            for id_, lesson, moved in zip(ids, lessons, strays, strict=True)
        ]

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

    def renew_vectors(self, space: str, vectors: Mapping[bytes, Floats | None]) -> None:
        """Replace outdated vectors, and the fleet's account of them. None confirms one."""
        examples = self.store.examples
        with self.store.writing():
            batches = {
                examples.batch_of(example): None
                for example, vector in vectors.items()
                if examples.renew_vector(example, space, vector) and vector is not None
            }
            for batch in filter(None, batches):
                examples.revise(revised := replace(batch, revision=batch.revision + 1))
                self._seal(revised)
            if batches:
                self.store.state.touch()

    def forget(self, ids: Iterable[bytes]) -> None:
        """Withdraw examples, sent or not: a clone or a backup of this home may hold them too."""
        with self.store.writing():
            self._withdraw(ids)
            self.forget_frames(self.store.frames.bare())

    def add_frames(
        self, shots: Sequence[Shot], continuing: bytes | None = None, call: Call | None = None
    ) -> list[bytes]:
        """Store them as a batch, in place of earlier ones of the same pictures. Gives their ids.

        The batch is named after its content, so that two teachers of it count once.
        `continuing` is an earlier frame of the same call.
        """
        frames, content = self.store.frames, sorted(one[:3] for one in shots)
        with self.store.writing():
            earlier = [id_ for one in shots for id_ in frames.twins(one.pixel_hash)]
            before = frames.batch_of(continuing) if continuing else None
            lesson = before and lesson_of(before)
            names = (batch_id(msgpack.packb([content, attempt]), lesson) for attempt in count())
            free = (name for name in names if not is_spent(self.store, name, len(shots)))
            batch = next(name for name in free if frames.keys(name).keys() <= {*earlier})
            if not lesson:
                self.store.lessons.begin(batch, call or Call.now())
            ids = [self._new_id(batch) for _ in shots]
            for (id_, key), shot in zip(ids, shots, strict=True):
                frames.add(id_, key, batch, shot, time.time())
            self.forget_frames(earlier)
        return [id_ for id_, _ in ids]

    def forget_frames(self, ids: Iterable[bytes]) -> None:
        """Withdraw frames, their batches' sketches, and the boxes that no other frame has."""
        frames, by_batch, crops = self.store.frames, dict[bytes, list[bytes]](), list[bytes]()
        with self.store.writing():
            for id_ in ids:
                if (batch := frames.batch_of(id_)) and (shot := frames.get(id_)):
                    by_batch.setdefault(batch, []).append(id_)
                    crops += [crop for crop, *_ in shot.boxes]
            for batch, some in by_batch.items():
                keys = tuple(map(frames.keys(batch).__getitem__, some))
                self._keep_edits([Withdrawal(batch, "", tuple(some), keys=keys).unnamed().encode()])
            self._withdraw(frames.loose_examples(dict.fromkeys(crops)))

    def add_edits(self, bodies: Iterable[bytes]) -> list[Edit]:
        """Keep these edits and carry them out. Gives those that were new."""
        with self.store.writing():
            if new := self._keep_edits(bodies):
                self.forget_frames(self.store.frames.bare())
        return new

    def adopt(self, offered: Contribution, body: bytes) -> bool:
        """Keep another device's contribution, unless this one holds a better one of that batch."""
        batch = offered.batch
        with self.store.writing():
            held = self.store.contributions.of_batch(batch.id).get(offered.space)
            withdrawn = withdrawn_ids(self.store.edits.of_batch(batch.id))
            if withdrawn.intersection(offered.ids) or (held and held.rank >= offered.rank):
                return False
            if (own := self.store.examples.keys(batch.id)) and own.keys().isdisjoint(offered.ids):
                return False  # The same lesson was taught here.
            label = self.store.edits.renames().label_of(batch)
            self.store.examples.add_batch(batch, label, taught=False)
            if self.store.examples.label_of(batch.id) != label:  # The name that it has here stays.
                return False
            self.store.contributions.put(offered, body)
            self.store.state.touch()
        return True

    def add_sketch(self, kind: SketchKind[Any], body: bytes) -> bool:
        """Keep and queue a sketch, if it is new and all that it was made from counts here."""
        store, basis = self.store, kind.basis(sketch := kind.decode(body))
        with store.writing():
            if added := (
                kind.rests_on(basis, store.contributions.of_batch(basis.batch).values())
                and not basis.is_withdrawn(store.edits.of_batch(basis.batch))
                and store.sketches(kind).add(body, basis, kind.cause(sketch))
            ):
                store.state.touch()
        return added

    def reseal_unshared(self) -> None:
        """Make what has never left the device follow the present settings."""
        with self.store.writing():
            for batch in self.store.examples.unshared_batches():
                for space in self.store.contributions.of_batch(batch.id):
                    self.store.contributions.delete(batch.id, space)
                self._seal(batch)

    def _withdraw(self, ids: Iterable[bytes]) -> None:
        by_batch: dict[Batch, list[bytes]] = {}
        for id_ in ids:
            if batch := self.store.examples.batch_of(id_):
                by_batch.setdefault(batch, []).append(id_)
        self._keep_edits([self._withdrawal(*one).encode() for one in by_batch.items()])

    def _keep_edits(self, bodies: Iterable[bytes]) -> list[Edit]:
        new = []
        for body in bodies:
            edit = _read_edit(body)
            if self.store.edits.add(body, edit) and edit:
                new.append(edit)
        if new:
            suspending.follow(self.store, new)
            self._carry_out(new)
            sparing.carry_out(self.store, new)
            cataloguing.follow(self.store, new)
        return new

    def _add(
        self,
        name: tuple[str, str],
        space: str,
        new: Sequence[Lesson],
        continuing: bytes | None,
        call: Call | None,
    ) -> dict[Lesson, bytes]:
        examples, ids = self.store.examples, {}
        before = examples.batch_of(continuing) if continuing else None
        lesson = before.lesson if before else None
        ordered = sorted(new, key=lambda one: one.pixel_hash)  # The same batches in any order.
        placed = (
            self._batching.place(name, space, ordered, lesson, call or Call.now()) if new else []
        )
        batches = dict(zip(ordered, placed, strict=True))
        for one in new:
            ids[one], key = self._new_id(batches[one].id)
            examples.add(ids[one], key, batches[one].id, one, time.time())
        return ids

    def _new_id(self, batch: bytes) -> tuple[bytes, bytes]:
        key = self.chance.randbytes(EXAMPLE_ID_BYTES)
        return example_id(batch, key), key

    def _withdrawal(self, batch: Batch, ids: Sequence[bytes]) -> Withdrawal:
        """It gives the label only if a server may have seen that."""
        examples = self.store.examples
        held = examples.keys(batch.id)
        keys = tuple(held[id_] or id_ for id_ in ids)
        edit = Withdrawal(batch.id, batch.label, tuple(ids), keys=keys)
        seen = self.store.state.get().receipt and examples.size_if_unshared(batch.id) is None
        return edit if seen else edit.unnamed()

    def _keep_own(self, edit: Withdrawal) -> None:
        """If a revoked clone sent them first, this home's own go on under new ids."""
        examples, frames = self.store.examples, self.store.frames
        if edit.teacher and examples.teacher(edit.batch) != edit.teacher:
            for id_ in sorted(examples.keys(edit.batch).keys() & edit.ids):
                examples.copy(id_, *self._new_id(edit.batch))
        if edit.teacher and frames.teacher(edit.batch) != edit.teacher:
            for id_ in sorted(frames.keys(edit.batch).keys() & edit.ids):
                frames.renumber(id_, *self._new_id(edit.batch))

    def _carry_out(self, edits: Sequence[Edit]) -> None:
        examples, renames = self.store.examples, self.store.edits.renames()
        withdrawals = [edit for edit in edits if isinstance(edit, Withdrawal)]
        for edit in withdrawals:
            self._keep_own(edit)
            examples.delete(edit.ids, edit.batch)
            self.store.frames.delete(edit.ids, edit.batch)
        for id_ in dict.fromkeys(edit.batch for edit in withdrawals):
            if held := examples.batch(id_):
                self._reseal(held)
            for sketches in map(self.store.sketches, sketch_kinds()):
                sketches.drop_withdrawn(id_, partial(self.store.edits.of_batch, id_))
            self.store.lessons.drop_if_empty(id_)
        renamed = labels_of(edit for edit in edits if isinstance(edit, Rename))
        for label in sorted(renames.kin(renamed)):
            for batch in examples.batches(label):
                if (new_label := renames.label_of(batch)) != label:
                    self.store.contributions.retract(batch.id)
                    examples.relabel(batch.id, new_label)
        self._follow_names(edits)
        kin = renames.kin(labels_of(withdrawals))
        if withdrawals and self.store.results.drop_withdrawn(kin, self.store.edits.of_batch):
            self.store.state.add(erasures=1)
        self.store.state.touch()

    def _follow_names(self, edits: Sequence[Edit]) -> None:
        """What is kept under a class's name, and not under its batches."""
        for rename in sorted(edit for edit in edits if isinstance(edit, Rename)):
            self.store.goods.rename_calibration(rename.label, rename.to)
            follow_class(self.store, rename.label, rename.to)
            for kind in sketch_kinds():
                self.store.results.rename_part(kind.name, rename.label, rename.to)
        for edit in edits:
            if isinstance(edit, Removal):
                self.store.goods.delete_calibration(edit.label)
                follow_class(self.store, edit.label, None)

    def _reseal(self, batch: Batch) -> None:
        """Replace the contributions that hold a withdrawn example.

        If the rest of one cannot be sealed again here, it stays as a spare.
        """
        store, contributions = self.store, self.store.contributions
        withdrawn = withdrawn_ids(store.edits.of_batch(batch.id))
        held = contributions.of_batch(batch.id).values()
        spoilt = [old for old in held if not withdrawn.isdisjoint(old.ids)]
        for old in spoilt:
            contributions.delete(batch.id, old.space)
            store.state.add(erasures=1)
        self._seal(batch)
        sealed = contributions.of_batch(batch.id)
        for old in spoilt:
            part = Prototype.of(old, store.examples.label_of(batch.id))
            if withdrawn.union(sealed[old.space].ids if old.space in sealed else ()) >= {*old.ids}:
                sparing.take_out(store, old.space, part)
            elif not (store.lessons.is_suspended(batch.id) or store.lessons.is_held(batch.id)):
                normalised = store.spaces.get(old.space).space.normalised
                store.spares.replace(old.space, {}, [Spare(part, normalised)])

    def _seal(self, batch: Batch) -> None:
        """In each space, summarise the batch's examples if that outranks the held summary."""
        held = self.store.contributions.of_batch(batch.id)
        share_spread = self.store.settings.get().share_spread
        for space, vectors in self.store.examples.vectors_of(batch.id).items():
            old, rank = held.get(space), batch.rank(len(vectors))
            # Among equals, its own go before another teacher's of the same lesson.
            if not old or (rank, vectors.keys().isdisjoint(old.ids)) > (old.rank, False):
                matrix = np.array(list(vectors.values()))
                sealed = Contribution.seal(
                    batch, space, list(vectors), matrix, share_spread=share_spread
                )
                signed = replace(sealed, signature=self.store.lessons.signature(batch.id))
                self.store.contributions.put(signed, signed.encode())


def _read_edit(body: bytes) -> Edit | None:
    try:
        return decode_edit(body)
    except FormatError as error:
        log.warning("Keeping an edit without carrying it out. %s", error)
        return None
