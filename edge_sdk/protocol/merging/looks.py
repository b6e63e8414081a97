"""Looks: examples that lie far from their class get a prototype of their own.

They may be a mistake, or an honest second look, and nothing here can tell which. Either way a
mean of both would resemble neither. benchmarks/strays.py has the figures behind the constants.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_sdk.base.labels import MAX_LABEL_LENGTH
from edge_sdk.protocol.items.contribution import Contribution
from edge_sdk.protocol.merging.repeats import USUAL_VARIANCE, distinct, unit_variance

_NUMBERS = range(2, 10)
_LATER_LOOK = re.compile(r"(|.*\S)‡([2-9])", re.DOTALL)

# Two means are far apart beyond this multiple of their noise, plus this share of the variance.
_NOISE, _MARGIN = 2.0, 0.1
# Unless vectors have unit length, the least variance that is believed, as a share of their square.
_LEAST_VARIANCE = 0.05
_UNIT_TOLERANCE = 0.01
# Repeats may join examples that they outnumber by this many. More would drown them in the mean.
_MOST_SURPLUS = 4


class Sample(NamedTuple):
    """Some examples of a class."""

    size: float
    mean: NDArray[np.floating[Any]]
    variance: float | None = 0.0
    """None for unit vectors, whose mean's length tells it; 0 if it is unknown."""

    @classmethod
    def of(cls, part: Contribution) -> "Sample":
        mean = part.mean.astype(np.float64)
        unit = abs(mean @ mean + part.spread.variance - 1) < _UNIT_TOLERANCE
        return cls(part.count, mean, None if unit else part.spread.variance)

    def joined(self, other: "Sample") -> "Sample":
        size = self.size + other.size
        return Sample(size, (self.size * self.mean + other.size * other.mean) / size)


def variant_of(look: str) -> str:
    """The variant that was taught, given the one that a prototype has."""
    return later[1] if (later := _LATER_LOOK.fullmatch(look)) else look


def is_later(look: str) -> bool:
    return variant_of(look) != look


def siblings(look: str, among: Collection[str]) -> list[str]:
    """The looks of the same variant, the earliest first."""
    stem = _stem(look)
    return sorted((name for name in among if _stem(name) == stem), key=_number)


def stands_apart(look: str, among: Collection[str]) -> bool:
    """Whether an earlier look of its variant is among these."""
    return is_later(look) and any(_number(one) < _number(look) for one in siblings(look, among))


def next_look(look: str, taken: Collection[str]) -> str | None:
    """A free name for a later look of the same variant: after all others, if there is one."""
    last = max(map(_number, siblings(look, taken)), default=1)
    names = (f"{_stem(look)}‡{n}" for n in sorted(_NUMBERS, key=lambda n: n <= last))
    return next((name for name in names if name not in taken), None)


def choose_look(own: str, sample: Sample, looks: Mapping[str, Sample]) -> str:
    """Where a sample counts, given the class's prototypes by variant. `own` is its variant.

    That is the nearest look that it is not far from, or else a new one.
    """
    if sample.variance == 0 or not looks:
        return own
    gaps = {name: _gap(looks[name], sample) for name in siblings(own, looks)}
    near = [name for name, (_, far) in gaps.items() if not far]
    if not near and (free := own if own not in looks else next_look(own, looks)) is not None:
        return free
    return min(near or filter(is_later, gaps), key=gaps.__getitem__)


def are_apart(look: Sample, sample: Sample) -> bool:
    return sample.variance != 0 and _gap(look, sample)[1]


def _stem(look: str) -> str:
    return variant_of(look)[: MAX_LABEL_LENGTH - 2].rstrip()


def _number(look: str) -> int:
    return int(look[-1]) if is_later(look) else 1


def _gap(look: Sample, sample: Sample) -> tuple[float, bool]:
    """The squared distance of the means, less the look's noise; and whether that is far."""
    here, there = np.asarray(look.mean, np.float64), np.asarray(sample.mean, np.float64)
    offset = here - there
    square, length, size = float(offset @ offset), float(here @ here), look.size
    if sample.variance is None:
        own_length = float(there @ there)
        size = _worth(look, unit_variance(look.size, length), sample, square, 1)
        own_size = _worth(sample, unit_variance(sample.size, own_length), look, square, 1)
        variance = max(1 - length, 0) + USUAL_VARIANCE / size
        own_variance = max(1 - own_length, 0) + variance / own_size
    else:
        unbiased = sample.variance * sample.size / max(sample.size - 1, 1)
        own_size = _worth(sample, unbiased, look, square, length)
        unseen = USUAL_VARIANCE * length * (1 / own_size - 1 / sample.size)
        variance = own_variance = max(unbiased + unseen, _LEAST_VARIANCE * length)
    noise = variance / size + own_variance / own_size
    return square - variance / size, square > _NOISE * noise + _MARGIN * variance


def _worth(
    sample: Sample, variance: ArrayLike, other: Sample, square: float, length: float
) -> float:
    """The sample's size with its repeats counted once, given its squared distance from `other`.

    Repeats keep their number where they had better stay apart: if they would drown the other, or
    lie further from it than two pictures of a class do. `length` is a vector's squared length.
    """
    usual = USUAL_VARIANCE * length
    if sample.size <= 1 or square > 2 * usual or sample.size > other.size + _MOST_SURPLUS:
        return sample.size
    return float(distinct(sample.size, variance, min(square, usual)))
