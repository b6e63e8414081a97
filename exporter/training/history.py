"""What a training run measured along the way."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Check:
    """One validation. Accuracies run from 0 to 1."""

    episode: int
    """Episodes finished; 0 for the network as it came."""
    loss: float | None
    """The mean over the episodes since the last check, as is `training_accuracy`."""
    training_accuracy: float | None
    validation_accuracy: float
    cpu_s: float
    """Processor time of all episodes and checks so far."""


def best_of(history: Sequence[Check]) -> Check:
    """The check whose weights are kept: the most accurate, and of equals the latest."""
    return max(history, key=lambda check: (check.validation_accuracy, check.episode))
