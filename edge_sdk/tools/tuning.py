"""The cuts for one device, from a labelled folder or from its own examples."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from edge_sdk.base.progress import Progress, no_progress
from edge_sdk.device import Device, readiness_of
from edge_sdk.errors import InputError, Notice
from edge_sdk.images.loading import Region
from edge_sdk.recognition.classifier import Classifier
from edge_sdk.recognition.cuts import DEFAULT_CUTS, Cuts
from edge_sdk.recognition.needs import Needs
from edge_sdk.recognition.trials import Trials, leave_out_examples, try_vectors
from edge_sdk.recognition.tuning import Figures, Tuner
from edge_sdk.results import Skipped
from edge_sdk.tools.labelled import Labelled, embed_folder, explained, known_classes, was_taught

DEFAULT_RIGHT = 0.95
# To trust a share of mistakes, the trials must be enough to hold this many.
_FEWEST_MISTAKES = 5
_ALIKE_SHARE = 0.25


@dataclass(frozen=True)
class Tuning:
    cuts: Cuts
    reached: bool
    """If not, no cuts give what was asked for, and these are the present ones."""
    figures: Figures
    present: Cuts
    present_figures: Figures
    trials: int
    warnings: tuple[Notice, ...]
    images: tuple[Labelled, ...] = ()
    """Those of the folder that were tried."""
    skipped: tuple[Skipped, ...] = ()

    def record(self) -> dict[str, object]:
        """As JSON, for every front end."""
        return {
            **self.cuts._asdict(),
            "reached": self.reached,
            **asdict(self.figures),
            "trials": self.trials,
            "warnings": self.warnings,
        }


def tune(
    device: Device,
    folder: Path | None = None,
    *,
    right: float = DEFAULT_RIGHT,
    keep: float | None = None,
    region: Region | None = None,
    progress: Progress = no_progress,
) -> Tuning:
    """Find the cuts at which the share `right` of the answers is right.

    With `keep`, find those that keep that share of the right answers, and refuse most look-alikes.
    """
    known_classes(device)
    images, skipped = embed_folder(device, folder, region, progress) if folder else ([], [])
    snapshot, warnings = readiness_of(device).fresh_snapshot(), list[Notice]()
    if folder:
        images = _unseen(device, images, warnings)
        vectors = np.array([one.vector for one in images])
        trials = try_vectors(snapshot.classifier, vectors, [one.truth for one in images])
        warnings += _about_untaught(trials, images)
    else:
        trials = leave_out_examples(snapshot.classifier)
        warnings += _about_examples(snapshot.classifier, trials)
    tuner, present = Tuner(trials), snapshot.policy.cuts
    if keep is not None:
        cuts = tuner.for_keeping(keep)
    elif folder:
        cuts = tuner.for_right(right)
    else:
        # Examples are more like each other than like what comes later, so they only raise the cut.
        # Calibrated probabilities above this one average at least `right`.
        floor = min(max(round(2 * right - 1, 3), 0), 0.999)
        cuts = tuner.for_right(right, least_probability=floor)
        if not (cuts or is_enough(trials, right)):  # So few mistakes do not refute that.
            cuts = DEFAULT_CUTS.unless(None, floor)
    if cuts and tuner.figures(cuts).answered == 0:
        cuts = None
    warnings += _about_evidence(trials, cuts, right if keep is None else keep)
    chosen = cuts or present
    figures, so_far = tuner.figures(chosen), tuner.figures(present)
    rest = len(trials), tuple(warnings), tuple(images), tuple(skipped)
    return Tuning(chosen, cuts is not None, figures, present, so_far, *rest)


def _unseen(device: Device, images: list[Labelled], warnings: list[Notice]) -> list[Labelled]:
    fresh = [one for one in images if not was_taught(one, explained(device, one))]
    if not fresh:
        raise InputError(
            "This device was taught all of these images, so they are no test. Give other ones, or "
            "no folder."
        )
    if seen := len(images) - len(fresh):
        cause = f"Left out {seen:,} of the images, since this device was taught them."
        warnings.append(Notice("taught-images", cause))
    return fresh


def _about_untaught(trials: Trials, images: list[Labelled]) -> Iterator[Notice]:
    labels = sorted(
        {one.truth for one, known in zip(images, trials.taught, strict=True) if not known}
    )
    if labels:
        some = ", ".join(map(repr, labels[:3])) + f" and {len(labels) - 3:,} more" * (
            len(labels) > 3
        )
        cause = f"This device has no class {some}, so any answer for those images counts as wrong."
        yield Notice("untaught-images", cause)


def _about_examples(classifier: Classifier, trials: Trials) -> Iterator[Notice]:
    needs, owners = Needs.of(classifier), trials.records["truth"]
    if len(owners) and (needs.sizes < needs.counts / 2)[owners].mean() > _ALIKE_SHARE:
        cause = "This device's examples are too alike to trust: many are near copies of each other."
        yield Notice("alike-trials", cause, "Give a folder of other photos.")


def _about_evidence(trials: Trials, cuts: Cuts | None, share: float) -> Iterator[Notice]:
    if not is_enough(trials, share):
        wanted = round(_FEWEST_MISTAKES / max(1 - share, 0.001))
        cause = f"There are too few pictures to trust: {len(trials):,} could be tried."
        yield Notice("few-trials", cause, f"Give a folder of {wanted:,} or more.")
    if cuts is None:
        cause = f"No cuts reach {share:.1%} on these pictures."
        yield Notice("unreached", cause, "`edge-sdk review` says what would help.")


def is_enough(trials: Trials, share: float) -> bool:
    return len(trials) * (1 - share) >= _FEWEST_MISTAKES - 1e-9
