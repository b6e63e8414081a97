"""How well an object is recognised anywhere in a long frame, and what such a frame costs.

Each photo is pasted into a scene, as wide as a third of a 16:9 frame. Those of OTHER/ are never
taught. `whole` is what the SDK does, `centre` cuts out the central square, `squeezed` fits the
frame into the square evenly, and `two-squares` averages the vectors of its two ends. Both folders
hold a subfolder for each class, or train/ and test/.

python -m benchmarks.wide_frames ENCODER.onnx PHOTOS/ OTHER/
"""

import io
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, cast

import numpy as np
from PIL import Image, ImageOps
from skimage import data
from typer import Argument, Option

from benchmarks.local_fleet import device_with
from benchmarks.photo_sets import Lessons, PhotoSet
from edge_sdk import Device, Prediction
from edge_sdk.base.arrays import Floats
from edge_sdk.cli.console import EXISTING_FILE, Choice, command, say, say_table
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.images.loading import ImageInput, Region, load_image
from edge_sdk.images.views import Size

FRAME = (640, 360)
OBJECT = FRAME[0] // 3
CLASSES, SHOTS, QUESTIONS, STRANGERS = 10, 5, 4, 10
WAYS = ["whole", "centre", "squeezed", "two-squares"]

Figures = dict[str, list[float]]


@dataclass(frozen=True)
class Scene:
    name: str
    draw: Callable[[], np.ndarray]
    size: Size = FRAME
    faint: bool = False
    """The object is grey, as bright as the scene, and has half its own contrast."""


def _wall() -> np.ndarray:
    return np.linspace((190, 185, 170), (140, 135, 125), 64)[None].repeat(36, axis=0)


SCENES = (
    Scene("wall", _wall),
    Scene("gravel", data.gravel),
    Scene("launch pad", data.rocket),
    Scene("workshop", lambda: data.stereo_motorcycle()[0]),
    Scene("bricks, faint", data.brick, faint=True),
    Scene("grass, 9:16", data.grass, (360, 640)),
    Scene("tissue, 4:1", data.immunohistochemistry, (1440, 360)),
)


class Seeing:
    """Stands for an encoder that sees long pictures in one of the `WAYS`."""

    def __init__(self, encoder: Encoder, way: str) -> None:
        self.info, self.load, self.way = encoder.info, encoder.load, way
        self._encoder = encoder

    def embed(self, image: ImageInput, *, region: Region | None = None) -> Floats:
        return self.embed_picture(load_image(image, region=region))

    def embed_picture(self, picture: Image.Image) -> Floats:
        vector = np.sum([self._encoder.embed(view) for view in self._views(picture)], axis=0)
        return cast(Floats, vector / np.linalg.norm(vector))

    def _views(self, picture: Image.Image) -> list[Image.Image]:
        steps, square = self.info.preprocessing, (min(picture.size),) * 2
        if self.way == "whole" or not steps.retargets(picture.size):
            return [picture]
        if self.way == "centre":
            return [ImageOps.fit(picture, square)]
        ends = [ImageOps.fit(picture, square, centering=(end, end)) for end in (0, 1)]
        margin = (steps.resize - steps.size) // 2  # Which the encoder cuts off again.
        return [
            ImageOps.expand(view.resize((steps.size,) * 2), margin)
            for view in ([picture] if self.way == "squeezed" else ends)
        ]


class Stage:
    """A fixed camera, with its noise and with light that wanders."""

    def __init__(self, scene: Scene) -> None:
        picture = Image.fromarray(scene.draw().astype(np.uint8)).convert("RGB")
        self._empty, self._faint = ImageOps.fit(picture, scene.size), scene.faint
        self._chance = np.random.default_rng(0)

    def arrange(self, *photos: Path, place: str = "edge") -> Image.Image:
        """One photo in the centre or at either edge, or one at each edge."""
        frame, chance = self._empty.copy(), self._chance
        along, across = (side - OBJECT for side in sorted(frame.size, reverse=True))
        starts = [along // 2] if place == "centre" else chance.permutation([0, along]).tolist()
        for photo, start in zip(photos, starts, strict=False):
            corner = start, int(chance.integers(across))
            frame.paste(self._object(photo), corner if frame.width > frame.height else corner[::-1])
        return frame

    def film(self, arranged: Image.Image) -> Image.Image:
        pixels = np.asarray(arranged) * self._chance.uniform(0.9, 1.1)
        pixels += self._chance.normal(0, 4, pixels.shape)
        return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))

    def frame(self, *photos: Path, place: str = "edge") -> Image.Image:
        return self.film(self.arrange(*photos, place=place))

    def _object(self, photo: Path) -> Image.Image:
        picture = ImageOps.fit(load_image(photo), (OBJECT, OBJECT))
        if not self._faint:
            return picture
        grey = np.asarray(picture.convert("L"))
        level = np.asarray(self._empty).mean()
        return Image.fromarray(((grey - grey.mean()) / 2 + level).astype(np.uint8))


@contextmanager
def taught_device(
    eye: Seeing, lessons: Mapping[str, Sequence[Path | Image.Image]]
) -> Iterator[Device]:
    with (
        tempfile.TemporaryDirectory() as home,
        device_with(Path(home), cast(Encoder, eye)) as device,
    ):
        for label, images in lessons.items():
            device.learn(label, images)
        yield device


def trials(
    eye: Seeing, stage: Stage, photos: PhotoSet, lessons: Lessons, strangers: list[Path]
) -> Iterator[tuple[str, Figures]]:
    """For each way of teaching, whether each answer was right, at the default threshold."""
    asked = _ask(photos, lessons, QUESTIONS)
    firsts = dict(_ask(photos, lessons, 1))
    pairs = zip(firsts, [*firsts][1:], strict=False)
    questions: dict[str, list[tuple[Sequence[str | None], Image.Image]]] = {
        "centre": [([label], stage.frame(path, place="centre")) for label, path in asked],
        "edge": [([label], stage.frame(path)) for label, path in asked],
        "one of two": [(pair, stage.frame(*map(firsts.__getitem__, pair))) for pair in pairs],
        "empty": [([None], stage.frame()) for _ in range(3)],
        "others": [([None], stage.frame(path)) for path in strangers],
    }
    vectors = [
        (kind, truths, eye.embed(frame))
        for kind, frames in questions.items()
        for truths, frame in frames
    ]
    for taught in ("centre", "edge", "photos"):
        frames = {
            label: [path if taught == "photos" else stage.frame(path, place=taught) for path in own]
            for label, own in lessons.items()
        }
        figures: Figures = defaultdict(list)
        with taught_device(eye, frames) as device:
            for kind, truths, vector in vectors:
                answer = device.classify(vector)
                figures[kind].append(answer.label in truths)
                if kind in ("edge", "others"):
                    figures[f"score, {kind}"].append(answer.score)
        yield taught, figures


def report_scenes(eye: Seeing, photos: PhotoSet, strangers: list[Path]) -> None:
    rows, pooled, cosines = [], defaultdict[str, Figures](lambda: defaultdict(list)), []
    for seed, scene in enumerate(SCENES):
        stage, lessons = Stage(scene), _draw(photos, seed, CLASSES)
        for taught, figures in trials(eye, stage, photos, lessons, strangers):
            rows.append((scene.name, taught, *_cells(figures)))
            for kind, values in figures.items():
                pooled[taught][kind] += values
        for still in (stage.arrange(path) for _, path in _ask(photos, lessons, 1)[:5]):
            cosines.append(eye.embed(stage.film(still)) @ eye.embed(stage.film(still)))
    rows += [("all", taught, *_cells(figures)) for taught, figures in pooled.items()]
    say(f"{eye.way}: % right, where 'empty' and 'others' should be unknown, and mean scores x 100:")
    say_table(("scene", "taught", *figures, "edge / centre"), rows)
    say(f"Two frames of a still scene: cosine {np.mean(cosines):.3f}, least {min(cosines):.3f}.")


def report_without_scene(eye: Seeing, photos: PhotoSet, strangers: list[Path]) -> None:
    own: list[tuple[str, Prediction]] = []
    others: list[Prediction] = []
    vectors = list(map(eye.embed, strangers))
    for seed in range(len(SCENES)):
        lessons = _draw(photos, seed, CLASSES)
        with taught_device(eye, lessons) as device:
            own += [(one, device.predict(path)) for one, path in _ask(photos, lessons, QUESTIONS)]
            others += map(device.classify, vectors)
    say(
        f"Without a scene: {np.mean([answer.label == label for label, answer in own]):.0%} right, "
        f"at a mean score of {np.mean([answer.score for _, answer in own]):.2f}; "
        f"{np.mean([answer.label is None for answer in others]):.0%} of others unknown, "
        f"at {np.mean([answer.score for answer in others]):.2f}."
    )


def report_filled(eye: Seeing, photos: PhotoSet) -> None:
    """Photos that are cut to 16:9, so that the subject fills the frame and has no scene."""

    def cut(path: Path) -> Image.Image:
        return ImageOps.fit(load_image(path), FRAME)

    lessons = _draw(photos, 0, 3 * CLASSES)
    with taught_device(eye, {label: [*map(cut, own)] for label, own in lessons.items()}) as device:
        asked = _ask(photos, lessons, 210 // len(lessons))
        right = [device.predict(cut(path), threshold=0).label == label for label, path in asked]
    say(f"{eye.way}, {photos.name} cut to 16:9: {np.mean(right):.1%} of {len(right)} right.")


def _draw(photos: PhotoSet, seed: int, classes: int) -> Lessons:
    return photos.draw(seed, [SHOTS], min(classes, len(photos.train)))


def _ask(photos: PhotoSet, lessons: Lessons, each: int) -> list[tuple[str, Path]]:
    return [(label, path) for label in lessons for path in photos.test[label][:each]]


def _cells(figures: Figures) -> list[str]:
    ratio = sum(figures["edge"]) / max(sum(figures["centre"]), 1)
    return [*(f"{100 * np.mean(values):.0f}" for values in figures.values()), f"{ratio:.2f}"]


def report_costs(encoder: Encoder, photo: Path) -> None:
    """Whole predictions, taken in turn, as medians of processor time."""
    picture, rows = load_image(photo), []
    with tempfile.TemporaryDirectory() as home, device_with(Path(home), encoder) as device:
        device.learn("photo", photo)
        for size in (FRAME, (1920, 1080), (8192, 512)):
            pair = [picture.resize(size), picture.resize((size[1],) * 2)]
            ratios = []
            for images in (list(map(np.asarray, pair)), list(map(_jpeg, pair))):
                long_s, square_s = np.array(
                    [[_cpu_s(device, image) for image in images] for _ in range(9)]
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


@command(help=__doc__)
def main(
    encoder_path: Annotated[Path, Argument(click_type=EXISTING_FILE)],
    folders: Annotated[tuple[Path, Path], Argument(exists=True, file_okay=False)],
    ways: Annotated[list[str], Option("--way", click_type=Choice(WAYS))] = WAYS,
) -> None:
    encoder = Encoder.open(encoder_path, provider="cpu", threads=1)
    photos, other = map(PhotoSet.read, folders)
    others, _ = other.queries()
    strangers = random.Random(0).sample(others, min(len(others), STRANGERS))
    report_costs(encoder, photos.queries()[0][0])
    for eye in (Seeing(encoder, way) for way in ways):
        report_scenes(eye, photos, strangers)
        for each in (photos, other):
            report_filled(eye, each)
    report_without_scene(Seeing(encoder, "whole"), photos, strangers)


if __name__ == "__main__":
    main()
