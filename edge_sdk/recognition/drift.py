"""Notices when scores fall below their usual level, by Page's cumulative sum (CUSUM).

docs/internals/classifier.md has the formulas, and benchmarks/drift.py the figures behind the
constants.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from edge_sdk.results import Detection, Prediction, Reason

EVERY_CLASS = ""
WARM_UP = 30
"""So many pictures only teach the usual level."""
RECENT = 500
"""A class that none of so many pictures showed is no longer said to drift."""

# In deviations: the most that one picture counts for, and what each may fall short for free.
_REACH, _ALLOWANCE = 1.0, 0.12
_OVERALL_LIMIT, _CLASS_LIMIT = 8.0, 16.0
# A class that has not been seen may score low by nature, so its first pictures count for less.
_STRANGENESS = 0.7
# As multiples of its limit: where a sum stops, and under which its alarm ends.
_CEILING, _ALL_CLEAR = 1.25, 0.4
# The usual level rests on so many pictures at most, and so follows a very slow change.
_MEMORY = 5000
# In log-odds. Where all pictures are nearly alike, a hair's breadth is still no drift.
_LEAST_DEVIATION = 0.15
_RECENT_SHARE = 0.1
# A look-alike also wins more narrowly than the class's own pictures do.
_PROBABILITY_WEIGHT = 0.3
_TINY = 1e-6


class Sighting(NamedTuple):
    """What the figures keep of an answer."""

    label: str
    """That of the best candidate."""
    score: float
    probability: float
    reason: Reason | None
    is_repeat: bool = False
    """It is nearly the picture before, so it says nothing new."""

    @classmethod
    def of(cls, said: Prediction | Detection, *, is_repeat: bool = False) -> "Sighting":
        best = said.candidates[0]
        return cls(best.label, said.score, best.probability, said.reason, is_repeat)


@dataclass
class Level:
    """Means over some pictures."""

    pictures: int = 0
    score: float = 0.0
    log_odds: float = 0.0
    square: float = 0.0
    """Of the log-odds' distance from what was expected."""

    def add(self, other: "Level") -> None:
        share = other.pictures / (min(self.pictures, _MEMORY) + other.pictures)
        self.score += share * (other.score - self.score)
        self.log_odds += share * (other.log_odds - self.log_odds)
        self.square += share * (other.square - self.square)
        self.pictures += other.pictures


@dataclass
class Gauge:
    """Of one class, or of all. Its times are counted in the pictures of all classes."""

    usual: Level
    doubted: Level
    """Recent pictures, which count as usual only once they have led to no alarm."""
    answers: int = 0
    unsure: int = 0
    unknown: int = 0
    recent_score: float = 0.0
    shortfall: float = 0.0
    is_low: bool = False
    seen_at: int = 0
    calm_at: int = 0
    """When `shortfall` was last 0."""
    low_at: int = -1

    @classmethod
    def new(cls) -> "Gauge":
        return cls(Level(), Level())

    def count(self, sighting: Sighting) -> None:
        self.answers += 1
        self.unsure += sighting.reason == "unsure"
        self.unknown += sighting.reason == "unknown"
        share = max(_RECENT_SHARE, 1 / self.answers)
        self.recent_score += share * (sighting.score - self.recent_score)

    def settle(self, overall: "Gauge") -> None:
        """Take up what is doubted, if all has been calm since."""
        if self.doubted.pictures and self.seen_at <= overall.calm_at:
            if max(self.low_at, overall.low_at) < self.seen_at:
                self.usual.add(self.doubted)
            self.doubted = Level()

    def weigh(self, picture: Level, lack: float, limit: float, now: int) -> None:
        """The less that the usual level rests on, the more may be lacking."""
        excess = lack - _ALLOWANCE - 1 / math.sqrt(self.usual.pictures + 1)
        self.shortfall = min(max(self.shortfall + excess, 0), _CEILING * limit)
        if self.is_low and self.shortfall < _ALL_CLEAR * limit:
            self.end_alarm(now)
        self.is_low |= self.shortfall > limit
        self.doubted.add(picture)
        self.seen_at = now
        self.calm_at = self.calm_at if self.shortfall else now
        self.low_at = now if self.is_low else self.low_at

    def end_alarm(self, now: int) -> None:
        self.shortfall, self.is_low, self.low_at = 0, False, now


def take(gauges: Mapping[str, Gauge], sighting: Sighting) -> None:
    """`gauges` gives a new one for a class that it lacks."""
    overall, own = both = gauges[EVERY_CLASS], gauges[sighting.label]
    for gauge in both:
        gauge.count(sighting)
        gauge.settle(overall)
    if sighting.is_repeat:
        return
    log_odds = _log_odds(sighting.score) + _PROBABILITY_WEIGHT * _log_odds(sighting.probability)
    usual = overall.usual
    known = own.usual.pictures
    expected = (known * own.usual.log_odds + usual.log_odds) / (known + 1)
    gap = expected - log_odds if usual.pictures else 0.0
    deviation = max(math.sqrt(usual.square), _LEAST_DEVIATION)
    lack = min(max(gap / deviation, -_REACH), _REACH) if usual.pictures >= WARM_UP else 0.0
    lack *= 1 - _STRANGENESS / (known + 1)
    picture, now = Level(1, sighting.score, log_odds, gap**2), overall.seen_at + 1
    overall.weigh(picture, lack, _OVERALL_LIMIT, now)
    own.weigh(picture, lack, _CLASS_LIMIT, now)


def drifting(gauges: Mapping[str, Gauge]) -> list[str]:
    """The classes that raise the alarm, or do most for that of all, the worst first."""
    overall = gauges[EVERY_CLASS]
    recent = {k: one for k, one in gauges.items() if k and one.seen_at > overall.seen_at - RECENT}
    low = {label for label, one in recent.items() if one.is_low}
    if overall.is_low:
        since = {k: one.shortfall for k, one in recent.items() if one.seen_at > overall.calm_at}
        most = max(since.values(), default=0)
        low |= {label for label in since if since[label] >= most / 2}
    return sorted(low, key=lambda label: (-recent[label].shortfall, label))


def _log_odds(share: float) -> float:
    clipped = min(max(share, _TINY), 1 - _TINY)
    return math.log(clipped / (1 - clipped))
