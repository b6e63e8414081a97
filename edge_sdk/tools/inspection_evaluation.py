"""How well a device tells damaged items from good ones."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edge_sdk.base.progress import Progress, no_progress
from edge_sdk.device import Device
from edge_sdk.device.asking import list_images
from edge_sdk.errors import ImageError, InputError
from edge_sdk.home.teaching import nothing_usable
from edge_sdk.images.loading import skipping
from edge_sdk.results import Inspection, Skipped

_RATES = 0.0, 0.01, 0.02, 0.05, 0.1, 0.2


class Outcome(NamedTuple):
    path: Path
    is_bad: bool
    said: Inspection

    @property
    def score(self) -> float:
        """What gets no verdict does not pass at any threshold."""
        return np.inf if self.said.reason or self.said.score is None else self.said.score

    @property
    def is_mistake(self) -> bool:
        return self.is_bad == (self.said.verdict == "pass")


@dataclass(frozen=True)
class Cut:
    threshold: float
    caught: float | None
    """The share of the damaged items that do not pass."""
    falsely_rejected: float | None


@dataclass(frozen=True)
class InspectionEvaluation:
    outcomes: Sequence[Outcome]
    skipped: Sequence[Skipped] = ()
    cautions: Sequence[str] = field(default_factory=list)

    def scores(self, *, bad: bool) -> list[float]:
        return sorted(one.score for one in self.outcomes if one.is_bad == bad)

    @property
    def auroc(self) -> float | None:
        good, bad = self.scores(bad=False), self.scores(bad=True)
        return auroc(good, bad) if good and bad else None

    @property
    def in_use(self) -> Cut:
        return self.at(self.outcomes[0].said.threshold or 0)

    def at(self, threshold: float) -> Cut:
        scores = np.array(self.scores(bad=True)), np.array(self.scores(bad=False))
        return Cut(threshold, *(float((s > threshold).mean()) if s.size else None for s in scores))

    @property
    def choices(self) -> list[Cut]:
        """Thresholds of three decimals, at which a few round shares of these good items fail."""
        good = [score for score in self.scores(bad=False)[::-1] if score < np.inf]
        ends = {np.ceil(1000 * good[int(rate * len(good))]) / 1000 for rate in _RATES if good}
        return [self.at(float(end)) for end in sorted(ends, reverse=True)]

    def record(self) -> dict[str, Any]:
        return {
            "label": self.outcomes[0].said.label,
            "good": len(self.scores(bad=False)),
            "bad": len(self.scores(bad=True)),
            "auroc": self.auroc,
            **asdict(self.in_use),
            "choices": list(map(asdict, self.choices)),
            "mistakes": [str(one.path) for one in self.outcomes if one.is_mistake],
            "skipped": list(map(asdict, self.skipped)),
        }


def auroc(good: ArrayLike, bad: ArrayLike) -> float:
    """The chance that a bad score is above a good one. A tie counts half."""
    ordered = np.sort(np.ravel(good))
    below, up_to = (np.searchsorted(ordered, np.ravel(bad), side) for side in ("left", "right"))
    return float((below + up_to).mean() / (2 * len(ordered)))


def evaluate_inspection(
    device: Device,
    label: str,
    good: Sequence[Path],
    bad: Sequence[Path],
    *,
    progress: Progress = no_progress,
    **options: Any,
) -> InspectionEvaluation:
    """A picture in both counts as good, so `bad` may be the folder that holds `good`.

    The options are those of `Device.inspect`.
    """
    images: dict[Path, tuple[str, bool]] = {}
    for folders, is_bad in ((good, False), (bad, True)):
        for name in list_images(list(map(str, folders))).images if folders else ():
            images.setdefault(Path(name).resolve(), (name, is_bad))
    outcomes, skipped = list[Outcome](), list[Skipped]()
    device.warm_up(inspect=True, progress=progress)
    for done, (name, is_bad) in enumerate(images.values(), 1):
        try:
            outcomes.append(Outcome(Path(name), is_bad, device.inspect(name, label, **options)))
        except ImageError as error:
            skipped.append(skipping(name, error))
        if outcomes and outcomes[-1].said.reason == "no-reference":
            raise InputError(outcomes[-1].said.warning)
        progress("Evaluating", done, len(images))
    if not outcomes:
        raise nothing_usable("No picture could be evaluated", skipped)
    taught = {
        Path(one.source).resolve() for one in device.examples(label) if one.source and one.good
    }
    cautions: list[str] = [*filter(None, [outcomes[0].said.warning])]
    if both := len(taught & images.keys()):
        cautions.append(
            f"{both:,} of these pictures were taught as good, which makes them no test."
        )
    if unknown := sum(one.said.verdict == "unknown" for one in outcomes):
        cautions.append(f"{unknown:,} pictures are blank or blurred, and count as not passed.")
    return InspectionEvaluation(outcomes, skipped, cautions)
