"""The default cuts and the tuned ones, on photos that `tune` did not see."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.abstaining.baselines import Scores, baseline_scores, cut_for_right
from benchmarks.accuracy import best_labels, devices, teach, told
from benchmarks.photo_sets import Lessons, PhotoSet, flatten
from benchmarks.vectors import CachedEncoder
from edge_sdk import Device
from edge_sdk.cli.console import say_table
from edge_sdk.tools.tuning import tune

RIGHT, KEEP = 0.95, 0.9
_Flags = NDArray[np.bool_]


class Table:
    """Averages shares over draws. A method gets the setting with the best last figure."""

    def __init__(self) -> None:
        self._shares = defaultdict[str, dict[object, list[list[float]]]](dict)

    def add(self, method: str, setting: object, *flags: _Flags) -> None:
        shares = [float(one.mean()) if len(one) else np.nan for one in flags]
        self._shares[method].setdefault(setting, []).append(shares)

    def say(self, *header: str) -> None:
        rows = []
        for method, settings in self._shares.items():
            best = max(settings.values(), key=lambda draws: np.mean(draws, axis=0)[-1])
            columns = [100 * one[~np.isnan(one)] for one in np.transpose(best)]
            rows.append([method, *map(_spread, columns)])
        say_table(header, rows)


@dataclass
class Exam:
    """A device's answers to all test photos, of which `tune` gets half of the taught classes'."""

    device: Device
    encoder: CachedEncoder
    lessons: Lessons
    test: Lessons
    seed: int

    def __post_init__(self) -> None:
        self.paths, self.truth = flatten(self.test)
        self.vectors = self.encoder.vectors(self.paths)
        self.predictions = list(map(self.device.classify, self.vectors))
        self.right = np.array(best_labels(self.predictions)) == self.truth
        self.taught = np.isin(self.truth, list(self.lessons))
        half = np.random.default_rng(self.seed).permutation(len(self.paths)) % 2 == 0
        self.seen, self.unseen = self.taught & half, self.taught & ~half

    def write_folder(self, folder: Path) -> Path:
        for at in np.flatnonzero(self.seen):
            (folder / self.truth[at]).mkdir(parents=True, exist_ok=True)
            (folder / self.truth[at] / self.paths[at].name).symlink_to(self.paths[at].resolve())
        return folder

    def answered(self, cuts: Sequence[float | None] = (None, None)) -> _Flags:
        ask = self.device.classify
        said = (ask(one, threshold=cuts[0], min_probability=cuts[1]) for one in self.vectors)
        return np.array([one.label is not None for one in said])

    def baselines(self) -> list[tuple[str, object, Scores]]:
        paths, labels = flatten(self.lessons)
        taught = self.encoder.vectors(paths)
        return list(baseline_scores(taught, labels, self.vectors, self.predictions))


def enough_right(encoder: CachedEncoder, photos: PhotoSet, draws: int) -> None:
    table = Table()
    for seed in range(draws):
        with devices(encoder, 1) as (scratch, (device,)):
            teach(device, lessons := photos.draw(seed, [5]))
            exam = Exam(device, encoder, lessons, photos.test, seed)
            folder = exam.write_folder(scratch / "folder")
            answers: list[tuple[str, object, _Flags]] = [
                ("no cuts", None, exam.answered((0, 0))),
                ("the default cuts", None, exam.answered()),
                (
                    "tune, with a folder",
                    None,
                    exam.answered(tune(device, folder, right=RIGHT).cuts),
                ),
                ("tune, without", None, exam.answered(tune(device, right=RIGHT).cuts)),
            ]
            for method, setting, scores in exam.baselines():
                cut = cut_for_right(scores[exam.seen], exam.right[exam.seen], RIGHT)
                answers.append((method, setting, scores >= cut))
        for method, setting, given in answers:
            table.add(method, setting, exam.right[exam.unseen & given], given[exam.unseen])
    table.say(f"for {RIGHT:.0%} right", "right", "answered")


def look_alikes(encoder: CachedEncoder, photos: PhotoSet, draws: int, classes: int | None) -> None:
    """A third of the classes is untaught. The device knows the others only from a pack."""
    table = Table()
    for seed in range(draws):
        drawn = photos.draw(seed, [5], classes)
        lessons = dict(list(drawn.items())[: round(len(drawn) * 2 / 3)])
        with told(encoder, lessons) as device, devices(encoder, 0) as (scratch, _):
            exam = Exam(device, encoder, lessons, {one: photos.test[one] for one in drawn}, seed)
            tuned = tune(device, exam.write_folder(scratch), keep=KEEP)
            given = exam.answered()
            table.add("the default cuts", None, given[exam.right], ~given[~exam.taught])
            answers: list[tuple[str, object, _Flags]] = [("tune", None, exam.answered(tuned.cuts))]
            for method, setting, scores in exam.baselines():
                cut = np.quantile(scores[exam.seen & exam.right], 1 - KEEP, method="weibull")
                answers.append((method, setting, scores >= cut))
        for method, setting, given in answers:
            table.add(method, setting, given[exam.unseen & exam.right], ~given[~exam.taught])
    table.say(f"{len(lessons)} of {len(drawn)} taught, to keep {KEEP:.0%}", "kept", "refused")


def _spread(percents: Scores) -> str:
    return (
        f"{percents.mean():.1f} ({percents.min():.0f}-{percents.max():.0f})"
        if len(percents)
        else "-"
    )
