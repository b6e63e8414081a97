"""Ridge regressions that merge without their data. docs/internals/finder.md has the formulas."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_sdk.base.arrays import Floats

_Doubles = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Regression:
    """A solution, and how firmly its data hold it in each direction.

    The data's Gram matrix is taken to be `axes.T @ axes`, plus `floor` on the diagonal.
    """

    weights: Floats
    """(inputs, outputs)"""
    axes: Floats
    """(rank, inputs), the longest first."""
    floor: float
    ridge: float

    @classmethod
    def solve(cls, gram: _Doubles, moments: _Doubles, ridge: float, rank: int) -> "Regression":
        """From `X.T @ X` and `X.T @ Y`. At rank 0 it is quicker, and not for merging further."""
        if not rank:
            weights = np.linalg.solve(gram + ridge * np.eye(len(gram)), moments)
            return cls(weights.astype(np.float32), np.zeros((0, len(gram)), np.float32), 0.0, ridge)
        values, vectors = np.linalg.eigh(gram)
        values, vectors = values[::-1].clip(0), vectors[:, ::-1]
        weights = vectors @ (vectors.T @ moments / (values + ridge)[:, None])
        axes = (vectors[:, :rank] * np.sqrt(values[:rank])).T
        floor = float(values[rank:].sum()) / max(len(values) - rank, 1)
        return cls(weights.astype(np.float32), axes.astype(np.float32), floor, ridge)

    @classmethod
    def merge(cls, parts: Iterable["Regression"], inputs: int, rank: int) -> "Regression":
        """Nearly the solution for all of their data. It holds one part at a time."""
        gram, moments, floors, ridges = np.zeros((inputs, inputs)), np.zeros((inputs, 1)), 0.0, []
        for part in parts:
            axes, weights = part.axes.astype(np.float64), part.weights.astype(np.float64)
            gram += axes.T @ axes
            moments = moments + axes.T @ (axes @ weights) + (part.floor + part.ridge) * weights
            floors += part.floor
            ridges.append(part.ridge)
        gram[np.diag_indices(inputs)] += floors
        # Their sum would damp many small parts too much. One ridge alone would let the directions
        # that the axes miss add up.
        return cls.solve(gram, moments, math.hypot(*ridges), rank)
