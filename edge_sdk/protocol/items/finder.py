"""A finder as it travels: in the pieces of a device's sketch, and merged in the fleet's result."""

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
from edge_sdk.protocol.items.signature import UNSIGNED, Signature
from edge_sdk.protocol.merging.regressions import Regression
from edge_sdk.protocol.wire import Fields, digest, encode

BATCH_FRAMES = 32
"""Forgetting one frame sketches the rest of its batch again, so batches are small."""
MAX_TILES = 4
HEADS = {"centres": 1, "boxes": 4}
"""The regressions of a finder, each with its number of outputs."""

_MOST_AXES, _AXES_BYTES, _PIECE_BYTES = 24, 38_000, 8000
_LOT_BYTES = 8
# Inputs have unit length, so real weights stay under 10, and a frame's Gram matrix under 1e5.
_LARGEST_WEIGHT, _LARGEST_GRAM_A_FRAME = 100.0, 1e6
_LARGEST_GRAM = 1e18


@dataclass(frozen=True, eq=False)
class Finder:
    space: str
    """That of the patch encoder."""
    frames: int
    tiles: float
    """Along the shorter side, on average over its frames."""
    heads: Mapping[str, Regression]

    @property
    def inputs(self) -> int:
        """A patch's dimensions, and a constant."""
        return len(self.heads["centres"].weights)

    def fields(self, *, with_axes: bool) -> dict[str, object]:
        heads = {
            name: {
                "weights": head.weights.clip(-_LARGEST_WEIGHT, _LARGEST_WEIGHT)
                .astype("<f2")
                .tobytes(),
                "floor": head.floor,
                "ridge": head.ridge,
                **(_axes_fields(head.axes) if with_axes else {}),
            }
            for name, head in self.heads.items()
        }
        return {"space": self.space, "inputs": self.inputs, "tiles": self.tiles, **heads}

    @classmethod
    def read(cls, fields: Fields, frames: int, most_gram: float) -> "Finder":
        inputs = _read_inputs(fields)
        heads = {
            name: _read_head(fields.child(name), inputs, HEADS[name], frames, most_gram)
            for name in HEADS
        }
        return cls(fields.space("space"), frames, fields.number("tiles", 1, MAX_TILES), heads)


def rank_for(frames: int, inputs: int) -> int:
    """The axes that each head keeps."""
    return min(10 + 2 * frames, _MOST_AXES, _AXES_BYTES // (len(HEADS) * inputs))


def merge_finders(finders: Sequence[Finder], *, for_merging: bool) -> Finder:
    """Of one space. Only what is `for_merging` can be merged further."""
    first, frames = finders[0], sum(one.frames for one in finders)
    if len(finders) == 1:
        return first
    rank = rank_for(frames, first.inputs) if for_merging else 0
    heads = {
        name: Regression.merge((one.heads[name] for one in finders), first.inputs, rank)
        for name in HEADS
    }
    return Finder(first.space, frames, sum(f.tiles * f.frames for f in finders) / frames, heads)


class Piece(NamedTuple):
    """A sketch's first piece has the finder without its axes, and each other has a few of those.

    Each is an item that is checked alone, and small enough for a slow link.
    """

    basis: Basis
    lot: bytes
    """The same in all pieces of one sketch."""
    finder: Finder | None
    head: str = ""
    axes: Floats | None = None
    signature: Signature | None = None

    @classmethod
    def decode(cls, body: bytes) -> "Piece":
        fields = Fields.decode(body, "sketch")
        basis = Basis(fields.token("batch", BATCH_ID_BYTES), read_ids(fields))
        if len(basis.ids) > BATCH_FRAMES:
            raise fields.wrong("ids", f"names over {BATCH_FRAMES} frames")
        most_gram = len(basis.ids) * _LARGEST_GRAM_A_FRAME
        if "lot" not in fields:
            finder = Finder.read(fields, len(basis.ids), most_gram)
            return cls(basis, digest(body)[:_LOT_BYTES], finder, signature=Signature.read(fields))
        if (head := fields.get("head", str)) not in HEADS:
            raise fields.wrong("head", "is not one of a finder's")
        axes = _read_axes(fields, _read_inputs(fields), most_gram)
        return cls(basis, fields.token("lot", _LOT_BYTES), None, head, axes)


def sketch(finder: Finder, basis: Basis, signature: Signature = UNSIGNED) -> list[bytes]:
    """The bodies of its pieces."""
    about = {"batch": basis.batch, "ids": b"".join(basis.ids)}
    first = encode(**about, **finder.fields(with_axes=False), **signature.fields())
    later = {**about, "lot": digest(first)[:_LOT_BYTES], "inputs": finder.inputs}
    step = _PIECE_BYTES // finder.inputs
    return [first] + [
        encode(**later, head=name, **_axes_fields(head.axes[start : start + step]))
        for name, head in finder.heads.items()
        for start in range(0, len(head.axes), step)
    ]


def assemble(pieces: Iterable[Piece]) -> dict[tuple[str, int], dict[Basis, Finder]]:
    """By space and inputs. Of each batch, the sketch with the most frames counts."""
    best: dict[tuple[bytes, str], tuple[Piece, Finder]] = {}
    later = defaultdict[tuple[Basis, bytes, str], list[Floats]](list)
    for piece in pieces:
        if finder := piece.finder:
            held, _ = best.get(key := (piece.basis.batch, finder.space), (piece, finder))
            if (len(piece.basis.ids), piece.lot) >= (len(held.basis.ids), held.lot):
                best[key] = piece, finder
        elif piece.axes is not None:
            later[piece.basis, piece.lot, piece.head].append(piece.axes)
    found = defaultdict[tuple[str, int], dict[Basis, Finder]](dict)
    for piece, finder in map(best.__getitem__, sorted(best)):
        heads = {}
        for name, head in finder.heads.items():
            parts = [a for a in later[piece.basis, piece.lot, name] if a.shape[1] == finder.inputs]
            axes = np.concatenate([head.axes, *sorted(parts, key=np.ndarray.tobytes)])
            heads[name] = replace(head, axes=axes[:_MOST_AXES])
        found[finder.space, finder.inputs][piece.basis] = replace(finder, heads=heads)
    return found


class Merged(NamedTuple):
    """The fleet's finder for one patch encoder."""

    finder: Finder
    members: tuple[Basis, ...]
    """The sketches in it, each by its batch and its first frame."""


def merge_pieces(pieces: Sequence[Piece]) -> bytes:
    def frames_in(group: Mapping[Basis, Finder]) -> int:
        return sum(finder.frames for finder in group.values())

    entries = [
        {
            **merge_finders(list(group.values()), for_merging=True).fields(with_axes=True),
            "frames": frames_in(group),
            "members": b"".join(basis.batch + basis.ids[0] for basis in group),
        }
        for group in largest_spaces(assemble(pieces), frames_in)
    ]
    return encode(finders=entries)


def read_result(content: bytes) -> list[Merged]:
    found = []
    for fields in Fields.decode(content, "finder", limit=MAX_RESULT_BYTES).children("finders"):
        members = fields.tokens("members", BATCH_ID_BYTES + EXAMPLE_ID_BYTES)
        bases = tuple(Basis.of(one[:BATCH_ID_BYTES], one[BATCH_ID_BYTES:]) for one in members)
        found.append(Merged(Finder.read(fields, fields.integer("frames", 1), _LARGEST_GRAM), bases))
    return found


FINDERS = SketchKind(
    name="finders",
    decode=Piece.decode,
    basis=lambda piece: piece.basis,
    merge=merge_pieces,
    members=lambda content: [basis for one in read_result(content) for basis in one.members],
    of_frames=True,
    signature=lambda piece: piece.signature,
)


def _read_inputs(fields: Fields) -> int:
    return fields.integer("inputs", 2, MAX_PATCH_DIMENSIONS + 1)


def _read_head(
    fields: Fields, inputs: int, outputs: int, frames: int, most_gram: float
) -> Regression:
    weights = fields.halves("weights").astype(np.float32)
    if weights.size != inputs * outputs:
        raise fields.wrong("weights", f"is not {inputs} rows of {outputs} numbers")
    if np.abs(weights).max() > _LARGEST_WEIGHT:
        raise fields.wrong("weights", f"holds a number beyond {_LARGEST_WEIGHT:g}")
    return Regression(
        weights.reshape(inputs, outputs),
        _read_axes(fields, inputs, most_gram),
        fields.number("floor", 0, most_gram),
        fields.number("ridge", 0.01, frames),
    )


def _axes_fields(axes: Floats) -> dict[str, object]:
    scales = np.maximum(np.abs(axes).max(axis=1, initial=0) / 127, 1e-12)
    steps = np.rint(axes / scales[:, None]).astype(np.int8)
    return {"steps": steps.tobytes(), "scales": scales.astype("<f4").tobytes()}


def _read_axes(fields: Fields, inputs: int, most_gram: float) -> Floats:
    scales = np.frombuffer(b"".join(fields.tokens("scales", 4)), "<f4")
    steps = np.frombuffer(fields.get("steps", bytes, b""), np.int8)
    if len(scales) > _MOST_AXES or steps.size != len(scales) * inputs:
        raise fields.wrong("steps", f"is not a row of {inputs} numbers for each scale")
    if not np.isfinite(scales).all():
        raise fields.wrong("scales", "holds NaN or infinity")
    axes = steps.reshape(-1, inputs) * scales[:, None].astype(np.float64)
    if np.square(axes).sum() > most_gram:
        raise fields.wrong("scales", "is too large for its frames")
    return axes.astype(np.float32)
