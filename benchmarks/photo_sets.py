"""Labelled photos for benchmarks, and pictures that belong to none of their classes."""

import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

from edge_sdk.folders import class_folders
from edge_sdk.images.loading import load_image

Lessons = dict[str, list[Path]]

_FRAME = (240, 320, 3)


@dataclass(frozen=True)
class PhotoSet:
    name: str
    train: Lessons
    test: Lessons

    @classmethod
    def read(cls, folder: Path) -> "PhotoSet":
        """From train/ and test/; without them, the last quarter of each class is the test."""
        if (folder / "train").is_dir():
            return cls(folder.name, class_folders(folder / "train"), class_folders(folder / "test"))
        train, test = {}, {}
        for label, paths in class_folders(folder).items():
            cut = len(paths) * 3 // 4
            train[label], test[label] = paths[:cut], paths[cut:]
        return cls(folder.name, train, test)

    @property
    def most_shots(self) -> int:
        return min(map(len, self.train.values()))

    def draw(self, seed: int, shots: Sequence[int], classes: int | None = None) -> Lessons:
        """Random classes in a random order, which take their numbers of shots in turn."""
        chooser = random.Random(seed)
        labels = chooser.sample(sorted(self.train), classes or len(self.train))
        return {
            label: chooser.sample(self.train[label], count)
            for label, count in zip(labels, cycle(shots))
        }

    def queries(self, labels: Collection[str] | None = None) -> tuple[list[Path], list[str]]:
        return flatten(
            {one: self.test[one] for one in self.test if labels is None or one in labels}
        )


def flatten(lessons: Lessons) -> tuple[list[Path], list[str]]:
    """All paths, and the label of each."""
    paths = [path for group in lessons.values() for path in group]
    return paths, [label for label, group in lessons.items() for _ in group]


def write_empty_frames(folder: Path) -> list[Path]:
    """Blank, dark and noise frames, drawn differently from those that encoders carry."""
    paths = []
    for number, pixels in enumerate(_empty_frames()):
        paths.append(folder / f"empty-{number}.png")
        Image.fromarray(np.broadcast_to(pixels, _FRAME).clip(0, 255).astype(np.uint8)).save(
            paths[-1]
        )
    return paths


def _empty_frames() -> Iterator[np.ndarray]:
    generator = np.random.default_rng(0)
    for number in range(20):
        shading = np.linspace(-1, 1, _FRAME[1])[:, None] * generator.uniform(0, 30) * (number % 2)
        grain = generator.normal(0, number % 3, _FRAME)
        yield generator.uniform(40, 255, 3 if number % 4 else 1) + shading + grain
        yield generator.normal(number, number / 3, _FRAME)
        shape = _FRAME if number % 2 else (*_FRAME[:2], 1)
        yield generator.normal(generator.uniform(60, 190), generator.uniform(15, 90), shape)


def write_second_shot(path: Path, output: Path) -> Path:
    """A near-duplicate: 5% smaller at two edges, brighter, and compressed again."""
    picture = load_image(path)
    moved = picture.crop((0, 0, round(picture.width * 0.95), round(picture.height * 0.95)))
    ImageEnhance.Brightness(moved).enhance(1.08).save(output, "JPEG", quality=70)
    return output
