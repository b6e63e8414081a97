"""Sites with classes and cameras of their own train ResNet-18, to be judged on other classes."""

import io
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import ClassVar

import numpy as np
from PIL import Image, ImageFilter

from benchmarks.federated.simulation import Simulation, outputs_of
from benchmarks.federated.trials import Curves, Trial
from edge_sdk.base.arrays import Floats
from edge_sdk.encoder import Encoder, Preprocessing
from edge_sdk.encoder.default.making import fetch_default
from edge_sdk.images.loading import load_image
from edge_sdk.protocol import Recipe, Task
from exporter.building.network import Network, Pooled
from exporter.federation.tasks import prepare_learner
from exporter.training.data import ImageSet, load_images

SHOTS = 5
_DRAWS = 50
_PHOTOS, _CHECKPOINT = "grocery.zip", "resnet18.safetensors"


@dataclass(frozen=True)
class Camera:
    gains: tuple[float, float, float]
    """Of red, green and blue."""
    blur: float
    """The deviation, as a share of the picture's side."""
    roll_degrees: float
    slant: float
    """How much narrower the picture's top edge sees than its bottom edge."""

    def shoot(self, photo: bytes) -> bytes:
        picture = load_image(photo)
        side = min(picture.size)
        top, turn = 1 - self.slant, np.exp(1j * np.radians(self.roll_degrees))
        corners = np.array([-top - 1j, -1 + 1j, 1 + 1j, top - 1j]) * turn
        reach = np.abs([corners.real, corners.imag]).max()  # So that no corner is empty.
        corners = (corners * side / reach + complex(*picture.size)) / 2
        quad = [float(value) for corner in corners for value in (corner.real, corner.imag)]
        picture = picture.transform(
            (side, side), Image.Transform.QUAD, quad, Image.Resampling.BILINEAR
        ).filter(ImageFilter.GaussianBlur(self.blur * side))
        levels = np.outer(self.gains, np.arange(256)).clip(0, 255).round().astype(int)
        picture.point(levels.ravel().tolist()).save(file := io.BytesIO(), "JPEG", quality=90)
        return file.getvalue()


CAMERAS = (
    Camera((1.0, 1.0, 1.0), blur=0, roll_degrees=0, slant=0),
    Camera((1.2, 1.0, 0.7), blur=0.004, roll_degrees=20, slant=0),
    Camera((0.75, 0.95, 1.2), blur=0.01, roll_degrees=0, slant=0.35),
    Camera((0.6, 0.75, 0.6), blur=0.006, roll_degrees=-90, slant=0.2),
)


@dataclass(frozen=True, kw_only=True)
class Sites:
    measures: ClassVar[tuple[str, ...]] = ("same_camera", "other_camera")

    files: tuple[str, ...] = (_PHOTOS, _CHECKPOINT)
    recipe: Recipe
    rates: tuple[float, ...] = (0.001, 0.003, 0.01)
    rounds: int

    def untrained(self, folder: Path, device: str) -> dict[str, float]:
        network, (_, unseen) = _start(folder, self.recipe), split_classes(folder, tuning=False)
        return _score(network.module.to(device), folder, unseen, network.preprocessing)

    def run(self, folder: Path, trial: Trial, *, rounds: int, device: str) -> Curves:
        """Only the result is scored, since that takes half as long as a round."""
        recipe = trial.recipe(self.recipe)
        network = _start(folder, recipe)
        taught, unseen = split_classes(folder, tuning=trial.seed is None)
        dealt = tuple(np.random.default_rng(recipe.seed).permutation(taught).tolist())
        sites = [
            _seen_by(camera, folder, dealt[number :: len(CAMERAS)], network.preprocessing)
            for number, camera in enumerate(CAMERAS)
        ]
        simulation = Simulation(network, recipe, sites, device, own_classifiers=True)
        trial.set_start(simulation)
        for _ in range(rounds):
            simulation.step()
        module = simulation.global_model().pooled
        scores = _score(module, folder, unseen, network.preprocessing)
        return {measure: [percent] for measure, percent in scores.items()}


_RECIPE = Recipe(architecture="resnet18", epochs=2, batch_size=32, augment="photo")
SITES = {
    "sites": Sites(recipe=replace(_RECIPE, size=64, epochs=1), rounds=4),
    "sites-224": Sites(recipe=_RECIPE, rounds=10),
}


def default_encoder_scores(folder: Path) -> dict[str, float]:
    _, unseen = split_classes(folder, tuning=False)
    with tempfile.TemporaryDirectory() as scratch:
        fetch_default(path := Path(scratch, "default.onnx"))
        encoder = Encoder.open(path, provider="cpu", threads=1)
        return few_shot_scores(
            np.array(
                [
                    [
                        [*map(encoder.embed, photos)]
                        for photos in _shot(one, folder, unseen).values()
                    ]
                    for one in CAMERAS
                ]
            )
        )


def split_classes(folder: Path, *, tuning: bool) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those to train on, and a third to test on. Tuning splits the former once more."""
    labels = tuple(np.random.default_rng(0).permutation(sorted(_photos(folder))).tolist())
    if tuning:
        labels = labels[len(labels) // 3 :]
    return labels[len(labels) // 3 :], labels[: len(labels) // 3]


def few_shot_scores(vectors: Floats) -> dict[str, float]:
    """From (cameras, classes, photos, dimensions), by the nearest mean of unit vectors.

    One camera teaches all classes, and each camera is asked about the other photos.
    """
    vectors = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    cameras, classes, photos, dimensions = vectors.shape
    chance, right = np.random.default_rng(0), np.zeros((cameras, cameras))
    for _ in range(_DRAWS):
        shots, queries = np.split(chance.permutation(photos), [SHOTS])
        asked = vectors[:, :, queries].reshape(-1, dimensions)
        for teacher, means in enumerate(vectors[:, :, shots].mean(axis=2)):
            answers = (asked @ means.T - (means**2).sum(axis=1) / 2).argmax(axis=1)
            hits = answers.reshape(cameras, classes, -1) == np.arange(classes)[:, None]
            right[teacher] += 100 * hits.mean(axis=(1, 2)) / _DRAWS
    same = np.eye(cameras, dtype=bool)
    percents = (round(float(right[which].mean()), 3) for which in (same, ~same))
    return dict(zip(Sites.measures, percents, strict=True))


def _start(folder: Path, recipe: Recipe) -> Network:
    task = Task(b"", 1, recipe, ("a", "b"), None)
    return prepare_learner(task, folder / _CHECKPOINT, given=())[0]


def _score(
    module: Pooled, folder: Path, labels: tuple[str, ...], preprocessing: Preprocessing
) -> dict[str, float]:
    vectors = []
    for camera in CAMERAS:
        images = _seen_by(camera, folder, labels, preprocessing)
        rows = np.array(list(images.rows.values()))
        vectors.append(outputs_of(module, images, rows.ravel()).numpy().reshape(*rows.shape, -1))
    return few_shot_scores(np.array(vectors))


@cache
def _seen_by(
    camera: Camera, folder: Path, labels: tuple[str, ...], preprocessing: Preprocessing
) -> ImageSet:
    return load_images(_shot(camera, folder, labels), preprocessing)


def _shot(camera: Camera, folder: Path, labels: Sequence[str]) -> dict[str, list[bytes]]:
    return {label: [*map(camera.shoot, _photos(folder)[label])] for label in labels}


@cache
def _photos(folder: Path) -> Mapping[str, list[bytes]]:
    """A class's training and test photos together. All classes must have as many."""
    photos: dict[str, list[bytes]] = {}
    with zipfile.ZipFile(folder / _PHOTOS) as archive:
        for name in sorted(name for name in archive.namelist() if name.endswith(".jpg")):
            photos.setdefault(PurePosixPath(name).parent.name, []).append(archive.read(name))
    return photos
