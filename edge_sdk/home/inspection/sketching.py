"""Keeps every good picture in a sketch, in the patch encoder's space."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from PIL import Image

from edge_sdk.base.arrays import Floats, Pixels
from edge_sdk.base.progress import Progress, no_progress
from edge_sdk.encoder.patches import Tiling
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import ImageError
from edge_sdk.home.inspection.recalling import References
from edge_sdk.home.ledger import Ledger
from edge_sdk.home.spaces.patch_encoder import PatchEncoder
from edge_sdk.images.glance import THUMBNAIL_SHAPE, Glance, are_doubles
from edge_sdk.images.kept import KEPT_SIDE, shrink
from edge_sdk.images.loading import open_picture
from edge_sdk.images.turning import TURNS
from edge_sdk.images.views import Picture
from edge_sdk.protocol.items.kinds import Basis
from edge_sdk.protocol.items.reference import (
    REFERENCES,
    SKETCH_PICTURES,
    TAG_BYTES,
    Member,
    Reference,
    merge_references,
    sketch,
)
from edge_sdk.protocol.merging.centres import to_steps
from edge_sdk.protocol.wire import digest
from edge_sdk.recognition.reference import (
    SMALL_LESSON,
    Good,
    correcting,
    fit,
    is_outgrown,
    rescored,
)
from edge_sdk.store.goods import GoodRow

_TURNED_VIEWS = 35
"""A class's first pictures share this many. Later ones show enough variety by themselves."""
_COMPARED = 64
_TASK, _TURNING = "Learning good items again", "Learning them turned"


class Seen(NamedTuple):
    """What is held of a good picture until it is sketched."""

    good: Good
    small: Image.Image
    thumbnail: Pixels

    @classmethod
    def of(cls, encoder: Encoder, picture: Picture) -> "Seen":
        if (glance := Glance(picture)).is_blank:
            raise ImageError("it is black or blank, which no good item is.")
        patches = patches_of(encoder, picture)
        good = Good(to_steps(patches.reshape(-1, patches.shape[-1])), None, glance.sharpness)
        return cls(good, shrink(picture, KEPT_SIDE), glance.thumbnail)


def patches_of(encoder: Encoder, picture: Picture) -> Floats:
    return Tiling(encoder.info, picture.size, 1).embed(encoder, picture)


class GoodSketching:
    def __init__(self, ledger: Ledger, patch_encoder: PatchEncoder) -> None:
        self._ledger = ledger
        self._store = ledger.store
        self._patch_encoder = patch_encoder
        self.references = References(ledger.store, for_teaching=True)
        # Where no pictures are kept, doubles are at least noticed within one run.
        self._recent = deque[tuple[bytes, str, bytes]](maxlen=_COMPARED)

    def catch_up(self, progress: Progress = no_progress) -> None:
        """After a picture was withdrawn, or the patch encoder replaced. It uses kept pictures."""
        goods = self._store.goods
        with self._store.reading():
            ids = goods.unsketched(self._patch_encoder.space()) if goods.any() else []
        done = 0
        for rows in self._groups(ids):
            encoder, seen = self._patch_encoder.get(progress), {}
            for id_ in rows:
                if one := self._kept(encoder, id_):
                    seen[id_] = one
                progress(_TASK, done := done + 1, len(ids))
            self.add(encoder, seen, progress, are_new=False)

    def add(
        self, encoder: Encoder, seen: Mapping[bytes, Seen], progress: Progress, *, are_new: bool
    ) -> list[bytes]:
        """Sketch these good examples, and give those that look damaged."""
        odd, space = list[bytes](), encoder.info.space
        for rows in self._groups(list(seen)):
            ids, (batch, label, *_) = list(rows), next(iter(rows.values()))
            standard = self.references.get(label, space)
            # The fleet's reference may hold these very pictures, which would lower their scores.
            by_fleet = are_new and len(ids) <= SMALL_LESSON
            earlier = (standard.reference if by_fleet else standard.own) if standard else None
            goods = self._by_sight(label, space, [seen[id_] for id_ in ids], bool(earlier))
            corrections = [at for at, row in enumerate(rows.values()) if row.is_correction]
            if corrections and len(ids) > SMALL_LESSON:  # Damage fails too, and is no correction.
                corrections = sorted({*corrections} - {*fit(space, goods, earlier).odd})
            turns = _turns(goods, corrections, earlier)
            for done, (place, turn) in enumerate(turns, 1):
                goods[place].add_turned(patches_of(encoder, TURNS[turn](seen[ids[place]].small)))
                progress(_TURNING, done, len(turns))
            new, strays = fit(space, goods, earlier)
            odd += map(ids.__getitem__, strays)
            if corrections:
                in_use = standard.reference if standard else None
                new = correcting(new, in_use, [goods[place] for place in corrections])
            tag = digest(b"".join([batch, *(row.pixel_hash for row in rows.values())]))
            self._keep(new, Member(tag[:TAG_BYTES], Basis(batch, tuple(ids))))
            self._recent += ((id_, label, seen[id_].thumbnail.tobytes()) for id_ in ids)
        return odd

    def rescore(self, label: str, cause: bytes | None, progress: Progress) -> list[bytes]:
        """Score a class's first pictures against the later ones. Gives those that look damaged.

        `cause` is the batch that has just been taught. If that is suspended, so are the new scores.
        """
        odd, encoder = list[bytes](), self._patch_encoder.get(progress)
        standard = self.references.get(label, space := encoder.info.space)
        own = standard.sketches if standard else {}
        scored = sum(one.scored for one in own.values())
        for member, old in own.items():
            if is_outgrown(old, scored - old.scored):
                seen = {id_: one for id_ in member.basis.ids if (one := self._kept(encoder, id_))}
                if seen:
                    goods = self._by_sight(label, space, list(seen.values()), has_earlier=False)
                    others = merge_references([one for at, one in own.items() if at != member])
                    new, strays = rescored(old, goods, others)
                    odd += map(list(seen).__getitem__, strays)
                    self._keep(new, member, cause)
        return odd

    def _kept(self, encoder: Encoder, example: bytes) -> Seen | None:
        with self._store.reading():
            kept = self._store.examples.picture(example)
        try:
            return Seen.of(encoder, open_picture(kept)) if kept else None
        except ImageError:  # Or it would be tried for ever.
            with self._store.writing():
                self._store.examples.delete_pictures(example)
            return None

    def _groups(self, ids: Sequence[bytes]) -> Iterator[dict[bytes, GoodRow]]:
        """One for each sketch. They are the same in whatever order the pictures were given."""
        with self._store.reading():
            rows = sorted((row, id_) for id_ in ids if (row := self._store.goods.get(id_)))
        for _, of_batch in groupby(rows, lambda one: one[0].batch):
            listed = [(id_, row) for row, id_ in of_batch]
            for start in range(0, len(listed), SKETCH_PICTURES):
                yield dict(listed[start : start + SKETCH_PICTURES])

    def _by_sight(
        self, label: str, space: str, seen: Sequence[Seen], has_earlier: bool
    ) -> list[Good]:
        """Pictures that a chain of doubles links have one sight, as in a slowly changing video."""
        before = self._thumbnails(label, space) if has_earlier else []
        sights = list(range(len(seen)))
        for place, one in enumerate(seen):
            for other in range(place):
                old, new = sights[other], sights[place]
                if old != new and are_doubles(one.thumbnail, seen[other].thumbnail):
                    sights = [old if sight == new else sight for sight in sights]
        known = {
            sight
            for sight, one in zip(sights, seen, strict=True)
            if any(are_doubles(one.thumbnail, other) for other in before)
        }
        return [
            replace(one.good, sight=None if sight in known else sight, turned=[])
            for sight, one in zip(sights, seen, strict=True)
        ]

    def _thumbnails(self, label: str, space: str) -> list[Pixels]:
        goods = self._store.goods
        with self._store.reading():
            held = {*goods.thumbnails(label, space, _COMPARED)} | {
                one
                for id_, of, one in [*self._recent]
                if of == label and goods.is_sketched(id_, space)
            }
        return [np.frombuffer(one, np.uint8).reshape(THUMBNAIL_SHAPE) for one in held]

    def _keep(self, reference: Reference, member: Member, cause: bytes | None = None) -> None:
        """Unless one of its examples has gone meanwhile."""
        goods, ids = self._store.goods, member.basis.ids
        with self._store.writing():
            if all(map(goods.get, ids)):
                first, *rest = sketch(reference, member, cause)
                for body in (first, *rest):
                    self._ledger.add_sketch(REFERENCES, body)
                if self._store.sketches(REFERENCES).has(digest(first)):
                    goods.mark_sketched(ids, digest(first), reference.space)


def _turns(
    goods: Sequence[Good], corrections: Sequence[int], earlier: Reference | None
) -> list[tuple[int, int]]:
    """Which picture to see in which turn. A rare patch needs many to earn a centre."""
    firsts = {one.sight: place for place, one in enumerate(goods) if one.sight is not None}
    places = corrections or sorted(firsts.values())
    most = _TURNED_VIEWS if corrections or not earlier else _TURNED_VIEWS - earlier.scored
    pairs = [(at, (at + step) % len(TURNS)) for step in range(len(TURNS)) for at in places]
    return pairs[: max(most, 0)]
