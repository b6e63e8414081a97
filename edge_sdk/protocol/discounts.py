"""The prototypes that rest on fewer distinct examples than they count.

A prototype is only a count and a mean. Whoever fits the metric sees the contributions behind it,
and so the metric carries this list. It knows a prototype by a fingerprint, which holds under
any label, and lapses once further examples have moved the mean.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_sdk.protocol.wire import Fields

_PRINT = 16
_ROW = np.dtype([("size", "<f4"), ("reach", "<f4"), ("print", "<f4", _PRINT)])
_MAX_ROWS = 512
# A size that is above this share of another is as good as that.
_AS_GOOD = 0.75
# The squared distance within which a mean is the listed one, as a share of its look's yardstick.
_REACH = 0.02


class Measured(Protocol):
    """What a fit has found out about one prototype."""

    @property
    def count(self) -> float: ...
    @property
    def size(self) -> float: ...
    @property
    def yardstick(self) -> float: ...
    @property
    def centre(self) -> NDArray[np.float64]: ...


@dataclass(frozen=True)
class Discounts:
    content: bytes = field(default=b"", repr=False)

    @classmethod
    def of(cls, scatters: Iterable[Measured]) -> "Discounts":
        worst = sorted(scatters, key=lambda one: one.size / one.count)[:_MAX_ROWS]
        rows = [
            (one.size, _REACH * one.yardstick, _fingerprints([one.centre])[0])
            for one in worst
            if one.size < _AS_GOOD * one.count
        ]
        return cls(np.array(rows, _ROW).tobytes())

    @classmethod
    def read(cls, fields: Fields) -> "Discounts":
        content = fields.get("repeats", bytes, b"")
        if len(content) % _ROW.itemsize or len(content) > _MAX_ROWS * _ROW.itemsize:
            raise fields.wrong("repeats", f"is not up to {_MAX_ROWS} rows of {_ROW.itemsize} bytes")
        rows = np.frombuffer(content, _ROW)
        if not (np.isfinite(np.frombuffer(content, "<f4")).all() and (rows["size"] >= 1).all()):
            raise fields.wrong("repeats", "holds NaN, infinity or a size under 1")
        return cls(content)

    def sizes(self, means: ArrayLike, counts: ArrayLike) -> NDArray[np.float64]:
        """What prototypes with these means (n, d) and counts (n,) are worth, in examples."""
        counts = np.asarray(counts, np.float64)
        return np.minimum(counts, self._listed(_fingerprints(means))) if self.content else counts

    def differ_from(self, other: "Discounts") -> bool:
        return not (self._covers(other) and other._covers(self))

    def _covers(self, other: "Discounts") -> bool:
        rows = np.frombuffer(other.content, _ROW)
        return bool((_AS_GOOD * self._listed(rows["print"].astype(float)) <= rows["size"]).all())

    def _listed(self, prints: NDArray[np.float64]) -> NDArray[np.float64]:
        rows = np.frombuffer(self.content, _ROW)
        listed = rows["print"].astype(np.float64)
        squares = np.square(prints).sum(axis=1)[:, None] + np.square(listed).sum(axis=1)
        squares -= 2 * np.einsum("ns,rs->nr", prints, listed)
        sizes = np.where(squares <= rows["reach"], rows["size"], np.inf)
        return np.asarray(sizes.min(axis=1, initial=np.inf))


def _fingerprints(means: ArrayLike) -> NDArray[np.float64]:
    """Each mean's runs of 16 numbers, added and subtracted in turn. Distances roughly hold."""
    rows = np.asarray(means)
    runs = np.pad(rows, ((0, 0), (0, -rows.shape[1] % (2 * _PRINT))))
    pairs = runs.reshape(len(rows), runs.shape[1] // (2 * _PRINT), 2, _PRINT)
    sums = pairs.sum(axis=1, dtype=np.float64)
    return np.asarray(sums[:, 0] - sums[:, 1])
