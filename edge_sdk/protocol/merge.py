"""How contributions become prototypes, with the same bits in any order and on any machine."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_sdk.arrays import Halves
from edge_sdk.protocol.wire import Fields, encode

HASH_BYTES = 16
EMPTY_HASH = bytes(HASH_BYTES)
MAX_COUNT = 2**32

# Every float16 is a whole multiple of 2^-24 below 2^40 of them. Summed in two halves of 20 bits,
# MAX_COUNT examples stay far inside int64, and inside the integers that float64 holds exactly.
_UNITS = 2.0**24
_HALF_BITS = 20

Key = tuple[str, str]
"""A class's label and variant; the variant is "" when it has no name."""


@dataclass(frozen=True, eq=False)
class Prototype:
    """The merged count and mean of a variant. A count of 0 says that it is gone."""

    label: str
    variant: str
    count: int
    mean: Halves

    @property
    def key(self) -> Key:
        return self.label, self.variant

    def encode(self) -> bytes:
        return encode(
            label=self.label,
            variant=self.variant or None,
            count=self.count,
            mean=self.mean.tobytes(),
        )

    @classmethod
    def decode(cls, body: bytes) -> "Prototype":
        fields = Fields.decode(body, "prototype")
        return cls(
            fields.label("label"),
            fields.label("variant", optional=True),
            fields.integer("count", high=MAX_COUNT),
            fields.halves("mean"),
        )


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

    def prototype(self, key: Key) -> Prototype:
        if self.count <= 0:
            return Prototype(*key, 0, np.empty(0, "<f2"))
        high, low = self.halves.astype(np.float64)
        mean = (high * 2**_HALF_BITS + low) / (self.count * _UNITS)
        # Only a device's estimate can leave the range: it takes terms from a rounded mean.
        limit = float(np.finfo(np.float16).max)
        return Prototype(*key, self.count, mean.clip(-limit, limit).astype("<f2"))


def combine_hashes(digests: Iterable[bytes]) -> bytes:
    """The hash of a set: its members' digests under XOR, so adding one again removes it."""
    total = 0
    for member in digests:
        total ^= int.from_bytes(member, "big")
    return total.to_bytes(HASH_BYTES, "big")
