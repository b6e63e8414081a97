"""How well a copy's vectors stand in for the original's."""

from dataclasses import dataclass

import numpy as np

from edge_sdk.base import Floats
from exporter.building.graphs import cosines, unit

MIN_MEAN_COSINE = 0.95
MIN_WORST_COSINE = 0.8
MIN_NEIGHBOUR_AGREEMENT = 0.7
MAX_LENGTH_ERROR = 0.1


@dataclass(frozen=True)
class Fidelity:
    mean_cosine: float
    worst_cosine: float
    neighbour_agreement: float
    """The share of pictures for which both pick the same one of the others as the nearest."""
    length_error: float
    """The mean relative change in length, which matters when vectors are not normalised."""

    @property
    def faults(self) -> list[str]:
        """Why the copy counts as collapsed. Empty if it does not."""
        faults = [
            f"the {name} is {value:.2f}, under {least}"
            for name, value, least in (
                ("mean cosine", self.mean_cosine, MIN_MEAN_COSINE),
                ("worst cosine", self.worst_cosine, MIN_WORST_COSINE),
                ("neighbour agreement", self.neighbour_agreement, MIN_NEIGHBOUR_AGREEMENT),
            )
            if value < least
        ]
        if self.length_error > MAX_LENGTH_ERROR:
            faults.append(f"lengths are off by {self.length_error:.0%}")
        return faults


def measure_fidelity(original: Floats, copy: Floats, *, normalised: bool) -> Fidelity:
    """Compare the raw vectors (n, d) of the same pictures. A vector that is not finite scores 0.

    Cosines alone can mislead: some encoders put all pictures within 0.95 of each other.
    """
    copy = np.where(np.isfinite(copy).all(axis=1, keepdims=True), copy, np.float32(0))
    if normalised:
        original, copy = unit(original), unit(copy)
    # The copy's vectors are looked up among the original's, as in a fleet that runs both.
    true, seen = _distances_to_others(original, original), _distances_to_others(copy, original)
    picked = true[np.arange(len(true)), seen.argmin(axis=1)]
    lengths, copy_lengths = np.linalg.norm([original, copy], axis=2)
    agreement = cosines(original, copy)
    return Fidelity(
        mean_cosine=float(agreement.mean()),
        worst_cosine=float(agreement.min()),
        neighbour_agreement=float(np.mean(picked <= true.min(axis=1))),
        length_error=float(np.abs(copy_lengths - lengths).sum() / (lengths.sum() or 1)),
    )


def _distances_to_others(queries: Floats, gallery: Floats) -> Floats:
    distances: Floats = np.stack([np.linalg.norm(gallery - query, axis=1) for query in queries])
    np.fill_diagonal(distances, np.inf)
    return distances
