"""A contribution: the immutable summary of some examples of one class."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_sdk.base.arrays import Floats, Halves
from edge_sdk.errors import FormatError, InputError
from edge_sdk.protocol.items.signature import UNSIGNED, Signature
from edge_sdk.protocol.items.spread import Spread, measure_spread
from edge_sdk.protocol.plan import Space
from edge_sdk.protocol.wire import MAX_DIMENSIONS, Fields, digest, encode

BATCH_ID_BYTES = 16
LESSON_ID_BYTES = 8
EXAMPLE_ID_BYTES = 8
MAX_BATCH_EXAMPLES = 1024
MAX_RENAMES = 2**31 - 1
# Leaves room for the request around it.
MAX_CONTRIBUTION_BYTES = 44 * 1024
# float16 rounding moves a unit vector's length by less than a twentieth of this.
_LENGTH_TOLERANCE = 0.01
# Follows the lesson's id in the id of a batch whose examples have keys.
_KEYED = bytes(4)
_FIRST_PART = bytes(BATCH_ID_BYTES - LESSON_ID_BYTES - len(_KEYED))


def example_id(batch: bytes, key: bytes) -> bytes:
    """Only the teacher knows the key, and gives it away to forget the example."""
    return hashlib.sha256(batch + key).digest()[:EXAMPLE_ID_BYTES]


def is_keyed(batch: bytes) -> bool:
    """False for a batch that version 0.1.0 began, whose ids are random throughout."""
    return batch.startswith(_KEYED, LESSON_ID_BYTES)


def lesson_of(batch: bytes) -> bytes:
    return batch[:LESSON_ID_BYTES]


def batch_id(content: bytes, lesson: bytes | None = None) -> bytes:
    """The id of a lesson's first batch or, given the lesson's id, of a further one."""
    if lesson is None:
        return digest(content)[:LESSON_ID_BYTES] + _KEYED + _FIRST_PART
    return lesson + _KEYED + digest(content)[: len(_FIRST_PART)]


def read_lesson_id(text: str) -> bytes:
    """As it is typed. That of one batch will do too."""
    if not (isinstance(text, str) and re.fullmatch("([0-9a-fA-F]{16}){1,2}", text.strip())):
        raise InputError(f"{text!r} is not a lesson's id, which looks like 3f9c2a71b04e88d5.")
    return bytes.fromhex(text)


@dataclass(frozen=True, order=True)
class Batch:
    """Examples of one class and variant that were taught together."""

    id: bytes
    label: str
    """As taught. Later renames decide which class the batch counts for."""
    variant: str = ""
    renames: int = 0
    """The counter of the latest rename that the device had heard of when it taught this."""
    revision: int = 0
    """How often its examples have been embedded or named anew."""
    foreign: bool = False
    """Its label or its counter was changed on the way from another fleet."""

    @property
    def lesson(self) -> bytes:
        return lesson_of(self.id)

    @property
    def is_sequel(self) -> bool:
        return is_keyed(self.id) and not self.id.endswith(_FIRST_PART)

    def rank(self, count: int) -> tuple[bool, int, int]:
        """Of a batch's contributions in one space, the highest counts."""
        return not self.foreign, count, self.revision


@dataclass(frozen=True, eq=False)
class Contribution:
    batch: Batch
    space: str
    ids: tuple[bytes, ...]
    mean: Halves
    spread: Spread
    signature: Signature = UNSIGNED

    @property
    def count(self) -> int:
        return len(self.ids)

    @property
    def rank(self) -> tuple[bool, int, int]:
        return self.batch.rank(self.count)

    def erased(self) -> "Contribution":
        """Only its ids, by which the rest of its examples can still be withdrawn."""
        return replace(self, mean=np.zeros(1, "<f2"), spread=Spread())

    @classmethod
    def seal(
        cls, batch: Batch, space: str, ids: Sequence[bytes], vectors: Floats, *, share_spread: bool
    ) -> "Contribution":
        """Summarise the vectors (examples, dimensions) of the examples with these ids."""
        mean = vectors.mean(axis=0, dtype=np.float64).astype("<f2")
        spread = measure_spread(vectors, share=share_spread and not batch.is_sequel)
        return cls(batch, space, tuple(ids), mean, spread)

    def encode(self) -> bytes:
        return encode(
            batch=self.batch.id,
            space=self.space,
            label=self.batch.label,
            variant=self.batch.variant or None,
            renames=self.batch.renames or None,
            revision=self.batch.revision or None,
            foreign=self.batch.foreign or None,
            ids=b"".join(self.ids),
            mean=self.mean.tobytes(),
            **self.spread.fields(),
            **self.signature.fields(),
        )

    @classmethod
    def decode(cls, body: bytes) -> "Contribution":
        fields = Fields.decode(body, "contribution", limit=MAX_CONTRIBUTION_BYTES)
        batch = Batch(
            fields.token("batch", BATCH_ID_BYTES),
            fields.label("label"),
            fields.label("variant", optional=True),
            fields.integer("renames", high=MAX_RENAMES, default=0),
            fields.integer("revision", default=0),
            fields.get("foreign", bool, False),
        )
        ids, mean = read_ids(fields), fields.halves("mean")
        if not 1 <= mean.size <= MAX_DIMENSIONS:
            raise fields.wrong("mean", f"has {mean.size} dimensions, not 1 to {MAX_DIMENSIONS}")
        spread = Spread.read(fields, count=len(ids), dimensions=mean.size)
        return cls(batch, fields.space("space"), ids, mean, spread, Signature.read(fields))

    def check_fits(self, space: Space) -> None:
        check_mean(self.mean, self.count, space)


def check_mean(mean: Halves, count: int, space: Space) -> None:
    """Raise `FormatError` unless `count` vectors of this space could have this mean."""
    if mean.size != space.dimensions:
        raise FormatError(
            f"The mean has {mean.size} dimensions, but space {space.id} has {space.dimensions}."
        )
    if space.normalised:
        length = float(np.linalg.norm(mean.astype(np.float32)))
        if length > 1 + _LENGTH_TOLERANCE or (count == 1 and length < 1 - _LENGTH_TOLERANCE):
            raise FormatError(
                f"The mean has length {length:.3g}, but space {space.id} holds unit vectors."
            )


def plausible_mean(mean: Halves, count: int, *, normalised: bool) -> Halves:
    """Make a mean that subtraction has left inexact pass `check_mean`."""
    if not (normalised and count):
        return mean
    length = float(np.linalg.norm(mean.astype(np.float64)))
    if (abs(length - 1) if count == 1 else length - 1) < _LENGTH_TOLERANCE / 2:
        return mean
    heading = mean.astype(np.float64) / length if length else np.eye(1, mean.size)[0]
    return heading.astype("<f2")


def read_ids(fields: Fields) -> tuple[bytes, ...]:
    ids = fields.tokens("ids", EXAMPLE_ID_BYTES)
    if not 1 <= len(ids) <= MAX_BATCH_EXAMPLES:
        raise fields.wrong("ids", f"is not 1 to {MAX_BATCH_EXAMPLES:,} ids")
    if len(set(ids)) != len(ids):
        raise fields.wrong("ids", "names an example twice")
    return ids
