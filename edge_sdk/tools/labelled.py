"""A folder of labelled images, as the vectors that `evaluate` and `tune` try a device on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.base.progress import Progress
from edge_sdk.device import Device, readiness_of
from edge_sdk.device.arguments import check_vector
from edge_sdk.errors import ImageError, InputError
from edge_sdk.folders import class_folders
from edge_sdk.home.answering.policy import Question
from edge_sdk.images.loading import Region, skipping
from edge_sdk.results import Prediction, Skipped

# An image is an example if their distance is under this share of its vector's length.
_SAME_IMAGE = 0.005


class Labelled(NamedTuple):
    path: Path
    truth: str
    vector: Floats


class Embedded(NamedTuple):
    images: list[Labelled]
    skipped: list[Skipped]


def known_classes(device: Device) -> set[str]:
    if known := {one.label for one in device.classes()}:
        return known
    raise InputError("This device knows no class yet. Teach it with `edge-sdk learn`, or sync.")


def embed_folder(
    device: Device, folder: Path, region: Region | None, progress: Progress
) -> Embedded:
    """Raises `InputError` if no image is usable, or if there is nothing to try them on."""
    paths = [(label, path) for label, some in class_folders(folder).items() for path in some]
    known_classes(device)
    images, skipped = [], []
    for done, (truth, path) in enumerate(paths, 1):
        try:
            images.append(Labelled(path, truth, device.embed(path, region=region)))
        except ImageError as error:
            skipped.append(skipping(str(path), error))
        progress("Evaluating", done, len(paths))
    if not images:
        first = skipped[0]
        raise ImageError(f"No image in {folder} is usable. {first.source}: {first.reason}")
    return Embedded(images, skipped)


def explained(device: Device, image: Labelled) -> Prediction:
    """With its neighbours. It does not count in the running figures."""
    snapshot = readiness_of(device).snapshot()
    vector = check_vector(image.vector, snapshot.encoder.info.dimensions)
    return snapshot.answer(vector, Question(explain=True))


def was_taught(image: Labelled, said: Prediction) -> bool:
    reach = _SAME_IMAGE * float(np.linalg.norm(image.vector))
    return any(one.distance <= reach for one in said.neighbours)
