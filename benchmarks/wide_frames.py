"""How well an object is recognised anywhere in a 16:9 frame, and what such a frame costs.

Each photo is pasted into a scene, a third of the frame wide. Those of OTHER/ are never taught.
`whole` is what the SDK does, `centre` cuts out the central square, and `squeezed` fits the frame
into the square evenly. Both folders hold a subfolder for each class, or train/ and test/.

python -m benchmarks.wide_frames ENCODER.onnx PHOTOS/ OTHER/
"""

import io
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np
from PIL import Image, ImageOps
from skimage import data

from benchmarks.local_fleet import device_with
from benchmarks.photo_sets import Lessons, PhotoSet
from edge_sdk import Device
from edge_sdk.cli.console import say, say_table
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.images import load_image

WIDTH, HEIGHT = FRAME = (640, 360)
OBJECT = WIDTH // 3
CLASSES, SHOTS, QUESTIONS, STRANGERS = 10, 5, 5, 20
LEFTS = {"centre": [OBJECT], "edge": [0, WIDTH - OBJECT]}
SCENES: dict[str, Callable[[], np.ndarray]] = {
    "wall": lambda: np.linspace((190, 185, 170), (140, 135, 125), 64)[None].repeat(36, axis=0),
    "gravel": data.gravel,
    "launch pad": data.rocket,
    "workshop": lambda: data.stereo_motorcycle()[0],
}

Way = Callable[[Image.Image], Image.Image]
Rates = dict[str, list[bool]]


def ways(encoder: Encoder) -> dict[str, Way]:
    steps = encoder.info.preprocessing
    margin, left = (steps.resize - steps.size) // 2, (WIDTH - HEIGHT) // 2
    return {
        "whole": lambda frame: frame,
        "centre": lambda frame: frame.crop((left, 0, left + HEIGHT, HEIGHT)),
        "squeezed": lambda frame: ImageOps.expand(frame.resize((steps.size,) * 2), margin),
    }


class Stage:
    """A fixed camera, with its noise and with light that wanders."""

    def __init__(self, scene: str, way: Way) -> None:
        picture = Image.fromarray(SCENES[scene]().astype(np.uint8)).convert("RGB")
        self._scene, self._way = ImageOps.fit(picture, FRAME), way
        self._chance = np.random.default_rng(0)

    def frame(self, photo: Path | None = None, place: str = "edge") -> Image.Image:
        frame, chance = self._scene.copy(), self._chance
        if photo:
            corner = int(chance.choice(LEFTS[place])), int(chance.integers(HEIGHT - OBJECT))
            frame.paste(ImageOps.fit(load_image(photo), (OBJECT, OBJECT)), corner)
        pixels = np.asarray(frame) * chance.uniform(0.9, 1.1) + chance.normal(
            0, 2, (*FRAME[::-1], 3)
        )
        return self._way(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)))


@contextmanager
def new_device(encoder: Encoder) -> Iterator[Device]:
    with tempfile.TemporaryDirectory() as home, device_with(Path(home), encoder) as device:
        yield device


def trials(
    encoder: Encoder, stage: Stage, photos: PhotoSet, lessons: Lessons, strangers: list[Path]
) -> Iterator[tuple[str, Rates]]:
    """For each way of teaching, whether each answer was right, at the default threshold."""
    asked = _ask(photos, lessons)
    questions = {
        **{place: [(label, stage.frame(path, place)) for label, path in asked] for place in LEFTS},
        "empty scene unknown": [(None, stage.frame()) for _ in range(5)],
        "other things unknown": [(None, stage.frame(path)) for path in strangers],
    }
    vectors = [
        (kind, label, encoder.embed(frame))
        for kind, frames in questions.items()
        for label, frame in frames
    ]
    for taught in (*LEFTS, "photos"):
        with new_device(encoder) as device:
            for label, paths in lessons.items():
                frames = [stage.frame(path, taught) for path in paths] if taught in LEFTS else None
                device.learn(label, frames or paths)
            rates: Rates = defaultdict(list)
            for kind, truth, vector in vectors:
                rates[kind].append(device.classify(vector).label == truth)
        yield taught, rates


def report_scenes(encoder: Encoder, photos: PhotoSet, strangers: list[Path], name: str) -> None:
    rows, pooled = [], defaultdict[str, Rates](lambda: defaultdict(list))
    for seed, scene in enumerate(SCENES):
        stage, lessons = Stage(scene, ways(encoder)[name]), _draw(photos, seed, CLASSES)
        for taught, rates in trials(encoder, stage, photos, lessons, strangers):
            rows.append((scene, taught, *_figures(rates)))
            for kind, answers in rates.items():
                pooled[taught][kind] += answers
    rows += [("all", taught, *_figures(rates)) for taught, rates in pooled.items()]
    say(f"{name}, % right:")
    say_table(("scene", "taught", *rates, "edge / centre"), rows)


def report_without_scene(encoder: Encoder, photos: PhotoSet, strangers: list[Path]) -> None:
    right, refused, vectors = [], [], list(map(encoder.embed, strangers))
    for seed in range(len(SCENES)):
        lessons = _draw(photos, seed, CLASSES)
        with new_device(encoder) as device:
            for label, paths in lessons.items():
                device.learn(label, paths)
            right += [device.predict(path).label == label for label, path in _ask(photos, lessons)]
            refused += [device.classify(vector).label is None for vector in vectors]
    say(f"Without a scene: {np.mean(right):.0%} right, {np.mean(refused):.0%} of others unknown.")


def report_filled(encoder: Encoder, photos: PhotoSet, name: str) -> None:
    """Photos that are cut to 16:9, so that the subject fills the frame and has no scene."""

    def cut(path: Path) -> Image.Image:
        return ways(encoder)[name](ImageOps.fit(load_image(path), FRAME))

    lessons = _draw(photos, 0, 3 * CLASSES)
    with new_device(encoder) as device:
        for label, paths in lessons.items():
            device.learn(label, map(cut, paths))
        asked = _ask(photos, lessons, 300 // len(lessons))
        right = [device.predict(cut(path), threshold=0).label == label for label, path in asked]
    say(f"{name}, {photos.name} cut to 16:9: {np.mean(right):.1%} of {len(right)} right.")


def _draw(photos: PhotoSet, seed: int, classes: int) -> Lessons:
    return photos.draw(seed, [SHOTS], min(classes, len(photos.train)))


def _ask(photos: PhotoSet, lessons: Lessons, each: int = QUESTIONS) -> list[tuple[str, Path]]:
    return [(label, path) for label in lessons for path in photos.test[label][:each]]


def _figures(rates: Rates) -> list[str]:
    ratio = sum(rates["edge"]) / max(sum(rates["centre"]), 1)
    return [*(f"{100 * np.mean(answers):.0f}" for answers in rates.values()), f"{ratio:.2f}"]


def report_costs(encoder: Encoder, photo: Path) -> None:
    """Whole predictions, taken in turn, as medians of processor time."""
    picture, rows = load_image(photo), []
    with new_device(encoder) as device:
        device.learn("photo", photo)
        for size in (FRAME, (1920, 1080), (8192, 512)):
            pair = [picture.resize(size), picture.resize((size[1],) * 2)]
            ratios = []
            for images in (list(map(np.asarray, pair)), list(map(_jpeg, pair))):
                long_s, square_s = np.array(
                    [[_cpu_s(device, image) for image in images] for _ in range(15)]
                ).T
                ratios.append(f"{np.median(long_s / square_s):.2f}")
            rows.append(("{} x {}".format(*size), *ratios))
    say("A prediction, as a multiple of one for a square of the same height:")
    say_table(("frame", "array", "JPEG"), rows)


def _jpeg(picture: Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def _cpu_s(device: Device, image: np.ndarray | bytes) -> float:
    start = time.process_time()
    device.predict(image)
    return time.process_time() - start


@click.command(help=__doc__)
@click.argument("encoder_path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("folders", nargs=2, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--way", "names", multiple=True, type=click.Choice(["whole", "centre", "squeezed"]))
def main(encoder_path: Path, folders: tuple[Path, Path], names: tuple[str, ...]) -> None:
    encoder = Encoder.open(encoder_path, provider="cpu", threads=1)
    photos, other = map(PhotoSet.read, folders)
    others, _ = other.queries()
    strangers = random.Random(0).sample(others, min(len(others), STRANGERS))
    report_costs(encoder, photos.queries()[0][0])
    for name in names or ways(encoder):
        report_scenes(encoder, photos, strangers, name)
        for each in (photos, other):
            report_filled(encoder, each, name)
    report_without_scene(encoder, photos, strangers)


if __name__ == "__main__":
    main()
