"""How contributions become prototypes, with the same bits in any order and on any machine."""

import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from edge_sdk.base.arrays import Halves
from edge_sdk.protocol.items.contribution import BATCH_ID_BYTES, Contribution, plausible_mean
from edge_sdk.protocol.items.spread import to_halves
from edge_sdk.protocol.topics import is_name
from edge_sdk.protocol.wire import Fields, encode

HASH_BYTES = 16
EMPTY_HASH = bytes(HASH_BYTES)
MAX_COUNT = 2**32
MAX_ROSTER = 128
"""A prototype of more batches lists none, so that its size stays bounded."""

# Every float16 is a whole multiple of 2^-24 below 2^40 of them. Summed in two halves of 20 bits,
# MAX_COUNT examples stay far inside int64, and inside the integers that float64 holds exactly.
_UNITS = 2.0**24
_HALF_BITS = 20

Key = tuple[str, str]
"""A class's label and variant; the variant is "" when it has no name."""
Roster = Mapping[bytes, int]
"""Numbers of examples, by batch."""

_ENTRY = struct.Struct(f">{BATCH_ID_BYTES}sH")


def encode_roster(roster: Roster) -> bytes:
    return b"".join(_ENTRY.pack(*entry) for entry in sorted(roster.items()))


def decode_roster(content: bytes) -> dict[bytes, int]:
    return dict(_ENTRY.iter_unpack(content))


def read_roster(fields: Fields, name: str) -> dict[bytes, int]:
    content = fields.get(name, bytes, b"")
    if len(content) % _ENTRY.size:
        raise fields.wrong(name, f"is not entries of {_ENTRY.size} bytes")
    return decode_roster(content)


def teachers_of(roster: Roster, places: Mapping[str, bytes]) -> dict[bytes, str]:
    """The inverse of `Prototype.places`."""
    names = {place: name for name, some in places.items() for place in some}
    return {batch: names[at] for at, batch in enumerate(sorted(roster)) if at in names}


@dataclass(frozen=True, eq=False)
class Prototype:
    """The merged count and mean of a variant. A count of 0 says that it is gone."""

    label: str
    variant: str
    count: int
    mean: Halves
    roster: Roster = field(default_factory=dict)
    """Where all its examples come from, so that nobody counts them twice; or else empty."""
    teachers: Mapping[bytes, str] = field(default_factory=dict)
    """The devices that taught the roster's batches, as far as the server knows."""

    @property
    def key(self) -> Key:
        return self.label, self.variant

    @classmethod
    def of(cls, part: Contribution, label: str) -> "Prototype":
        return cls(label, part.batch.variant, part.count, part.mean, {part.batch.id: part.count})

    def holds(self, part: "Prototype") -> bool:
        """Whether the rosters show that all of `part` is in this mean."""
        return bool(part.roster) and part.roster.items() <= self.roster.items()

    def less(self, part: "Prototype", *, normalised: bool) -> "Prototype":
        """Without some of its examples. The rounding errors of the whole stay in what is left."""
        left = ExactSum.zero(self.mean.size).plus(self.count, self.mean)
        rest = left.plus(-part.count, part.mean).prototype(self.key)
        return replace(
            rest,
            mean=plausible_mean(rest.mean, rest.count, normalised=normalised),
            roster={batch: n for batch, n in self.roster.items() if batch not in part.roster},
        )

    def fields(self) -> dict[str, object]:
        return {
            "label": self.label,
            "variant": self.variant or None,
            "count": self.count,
            "mean": self.mean.tobytes(),
            "roster": encode_roster(self.roster) or None,
            "teachers": self.places() or None,
        }

    def places(self) -> dict[str, bytes]:
        """For each teacher, the places of its batches in the roster."""
        places: dict[str, bytes] = {}
        for place, batch in enumerate(sorted(self.roster)[:MAX_ROSTER] if self.teachers else ()):
            if name := self.teachers.get(batch):
                places[name] = places.get(name, b"") + bytes([place])
        return places

    def encode(self) -> bytes:
        return encode(**self.fields())

    @classmethod
    def read(cls, fields: Fields) -> "Prototype":
        count, roster = fields.integer("count", high=MAX_COUNT), read_roster(fields, "roster")
        if roster and (sum(roster.values()) != count or not all(roster.values())):
            raise fields.wrong("roster", "does not add up to the count")
        label, variant = fields.label("label"), fields.label("variant", optional=True)
        places = Fields(fields.get("teachers", dict, {}), "prototype")
        if not all(type(name) is str and is_name(name) for name in places.values):
            raise fields.wrong("teachers", "holds what is not a device's name")
        teachers = teachers_of(roster, {name: places.get(name, bytes) for name in places.values})
        return cls(label, variant, count, fields.halves("mean"), roster, teachers)

    @classmethod
    def decode(cls, body: bytes) -> "Prototype":
        return cls.read(Fields.decode(body, "prototype"))


@dataclass(frozen=True, eq=False)
class ExactSum:
    """A count-weighted sum of float16 means from which any term can be taken back exactly."""

    count: int
    halves: NDArray[np.int64]
    """Shape (2, dimensions): the sums of the high and of the low bits."""

    @classmethod
    def zero(cls, dimensions: int) -> "ExactSum":
        return cls(0, np.zeros((2, dimensions), "<i8"))

    @classmethod
    def from_bytes(cls, count: int, content: bytes) -> "ExactSum":
        return cls(count, np.frombuffer(content, "<i8").reshape(2, -1))

    def to_bytes(self) -> bytes:
        return self.halves.tobytes()

    def plus(self, count: int, mean: Halves) -> "ExactSum":
        """Add `count` examples with this mean; a negative count takes them back."""
        units = (mean.astype(np.float64) * _UNITS).astype(np.int64)
        term = np.array([units >> _HALF_BITS, units & (2**_HALF_BITS - 1)])
        return ExactSum(self.count + count, self.halves + count * term)

    @property
    def mean(self) -> NDArray[np.float64]:
        high, low = self.halves.astype(np.float64)
        return np.asarray((high * 2**_HALF_BITS + low) / (self.count * _UNITS))

    def prototype(self, key: Key) -> Prototype:
        if self.count <= 0:
            return Prototype(*key, 0, np.empty(0, "<f2"))
        return Prototype(*key, self.count, to_halves(self.mean))


def combine_hashes(digests: Iterable[bytes]) -> bytes:
    """The hash of a set: its members' digests under XOR, so adding one again removes it."""
    total = 0
    for member in digests:
        total ^= int.from_bytes(member, "big")
    return total.to_bytes(HASH_BYTES, "big")
