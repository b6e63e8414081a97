"""What the classifier says about one image."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Candidate:
    """A class that the image may show."""

    label: str
    probability: float
    """The chance of this class, given that the image shows one of the classes asked about."""
    distance: float
    """To the class's nearest prototype, in the fleet's metric."""


@dataclass(frozen=True)
class Neighbour:
    """An example taught on this device that resembles the image."""

    id: str
    label: str
    distance: float


@dataclass(frozen=True)
class Prediction:
    label: str | None
    """The best candidate's label, or None when `score` is under the threshold."""
    score: float
    """How well the image fits the best candidate, from 0 to 1, however many classes there are."""
    candidates: tuple[Candidate, ...] = ()
    """The likeliest classes, best first."""
    neighbours: tuple[Neighbour, ...] = ()
    """The nearest local examples, nearest first. Filled only on request (`explain`)."""
