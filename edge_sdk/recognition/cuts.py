"""When a device holds back its answer: the two cuts, and whose choice of them counts."""

from typing import NamedTuple

from edge_sdk.results import Reason


class Cuts(NamedTuple):
    threshold: float = 0.5
    """Under this score, an image is unknown."""
    min_probability: float = 0.5
    """Under this, the best candidate is more likely wrong than right, so the answer is unsure."""

    def unless(self, threshold: float | None, min_probability: float | None) -> "Cuts":
        """With these in their place. A threshold of 0, given alone, always names a class."""
        if min_probability is None:
            min_probability = 0.0 if threshold == 0 else self.min_probability
        return Cuts(self.threshold if threshold is None else threshold, min_probability)

    def reason(self, score: float, probability: float) -> Reason | None:
        if score < self.threshold:
            return "unknown"
        return "unsure" if probability < self.min_probability else None


DEFAULT_CUTS = Cuts()
