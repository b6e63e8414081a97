"""Places points on a plane so that neighbours stay together.

Neighbours attract, and randomly drawn points repel, as in UMAP (McInnes, Healy and Melville, 2018).
A place is a complex number.
"""

import numpy as np
from numpy.typing import NDArray

from edge_sdk.base import Floats
from edge_sdk.protocol import principal_axes

_Places = NDArray[np.complex64]

_FIRST_STEPS, _LATER_STEPS = 150, 30
# How far a point may move in one step, at first.
_FIRST_REACH, _LATER_REACH = 1.0, 0.03
# Repelling pairs in one step. Small maps get all of theirs, and so come to rest.
_REPULSIONS = 40_000
# Times the root of the number of points, or else large maps fall into a few tight knots.
_REPULSION = 1.35
_GRAVITY = 0.002
_AXES_FROM = 500


def lay_out(
    points: Floats, neighbours: NDArray[np.intp], distances: Floats, start: _Places
) -> _Places:
    """`neighbours` and `distances` are (n, k), nearest first. `start` is NaN for new points."""
    count, chance = len(points), np.random.default_rng(0)
    if count < 2:
        return np.zeros(count, np.complex64)
    new = np.isnan(start)
    if new.mean() > 0.25 or count < 10:
        places, steps, reach = _flattened(points), _FIRST_STEPS, _FIRST_REACH
        new[:] = True
    else:
        places, steps, reach = _beside_neighbours(start, neighbours), _LATER_STEPS, _LATER_REACH
    places[new] += 0.1 * np.exp(2j * np.pi * chance.random(new.sum()))  # Parts equal points.
    reaches = np.where(new, _FIRST_REACH, reach).astype(np.float32)
    weights = _affinities(distances)
    rivals = min(count - 1, max(2, _REPULSIONS // count))
    strength = _REPULSION * count**0.5
    for step in range(steps):
        towards = places[neighbours] - places[:, None]
        pulls = towards * (weights / (1 + _squares(towards)))
        force = pulls.sum(axis=1) - _scattered(pulls, neighbours) - _GRAVITY * places
        order = chance.permutation(count)
        away = places[order, None] - places[order][_following(count, rivals)]
        squares = _squares(away)
        force[order] += strength * (away / ((0.05 + squares) * (1 + squares))).mean(axis=1)
        places += force * (reaches * (1 - step / steps) / np.maximum(np.abs(force), 1))
    return places


def _flattened(points: Floats) -> _Places:
    """Along the two principal axes, which gives the map its large shape."""
    axes = principal_axes(points[:: 1 + len(points) // _AXES_FROM].astype(np.float64), 2)
    axes /= np.linalg.norm(axes, axis=1, keepdims=True).clip(1e-30)
    places = (points @ axes.T.astype(np.float32)) @ np.array([1, 1j])[: len(axes)]
    return np.asarray(places * (len(points) ** 0.25 / (places.std() or 1)), np.complex64)


def _beside_neighbours(start: _Places, neighbours: NDArray[np.intp]) -> _Places:
    places = start.copy()
    for column in neighbours.T:
        places = np.where(np.isnan(places), start[column], places)
    return np.nan_to_num(places)


def _affinities(distances: Floats) -> Floats:
    """1 for the nearest neighbour, and less for those that are much further."""
    padded = distances.astype(np.float64) + 1e-12
    nearest = np.nan_to_num(padded[:, :1], posinf=0)
    return np.asarray((nearest / padded) ** 6, np.float32)


def _following(count: int, rivals: int) -> NDArray[np.intp]:
    return (np.arange(count)[:, None] + np.arange(1, rivals + 1)) % count


def _scattered(pulls: _Places, neighbours: NDArray[np.intp]) -> _Places:
    """The sum of the pulls on each neighbour."""
    real, imaginary = (
        np.bincount(neighbours.ravel(), part.ravel(), len(pulls))
        for part in (pulls.real, pulls.imag)
    )
    return np.asarray(real + 1j * imaginary, np.complex64)


def _squares(offsets: _Places) -> Floats:
    return np.asarray(offsets.real**2 + offsets.imag**2)
