"""Spherical k-means, by which patches become a reference and references become one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_sdk.base.arrays import Floats

Numbers = NDArray[np.intp]

_ROUNDS = 4
_CANDIDATES, _SEEDS_AT_ONCE = 4096, 8


def unit(vectors: NDArray[Any]) -> Floats:
    rows = np.asarray(vectors, np.float32)
    return np.asarray(rows / np.sqrt(np.einsum("nd,nd->n", rows, rows)).clip(1e-12)[:, None])


def to_steps(vectors: Floats) -> NDArray[np.int8]:
    """Their directions in a byte a number, which `unit` reads."""
    largest = np.abs(vectors).max(axis=1, keepdims=True).clip(1e-12)
    return np.asarray(np.rint(vectors * (127 / largest)), np.int8)


def sums_by(owners: Numbers, vectors: Floats, count: int) -> Floats:
    sums = np.zeros((count, vectors.shape[1]), np.float32)
    for owner in np.unique(owners):  # `np.add.at` takes many times as long.
        sums[owner] = vectors[owners == owner].sum(axis=0)
    return sums


def cluster(parts: Sequence[NDArray[Any]], most: int, least: int = 1) -> list[Numbers]:
    """Number each part's rows by their cluster. Only one part at a time is held as floats.

    There are `most` clusters or fewer, and each has `least` rows or more, if there are that many.
    """
    centres = _seeds(parts, most)
    for _ in range(_ROUNDS):
        sums, owners = np.zeros_like(centres), []
        for rows in map(unit, parts):
            owners.append((rows @ centres.T).argmax(axis=1))
            sums += sums_by(owners[-1], rows, len(centres))
        sizes = np.bincount(np.concatenate(owners), minlength=len(centres))
        kept = sizes >= least
        kept[sizes.argmax()] = True
        centres = unit(sums[kept])
    numbers = np.cumsum(kept) - 1
    for place, part in enumerate(parts):
        strays, owners[place] = ~kept[owners[place]], numbers[owners[place]]
        owners[place][strays] = (unit(part[strays]) @ centres.T).argmax(axis=1)
    return owners


def _seeds(parts: Sequence[NDArray[Any]], most: int) -> Floats:
    """As k-means++, but keener on far rows: a rare kind of patch needs a centre as much as any."""
    chance = np.random.RandomState(0)  # Its numbers are the same in every release of numpy.
    share = min(1, _CANDIDATES / sum(map(len, parts)))
    rows = unit(np.concatenate([part[chance.random_sample(len(part)) < share] for part in parts]))
    chosen, gaps = list[int](), np.ones(len(rows))
    while count := min(_SEEDS_AT_ONCE, most - len(chosen), int(np.count_nonzero(gaps))):
        odds = np.square(gaps)
        new = chance.choice(len(rows), count, replace=False, p=odds / odds.sum())
        chosen += new.tolist()
        gaps = np.minimum(gaps, 1 - (rows @ rows[new].T).max(axis=1)).clip(0)
        gaps[new] = 0
    return rows[chosen]
