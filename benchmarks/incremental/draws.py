"""Who is taught what, and when. Every method gets the same draws."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from edge_sdk.errors import InputError
from edge_sdk.folders import class_folders

Images = dict[str, list[Path]]
"""Files by label."""


@dataclass(frozen=True)
class Draw:
    """Some classes in a random order, each with images to teach and others to test on."""

    taught: Images
    tests: Images


@dataclass(frozen=True)
class Data:
    classes: Images
    tests: Images | int
    """Test images, or how many of each class to set aside in every draw."""

    @classmethod
    def read(cls, folder: Path, tests: Path | int) -> "Data":
        classes = class_folders(folder)
        data = cls(classes, tests if isinstance(tests, int) else class_folders(tests))
        if isinstance(data.tests, int):
            lacking = [label for label in classes if len(classes[label]) <= data.tests]
        else:
            lacking = [label for label in classes if label not in data.tests]
        if lacking:
            raise InputError(
                f"{len(lacking)} classes, such as {lacking[0]!r}, lack images to teach or to "
                "test on. See --test and --test-images."
            )
        return data

    def draw(self, count: int, rng: random.Random) -> Draw:
        """`count` classes, or all if there are fewer."""
        taught, tests = {}, {}
        for label in rng.sample(list(self.classes), min(count, len(self.classes))):
            paths = rng.sample(self.classes[label], len(self.classes[label]))
            if isinstance(self.tests, int):
                tests[label], taught[label] = paths[: self.tests], paths[self.tests :]
            else:
                tests[label], taught[label] = self.tests[label], paths
        return Draw(taught, tests)


@dataclass(frozen=True)
class Campaign:
    base: Images
    missions: list[list[Images]]
    """For each mission, what each client is taught."""
    tests: Images


def plan_campaign(
    draw: Draw, rng: random.Random, *, clients: int, ways: int, shots: int, missions: int
) -> Campaign:
    """Half of the classes are base classes. Missions end early when fresh images run out."""
    labels = list(draw.taught)
    base = {label: draw.taught[label] for label in labels[: len(labels) // 2]}
    fresh = {label: draw.taught[label] for label in labels if label not in base}

    def lessons() -> Images:
        stocked = [label for label, paths in fresh.items() if len(paths) >= shots]
        given = {}
        for label in rng.sample(stocked, min(ways, len(stocked))):
            given[label], fresh[label] = fresh[label][:shots], fresh[label][shots:]
        return given

    planned = [[lessons() for _ in range(clients)] for _ in range(missions)]
    whole = [mission for mission in planned if len(mission[-1]) == ways]
    if not (whole and base):
        raise InputError(
            f"{len(labels)} classes are too few, or too small, for half of them to give each of "
            f"{clients} clients {ways} classes of {shots} images. Lower --ways or --shots."
        )
    return Campaign(base, whole, draw.tests)


def pooled(parts: Iterable[Mapping[str, Sequence[Path]]]) -> Images:
    whole: Images = {}
    for part in parts:
        for label, paths in part.items():
            whole.setdefault(label, []).extend(paths)
    return whole


def files_of(images: Mapping[str, Sequence[Path]]) -> list[Path]:
    return [path for paths in images.values() for path in paths]
