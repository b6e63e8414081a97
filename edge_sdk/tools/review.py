"""What to mend or photograph next."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edge_sdk.device import Device, readiness_of
from edge_sdk.errors import Notice
from edge_sdk.recognition.classifier import Classifier
from edge_sdk.recognition.needs import ENOUGH, Needs
from edge_sdk.recognition.spelling import typos_among
from edge_sdk.recognition.trials import leave_out_examples

DEFAULT_PHOTOS = 100
_MOST_EXAMPLES = 8
# Of rightly labelled shop products, 3% get less than this for their own class.
_SUSPECT = 0.05
_LEAST_MIX_UPS, _LEAST_MIXED_SHARE = 2, 0.1
# Classes whose squared gap is under this share of the variance take each other's photos often.
_CLOSE = 0.2

Kind = Literal["mislabelled", "apart", "confused", "few-photos", "similar-photos", "typo"]


@dataclass(frozen=True)
class Advice:
    kind: Kind
    label: str
    example_ids: tuple[str, ...]
    """This device's examples that show what is meant."""
    advice: Notice
    other: str | None = None
    """The class that the example looks like, or the other of a pair."""
    photos: int = 0
    """How many to add to the class."""


def review(device: Device, photos: int = DEFAULT_PHOTOS) -> list[Advice]:
    """The most useful first. `photos` is how many somebody is willing to take."""
    classes = device.classes()
    if not any(one.count for one in classes):
        return []
    ready, retired = readiness_of(device), {one.label for one in classes if one.retired}
    reviewing = _Review(ready.fresh_snapshot().classifier, retired)
    return list(reviewing.all(photos, joined=ready.joined()))


class _Review:
    def __init__(self, classifier: Classifier, retired: set[str]) -> None:
        self._memory, self._retired = classifier.memory, retired
        self._labels, self._ids = classifier.memory.labels, classifier.memory.examples.ids
        self._needs = Needs.of(classifier)
        records = leave_out_examples(classifier).records
        self._records = records[np.argsort(records["own"], kind="stable")]
        self._shown = defaultdict[int, list[str]](list)
        """Each class's examples, the least typical first."""
        owners = classifier.memory.examples.owners
        for row in dict.fromkeys([*self._records["row"].tolist(), *range(len(owners))]):
            self._shown[int(owners[row])].append(self._ids[row])

    def all(self, photos: int, *, joined: bool) -> Iterator[Advice]:
        yield from (mislabelled := list(self._mislabelled()))
        yield from self._apart({id_ for one in mislabelled for id_ in one.example_ids})
        yield from self._confused()
        yield from self._wanting(photos)
        yield from self._typos("broker-server" if joined else "edge-sdk")

    def _mislabelled(self) -> Iterator[Advice]:
        wrong = self._records[self._records["best"]["owner"] != self._records["truth"]]
        for record in wrong[wrong["own"] < _SUSPECT]:
            id_, label = self._ids[record["row"]], self._labels[record["truth"]]
            other = self._labels[record["best"]["owner"]]
            cause = f"Example {id_} of '{label}' looks like '{other}'."
            notice = Notice(
                "mislabelled", cause, "If it is one, move it.", example=id_, label=other
            )
            yield Advice("mislabelled", label, (id_,), notice, other)

    def _apart(self, named: set[str]) -> Iterator[Advice]:
        """A whole lesson under a wrong label vouches for itself, but is a look of its own."""
        means, examples = self._memory.prototypes, self._memory.examples
        for look in np.flatnonzero(means.facts["apart"] & means.live):
            looks, rows = (one.of([means.owners[look]]) for one in (means, examples))
            gaps = [np.square(examples.vectors[rows] - one).sum(1) for one in means.vectors[looks]]
            own = (self._ids[row] for row in rows[looks[np.argmin(gaps, axis=0)] == look])
            if ids := [id_ for id_ in own if id_ not in named]:
                label = self._labels[means.owners[look]]
                cause = f"Some photos of '{label}' look unlike the rest of it."
                advice = "If they show something else, move or forget them."
                notice = Notice("apart", cause, advice)
                yield Advice("apart", label, tuple(ids[:_MOST_EXAMPLES]), notice)

    def _confused(self) -> Iterator[Advice]:
        """By the examples that they take from each other, or else by how close they lie."""
        records, needs = self._records, self._needs
        wrong = records[(records["best"]["owner"] != records["truth"])]
        taken = defaultdict[tuple[int, ...], list[str]](list)
        for row, *both in zip(wrong["row"], wrong["truth"], wrong["best"]["owner"], strict=True):
            taken[tuple(sorted(map(int, both)))].append(self._ids[row])
        shares = {
            pair: len(ids) / sum(len(self._shown[at]) for at in pair) for pair, ids in taken.items()
        }
        often = [pair for pair in taken if len(taken[pair]) >= _LEAST_MIX_UPS]
        pairs = sorted(
            (p for p in often if shares[p] >= _LEAST_MIXED_SHARE), key=lambda p: -shares[p]
        )
        close = (at for at in np.argsort(needs.gaps).tolist() if needs.gaps[at] < _CLOSE)
        pairs += (tuple(sorted((at, int(needs.nearest[at])))) for at in close)
        for pair in dict.fromkeys(pairs):
            label, other = (self._labels[at] for at in sorted(pair, key=lambda at: needs.sizes[at]))
            cause = f"'{label}' and '{other}' are taken for each other."
            advice = "Add photos that show how they differ, or merge them if they are the same."
            ids = tuple(taken[pair][:_MOST_EXAMPLES])
            yield Advice("confused", label, ids, Notice("confused", cause, advice), other)

    def _wanting(self, photos: int) -> Iterator[Advice]:
        in_use = [at for at, label in enumerate(self._labels) if label not in self._retired]
        for at, more in self._needs.share_out(photos, in_use).items():
            label, count, size = self._labels[at], self._needs.counts[at], self._needs.sizes[at]
            kind: Kind = "few-photos"
            if round(size) < min(count, ENOUGH) and size <= 0.6 * count:
                kind = "similar-photos"
                cause = f"The {count:,.0f} photos of '{label}' are nearly the same."
            elif count < ENOUGH:
                cause = f"'{label}' has too few different photos. A class needs {ENOUGH}."
            else:
                cause = f"'{label}' varies much for how close other classes are."
            advice = f"Add {more}, from other sides and in other light."
            ids = tuple(self._shown[at][:_MOST_EXAMPLES])
            yield Advice(kind, label, ids, Notice("more-photos", cause, advice), photos=more)

    def _typos(self, renamer: str) -> Iterator[Advice]:
        numbers, counts = self._memory.numbers, self._needs.counts
        for pair in typos_among(self._labels):
            label, other = sorted(pair, key=lambda one: (counts[numbers[one]], -len(one)))
            cause = f"'{label}' may be a typo of '{other}'."
            advice = "If it is, rename it."
            notice = Notice("merge-typo", cause, advice, label=label, to=other, program=renamer)
            ids = tuple(self._shown[numbers[label]][:_MOST_EXAMPLES])
            yield Advice("typo", label, ids, notice, other)
