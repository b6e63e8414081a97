"""One steady answer from those for successive frames."""

from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from edge_sdk.recognition.cuts import Cuts
from edge_sdk.results import Found, Prediction

AGREEING = 3
"""Frames in a row that make a new answer."""
REMEMBERED = 10
"""An answer that none of this many frames supports is given up, even if they agree on no other."""
# In a moving scene, a frame supports the present answer if it misses it by no more than these.
_MARGIN = 0.1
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
    def __init__(self, cuts: Callable[[], Cuts]) -> None:
        super().__init__()
        self._cuts = cuts

    def _gist(self, answer: Prediction) -> Hashable:
        """An empty scale is not an unsure item, and a new price is news."""
        return answer.label, answer.reason, answer.retired, *answer.details.items()

    def _is_close(self, answer: Prediction, present: Prediction) -> bool:
        threshold, least = self._cuts()
        best = answer.candidates[0].probability if answer.candidates else 0
        if present.reason == "unknown":
            return answer.score < threshold + _MARGIN
        if answer.score < threshold - _MARGIN:
            return False
        if present.reason == "unsure":
            return best < least + _MARGIN
        return best >= least - _MARGIN and any(
            (one.label, one.details, one.retired)
            == (present.label, present.details, present.retired)
            and _ODDS * one.probability >= best
            for one in answer.candidates
        )

    def _undecided(self, latest: Prediction, commonest: Prediction) -> Prediction:
        reason = latest.reason or "unsure"
        return replace(latest, label=None, reason=reason, details={}, retired=False)


class CountSteadier(Steadier[Found]):
    def __init__(self, cuts: Callable[[], Cuts], min_confidence: float) -> None:
        super().__init__()
        self._cuts = cuts
        self._min_confidence = min_confidence

    def _gist(self, answer: Found) -> Hashable:
        return tuple(answer.counts.items())

    def _is_close(self, answer: Found, present: Found) -> bool:
        """Whether only doubtful objects are more."""
        score, least, confidence = (cut + _MARGIN for cut in (*self._cuts(), self._min_confidence))
        sure = Found.of(
            one
            for one in answer.objects
            if one.score >= score
            and one.confidence >= confidence
            and all(best.probability >= min(least, 1 - _MARGIN) for best in one.candidates[:1])
        )
        return Counter(sure.counts) <= Counter(present.counts) <= Counter(answer.counts)

    def _undecided(self, latest: Found, commonest: Found) -> Found:
        return commonest
