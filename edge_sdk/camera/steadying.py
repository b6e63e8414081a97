"""One steady answer from the predictions for successive frames."""

from collections import Counter, deque
from dataclasses import replace
from typing import NamedTuple

from edge_sdk.results import Prediction

AGREEING = 3
"""Frames in a row that make a new answer."""
REMEMBERED = 10
"""An answer that none of this many frames supports is given up, even if they agree on no other."""
# In a moving scene, a frame supports the present answer if it misses it by no more than these.
_SCORE_MARGIN = 0.1
_ODDS = 2.0


class Vote(NamedTuple):
    prediction: Prediction
    position_s: float


class Steadier:
    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._votes: deque[tuple[str | None, Vote]] = deque(maxlen=REMEMBERED)
        self._answer: Prediction | None = None

    def add(self, vote: Vote, *, moving: bool) -> Vote | None:
        """The new answer, dated to the frame at which it began, or None while the old one holds."""
        label = vote.prediction.label
        if moving and self._answer and self._is_close(vote.prediction, self._answer.label):
            label = self._answer.label
        self._votes.append((label, vote))
        winner = self._winner()
        if winner is None or (self._answer and self._answer.label == winner.prediction.label):
            return None
        self._answer = winner.prediction
        return winner

    def finish(self) -> Vote | None:
        """The last frame's answer, if the video was too short for a steady one."""
        return self._votes[-1][1] if self._votes and self._answer is None else None

    def _winner(self) -> Vote | None:
        labels, votes = zip(*self._votes, strict=True)
        latest: Vote = votes[-1]
        if labels[-AGREEING:].count(latest.prediction.label) == AGREEING:
            return latest._replace(position_s=votes[-AGREEING].position_s)
        if len(labels) < REMEMBERED or (self._answer and self._answer.label in labels):
            return None
        label, count = Counter(labels).most_common(1)[0]
        if 2 * count < REMEMBERED:
            return Vote(replace(latest.prediction, label=None), votes[0].position_s)
        first: Vote = votes[labels.index(label)]
        return first

    def _is_close(self, prediction: Prediction, label: str | None) -> bool:
        if label is None:
            return prediction.score < self._threshold + _SCORE_MARGIN
        return prediction.score >= self._threshold - _SCORE_MARGIN and any(
            one.label == label and _ODDS * one.probability >= prediction.candidates[0].probability
            for one in prediction.candidates
        )
