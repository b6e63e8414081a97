"""One steady answer from those for successive frames."""

from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from edge_sdk.results import Found, Prediction

AGREEING = 3
"""Frames in a row that make a new answer."""
REMEMBERED = 10
"""An answer that none of this many frames supports is given up, even if they agree on no other."""
# In a moving scene, a frame supports the present answer if it misses it by no more than these.
_SCORE_MARGIN = 0.1
_ODDS = 2.0

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Vote(Generic[Answer]):
    answer: Answer
    position_s: float


class Steadier(ABC, Generic[Answer]):
    def __init__(self) -> None:
        self._votes: deque[tuple[Hashable, Vote[Answer]]] = deque(maxlen=REMEMBERED)
        self._answer: Answer | None = None

    @abstractmethod
    def _gist(self, answer: Answer) -> Hashable:
        """What must differ for an answer to be another."""

    @abstractmethod
    def _is_close(self, answer: Answer, present: Answer) -> bool: ...

    @abstractmethod
    def _undecided(self, latest: Answer, commonest: Answer) -> Answer:
        """What to say if no answer has half of the frames."""

    def add(self, vote: Vote[Answer], *, moving: bool) -> Vote[Answer] | None:
        """The new answer, dated to the frame at which it began, or None while the old one holds."""
        present = self._answer
        supports = moving and present and self._is_close(vote.answer, present)
        self._votes.append((self._gist(present if present and supports else vote.answer), vote))
        winner = self._winner()
        if winner is None or (present and self._gist(present) == self._gist(winner.answer)):
            return None
        self._answer = winner.answer
        return winner

    def finish(self) -> Vote[Answer] | None:
        """The last frame's answer, if the video was too short for a steady one."""
        return self._votes[-1][1] if self._votes and self._answer is None else None

    def _winner(self) -> Vote[Answer] | None:
        gists, votes = [gist for gist, _ in self._votes], [vote for _, vote in self._votes]
        if gists[-AGREEING:].count(self._gist(votes[-1].answer)) == AGREEING:
            return Vote(votes[-1].answer, votes[-AGREEING].position_s)
        if len(gists) < REMEMBERED or (self._answer and self._gist(self._answer) in gists):
            return None
        gist, count = Counter(gists).most_common(1)[0]
        first = votes[gists.index(gist)]
        if 2 * count < REMEMBERED:
            return Vote(self._undecided(votes[-1].answer, first.answer), votes[0].position_s)
        return first


class LabelSteadier(Steadier[Prediction]):
    def __init__(self, threshold: float) -> None:
        super().__init__()
        self._threshold = threshold

    def _gist(self, answer: Prediction) -> Hashable:
        return answer.label

    def _is_close(self, answer: Prediction, present: Prediction) -> bool:
        if present.label is None:
            return answer.score < self._threshold + _SCORE_MARGIN
        return answer.score >= self._threshold - _SCORE_MARGIN and any(
            one.label == present.label
            and _ODDS * one.probability >= answer.candidates[0].probability
            for one in answer.candidates
        )

    def _undecided(self, latest: Prediction, commonest: Prediction) -> Prediction:
        return replace(latest, label=None)


class CountSteadier(Steadier[Found]):
    def __init__(self, threshold: float, min_confidence: float) -> None:
        super().__init__()
        self._sure = threshold + _SCORE_MARGIN, min_confidence + _SCORE_MARGIN

    def _gist(self, answer: Found) -> Hashable:
        return tuple(answer.counts.items())

    def _is_close(self, answer: Found, present: Found) -> bool:
        """Whether only doubtful objects are more."""
        score, confidence = self._sure
        sure = Found.of(
            o for o in answer.objects if o.score >= score and o.confidence >= confidence
        )
        return Counter(sure.counts) <= Counter(present.counts) <= Counter(answer.counts)

    def _undecided(self, latest: Found, commonest: Found) -> Found:
        return commonest
