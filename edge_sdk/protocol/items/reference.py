"""A reference as it travels: in the pieces of a device's sketch, and merged for each class."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.protocol.items.contribution import BATCH_ID_BYTES, EXAMPLE_ID_BYTES, read_ids
from edge_sdk.protocol.items.kinds import (
    MAX_PATCH_DIMENSIONS,
    MAX_RESULT_BYTES,
    Basis,
    SketchKind,
    largest_spaces,
)
from edge_sdk.protocol.merging.centres import cluster, sums_by, to_steps, unit
from edge_sdk.protocol.wire import Fields, digest, encode

SKETCH_PICTURES = 32
"""Forgetting one picture sketches the others again, so a sketch has few."""
TAG_BYTES = 8
MAX_SCORE = 2.0

# With these, a class's merged reference stays under 200,000 bytes.
_MOST_CENTRES, _CENTRES_BYTES, _MOST_SCORES, _MOST_MEMBERS = 240, 184_320, 512, 400
_PIECE_BYTES = 8000
_MERGED_AT_ONCE, _PINNED_PART = 32, 4


@dataclass(frozen=True, eq=False)
class Reference:
    """docs/internals/reference.md explains each field."""

    space: str
    """That of the patch encoder."""
    pictures: int
    centres: Floats
    scores: Floats
    """The highest of the held-out scores, highest first, as if against countless pictures."""
    scored: int
    """How many pictures had one."""
    guess: float
    """Stands in for those while there is none."""
    floor: float
    """The least threshold at which the corrections pass."""
    level: float
    """The highest median distance of a good picture's patches."""
    sharpness: float
    """That of a lesson's least sharp picture. Merged, that of the middle lesson."""
    pinned: int = 0
    """The first so many centres are for corrections, and merge only with others of their kind."""
    against: int = 0
    """In a sketch, how many pictures its own were scored against."""

    def fields(self) -> dict[str, object]:
        """All but the centres."""
        return {
            "space": self.space,
            "dimensions": self.centres.shape[1],
            "scores": self.scores.astype("<f2").tobytes(),
            "scored": self.scored,
            "pinned": self.pinned,
            **{name: float(getattr(self, name)) for name in _MEASURES},
        }

    @classmethod
    def read(cls, fields: Fields, pictures: int) -> "Reference":
        scores = np.sort(fields.halves("scores").astype(np.float32))[::-1]
        scored = fields.integer("scored", 0, pictures)
        if len(scores) != min(scored, _MOST_SCORES) or np.any((scores < 0) | (scores > MAX_SCORE)):
            raise fields.wrong("scores", f"is not one from 0 to {MAX_SCORE:g} for each picture")
        guess, floor, level, sharpness = (fields.number(name, 0, MAX_SCORE) for name in _MEASURES)
        space, centres = fields.space("space"), _read_centres(fields)
        measures, pinned = (guess, floor, level, sharpness), fields.integer("pinned")
        return cls(space, pictures, centres, scores, scored, *measures, pinned)


_MEASURES = "guess", "floor", "level", "sharpness"


def centres_for(dimensions: int) -> int:
    return min(_MOST_CENTRES, _CENTRES_BYTES // dimensions)


def merge_centres(groups: Sequence[Floats], most: int) -> Floats:
    """Every centre weighs the same, so what only one picture showed is not outvoted."""
    while len(groups) > _MERGED_AT_ONCE:
        starts = range(0, len(groups), _MERGED_AT_ONCE)
        groups = [merge_centres(groups[at : at + _MERGED_AT_ONCE], most) for at in starts]
    if len(rows := np.concatenate(groups)) <= most:
        return rows
    (owners,) = cluster([rows], most)
    return unit(sums_by(owners, rows, owners.max() + 1))


def merge_references(references: Sequence[Reference]) -> Reference:
    """Of one space."""
    by_sharpness = sorted(references, key=lambda one: -one.sharpness)
    sharper = np.cumsum([one.pictures for one in by_sharpness])
    most = centres_for(references[0].centres.shape[1])
    pinned = merge_centres([one.centres[: one.pinned] for one in references], most // _PINNED_PART)
    others = merge_centres([one.centres[one.pinned :] for one in references], most - len(pinned))
    return Reference(
        references[0].space,
        sum(one.pictures for one in references),
        np.concatenate([pinned, others]),
        np.sort(np.concatenate([one.scores for one in references]))[::-1][:_MOST_SCORES],
        sum(one.scored for one in references),
        guess=max(one.guess for one in references),
        floor=max(one.floor for one in references),
        level=max(one.level for one in references),
        sharpness=by_sharpness[np.searchsorted(sharper, sharper[-1] / 2)].sharpness,
        pinned=len(pinned),
    )


class Member(NamedTuple):
    """Names a sketch."""

    tag: bytes
    """Follows from its pictures, so that two teachers of one lesson count once."""
    basis: Basis


class Piece(NamedTuple):
    """A sketch's first piece has the reference without its centres, and each other has a few."""

    basis: Basis
    lot: bytes
    """The same in all pieces of one sketch."""
    centres: Floats
    start: int = 0
    reference: Reference | None = None
    tag: bytes = b""
    promised: int = 0
    """How many centres the other pieces hold."""
    cause: bytes | None = None

    @classmethod
    def decode(cls, body: bytes) -> "Piece":
        fields = Fields.decode(body, "sketch")
        basis = Basis(fields.token("batch", BATCH_ID_BYTES), read_ids(fields))
        if len(basis.ids) > SKETCH_PICTURES:
            raise fields.wrong("ids", f"names over {SKETCH_PICTURES} pictures")
        if "lot" in fields:
            lot = fields.token("lot", TAG_BYTES)
            return cls(basis, lot, _read_centres(fields), fields.integer("start"))
        first = replace(Reference.read(fields, len(basis.ids)), against=fields.integer("against"))
        promised = fields.integer("promised", 1, centres_for(first.centres.shape[1]))
        tag, cause = fields.token("tag", TAG_BYTES), fields.optional_token("cause", BATCH_ID_BYTES)
        return cls(basis, digest(body)[:TAG_BYTES], first.centres, 0, first, tag, promised, cause)


def sketch(reference: Reference, member: Member, cause: bytes | None = None) -> list[bytes]:
    """The bodies of its pieces."""
    about = {"batch": member.basis.batch, "ids": b"".join(member.basis.ids)}
    steps = to_steps(reference.centres)
    first = encode(
        **about,
        **reference.fields(),
        against=reference.against,
        tag=member.tag,
        promised=len(steps),
        cause=cause,
    )
    later = {**about, "lot": digest(first)[:TAG_BYTES], "dimensions": steps.shape[1]}
    step = _PIECE_BYTES // steps.shape[1]
    return [first] + [
        encode(**later, start=start, centres=steps[start : start + step].tobytes())
        for start in range(0, len(steps), step)
    ]


Sketches = dict[Member, Reference]


def assemble(pieces: Iterable[Piece]) -> dict[tuple[str, int], Sketches]:
    """The whole sketches, by space and dimensions. Half of one would reject good items.

    Of those with one tag, the best founded counts. A picture that is in two counts once.
    """
    firsts, parts = [], defaultdict[tuple[Basis, bytes, int], list[Piece]](list)
    for piece in pieces:
        parts[piece.basis, piece.lot, piece.centres.shape[1]].append(piece)
        firsts += [(piece, piece.reference)] if piece.reference else []
    firsts.sort(key=lambda one: (-one[1].pictures, one[0].tag, -one[1].against, one[0].lot))
    found = defaultdict[tuple[str, int], Sketches](dict)
    tags, ids = set[tuple[str, bytes]](), defaultdict[str, set[bytes]](set)
    for first, reference in firsts:
        width, space = first.centres.shape[1], reference.space
        some = parts[first.basis, first.lot, width]
        rows = [one.centres for one in sorted(some, key=lambda p: (p.start, p.centres.tobytes()))]
        if sum(map(len, rows)) == first.promised and (space, first.tag) not in tags:
            pictures = max(len({*first.basis.ids} - ids[space]), reference.scored)
            whole = replace(reference, pictures=pictures, centres=np.concatenate(rows))
            found[space, width][Member(first.tag, first.basis)] = whole
            tags.add((space, first.tag))
            ids[space].update(first.basis.ids)
    return found


class Merged(NamedTuple):
    """The fleet's reference of one class, for one patch encoder."""

    reference: Reference
    members: tuple[Member, ...]
    """Up to 400 of the sketches in it. Each has only its first example in its basis."""


def merge_pieces(pieces: Sequence[Piece]) -> bytes:
    def pictures_in(group: Mapping[Member, Reference]) -> int:
        return sum(one.pictures for one in group.values())

    entries = []
    for group in largest_spaces(assemble(pieces), pictures_in):
        merged = merge_references(list(group.values()))
        members = [tag + basis.batch + basis.ids[0] for tag, basis in group][:_MOST_MEMBERS]
        entries.append(
            {
                **merged.fields(),
                "pictures": max(merged.pictures, 1),
                "centres": to_steps(merged.centres).tobytes(),
                "members": b"".join(members),
            }
        )
    return encode(references=entries)


def read_result(content: bytes) -> list[Merged]:
    found, ids_at = [], TAG_BYTES + BATCH_ID_BYTES
    whole = Fields.decode(content, "reference", limit=MAX_RESULT_BYTES)
    for fields in whole.children("references"):
        members = tuple(
            Member(one[:TAG_BYTES], Basis.of(one[TAG_BYTES:ids_at], one[ids_at:]))
            for one in fields.tokens("members", ids_at + EXAMPLE_ID_BYTES)
        )
        found.append(Merged(Reference.read(fields, fields.integer("pictures", 1)), members))
        if not len(found[-1].reference.centres):
            raise fields.wrong("centres", "is empty")
    return found


REFERENCES = SketchKind(
    name="references",
    decode=Piece.decode,
    basis=lambda piece: piece.basis,
    merge=merge_pieces,
    members=lambda content: [basis for one in read_result(content) for _, basis in one.members],
    cause=lambda piece: piece.cause,
    by_class=True,
)


def _read_centres(fields: Fields) -> Floats:
    """Only their directions count, so no number in them can be too large."""
    dimensions = fields.integer("dimensions", 1, MAX_PATCH_DIMENSIONS)
    steps = np.frombuffer(fields.get("centres", bytes, b""), np.int8)
    if steps.size % dimensions or steps.size > dimensions * centres_for(dimensions):
        raise fields.wrong("centres", f"is not up to {centres_for(dimensions)} whole rows")
    return unit(steps.reshape(-1, dimensions))
