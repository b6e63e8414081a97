"""How well a device finds the objects of a data set with boxes."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge_sdk.base.progress import Progress, no_progress
from edge_sdk.device import Device, readiness_of
from edge_sdk.errors import ImageError
from edge_sdk.home.teaching import nothing_usable
from edge_sdk.images.boxes.boxed import Boxed
from edge_sdk.images.boxes.data_sets import read_data_set
from edge_sdk.images.loading import skipping
from edge_sdk.recognition.boxes import overlaps
from edge_sdk.results import Detection, Found, Skipped

LEAST_OVERLAP = 0.5
_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Outcome:
    frame: Boxed
    found: Found

    @cached_property
    def matches(self) -> list[int | None]:
        """For each object that was found, the true box of its class that it stands for."""
        return self.match(lambda one, label: one.label == label)

    def match(self, fits: Callable[[Detection, str], bool]) -> list[int | None]:
        """As COCO does: the most confident first, each with the free box that it overlaps most."""
        objects, truth = self.found.objects, self.frame.boxes
        boxes = ([one.box for one in objects], [box for _, box in truth])
        shares = overlaps(*(np.array(some, float).reshape(-1, 4) for some in boxes))
        matches: list[int | None] = []
        for one, row in zip(objects, shares, strict=True):
            near = [
                at
                for at in np.flatnonzero(row >= LEAST_OVERLAP).tolist()
                if fits(one, truth[at][0])
            ]
            matches.append(best := int(max(near[::-1], key=row.__getitem__)) if near else None)
            if best is not None:
                shares[:, best] = 0
        return matches

    @property
    def missed(self) -> list[int]:
        return sorted(set(range(len(self.frame.boxes))) - set(self.matches))

    @property
    def mistakes(self) -> int:
        pairs = zip(self.found.objects, self.matches, strict=True)
        return len(self.missed) + sum(one.label is not None and at is None for one, at in pairs)


class Hit(NamedTuple):
    confidence: float
    is_right: bool


@dataclass(frozen=True)
class Figures:
    """Shares run from 0 to 1, and are None where there is nothing to take a share of."""

    objects: int
    found: int
    ap: float | None
    precision: float | None
    recall: float | None
    count_error: float
    """By how many objects a frame's count is off, on average."""

    @classmethod
    def of(cls, hits: Sequence[Hit], truths: Sequence[int], counts: Sequence[int]) -> "Figures":
        """`truths` and `counts` have an entry for each frame."""
        objects, right = sum(truths), sum(hit.is_right for hit in hits)
        return cls(
            objects,
            len(hits),
            average_precision(hits, objects) if objects else None,
            right / len(hits) if hits else None,
            right / objects if objects else None,
            float(np.abs(np.subtract(truths, counts)).mean()),
        )


def average_precision(hits: Iterable[Hit], objects: int) -> float:
    """COCO's: the mean, over 101 recalls, of the best precision at that recall or above."""
    right = np.cumsum([hit.is_right for hit in sorted(hits, key=lambda hit: -hit.confidence)])
    precisions = np.append(right / np.arange(1, len(right) + 1), 0)
    best = np.maximum.accumulate(precisions[::-1])[::-1]
    return float(best[np.searchsorted(right / objects, _RECALLS)].mean())


@dataclass(frozen=True)
class BoxEvaluation:
    outcomes: Sequence[Outcome]
    skipped: Sequence[Skipped] = ()
    cautions: Sequence[str] = ()

    @cached_property
    def by_class(self) -> dict[str, Figures]:
        """The lowest AP first."""
        truths = [Counter(label for label, _ in one.frame.boxes) for one in self.outcomes]
        counts = [Counter(one.found.counts) for one in self.outcomes]
        hits = {label: list[Hit]() for some in (*truths, *counts) for label in some}
        for label, hit in self._named_hits():
            hits[label].append(hit)
        figures = {
            label: Figures.of(some, [n[label] for n in truths], [n[label] for n in counts])
            for label, some in hits.items()
        }
        return dict(sorted(figures.items(), key=lambda item: (item[1].ap or 0, item[0])))

    @cached_property
    def overall(self) -> Figures:
        """Of the named objects. Its AP is the mean over the classes that the data set has."""
        counts = [sum(one.found.counts.values()) for one in self.outcomes]
        pooled = Figures.of([hit for _, hit in self._named_hits()], self._truths(), counts)
        aps = [one.ap for one in self.by_class.values() if one.ap is not None]
        return replace(pooled, ap=sum(aps) / len(aps) if aps else None)

    @cached_property
    def any_class(self) -> Figures:
        """Of the finder alone, whatever the objects were named."""
        hits = [
            Hit(one.confidence, at is not None)
            for outcome in self.outcomes
            for one, at in zip(outcome.found.objects, outcome.match(lambda *_: True), strict=True)
        ]
        return Figures.of(hits, self._truths(), [len(one.found.objects) for one in self.outcomes])

    def record(self) -> dict[str, Any]:
        return {
            "frames": len(self.outcomes),
            **asdict(self.overall),
            "any_class": asdict(self.any_class),
            "classes": [{"label": label, **asdict(one)} for label, one in self.by_class.items()],
            "skipped": list(map(asdict, self.skipped)),
            "cautions": list(self.cautions),
        }

    def _truths(self) -> list[int]:
        return [len(one.frame.boxes) for one in self.outcomes]

    def _named_hits(self) -> list[tuple[str, Hit]]:
        return [
            (one.label, Hit(one.confidence, at is not None))
            for outcome in self.outcomes
            for one, at in zip(outcome.found.objects, outcome.matches, strict=True)
            if one.label is not None
        ]


def evaluate_boxes(
    device: Device, path: Path, *, progress: Progress = no_progress, **options: Any
) -> BoxEvaluation:
    """On the validation split, if there is one. The options are those of `Device.find`."""
    data, outcomes = read_data_set(path, "evaluating"), []
    device.warm_up(find=True, progress=progress)
    for done, frame in enumerate(data.frames, 1):
        try:
            outcomes.append(Outcome(frame, device.find(frame.image, **options)))
        except ImageError as error:
            data.skipped.append(skipping(str(frame.image), error))
        progress("Evaluating", done, len(data.frames))
    if not outcomes:
        raise nothing_usable("No frame could be evaluated", data.skipped)
    return BoxEvaluation(outcomes, data.skipped, [*data.warnings, *_cautions(device, outcomes)])


def _cautions(device: Device, outcomes: Sequence[Outcome]) -> Iterable[str]:
    taught = {Path(one.source).resolve() for one in device.frames() if one.source}
    if seen := sum(Path(str(one.frame.image)).resolve() in taught for one in outcomes):
        yield f"This device was taught {seen:,} of these frames, which flatters its figures."
    labels = {label for one in outcomes for label, _ in one.frame.boxes}
    if untaught := sorted(filterfalse(readiness_of(device).snapshot().recall.memory.knows, labels)):
        more = f" and {len(untaught) - 3:,} more" if len(untaught) > 3 else ""
        yield f"This device has no class {', '.join(map(repr, untaught[:3]))}{more}: AP 0."
