"""The processor time of watching a mostly still video, against predicting every frame of it.

    python -m benchmarks.watch encoder.onnx PHOTOS/

PHOTOS holds a subfolder for each class, or train/ and test/ folders of those.
"""

import random
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import Annotated, TypeVar
from unittest.mock import patch

import cv2
import numpy as np
from PIL import ImageOps
from typer import Argument, Option

from benchmarks.photo_sets import PhotoSet
from edge_sdk import Device, from_bgr
from edge_sdk.base.arrays import Pixels
from edge_sdk.camera import Camera
from edge_sdk.cli.console import EXISTING_FILE, EXISTING_FOLDER, command, say, say_table
from edge_sdk.images.loading import load_image

RATE = 30
STILL, MOVING = 72, 18  # Frames for each object: 2.4 s and 0.6 s.
SHOTS = 5
NOISE = 6.0
DRIFT = 0.1

Result = TypeVar("Result")


@command()
def main(
    encoder: Annotated[Path, Argument(click_type=EXISTING_FILE)],
    photos: Annotated[Path, Argument(click_type=EXISTING_FOLDER)],
    objects: Annotated[int, Option()] = 10,
    size: Annotated[tuple[int, int], Option(metavar="W H")] = (640, 480),
) -> None:
    photo_set, chance = PhotoSet.read(photos), random.Random(0)
    labels = chance.sample(sorted(photo_set.train), objects)
    with (
        tempfile.TemporaryDirectory() as folder,
        Device.open(Path(folder, "home"), encoder=encoder, threads=1) as device,
    ):
        for label in labels:
            device.learn(label, chance.sample(photo_set.train[label], SHOTS))
        video = Path(folder, "video.mp4")
        write(video, film([chance.choice(photo_set.test[label]) for label in labels], size), size)

        every, every_s = timed(lambda: predict_frames(device, video, 1))
        thirds, thirds_s = timed(lambda: predict_frames(device, video, 3))
        with (
            patch.object(device, "embed", wraps=device.embed) as embed,
            Camera.open(video) as camera,
        ):
            changes, watch_s = timed(lambda: list(camera.watch(device)))

    rows = [
        ("predicting every frame", len(every), every_s, len(list(groupby(every)))),
        ("predicting ten frames a second", len(thirds), thirds_s, len(list(groupby(thirds)))),
        ("watch", embed.call_count, watch_s, len(changes)),
    ]
    say_table(
        ("", "encoder runs", "processor s", "share", "answers"),
        [(name, runs, f"{s:.1f}", f"{s / every_s:.3f}", said) for name, runs, s, said in rows],
    )
    starts = range(0, len(every), STILL + MOVING)
    predicted = [Counter(every[at : at + STILL]).most_common(1)[0][0] for at in starts]
    # The answer that `watch` dates to the first 0.3 s of each object's stay, or before.
    watched = [
        [change.label for change in changes if change.position_s <= at / RATE + 0.3][-1]
        for at in starts
    ]
    say("")
    say_table(
        ("object", "most frames say", "watch says"),
        [
            [name or "unknown" for name in row]
            for row in zip(labels, predicted, watched, strict=True)
        ],
    )
    agreed = sum(one == other for one, other in zip(predicted, watched, strict=True))
    say("")
    say(f"watch agrees on {agreed} of {objects} objects.")


def film(photos: Sequence[Path], size: tuple[int, int]) -> Iterator[Pixels]:
    """Each photo stands still, and then the next slides in. All is noisy, and the light wanders."""
    chance = np.random.default_rng(0)
    scenes = [np.asarray(ImageOps.fit(load_image(photo), size), np.float32) for photo in photos]
    shifts = [0] * STILL + [size[0] * step // (MOVING + 1) for step in range(1, MOVING + 1)]
    for number, (scene, following) in enumerate(pairwise([*scenes, scenes[0]])):
        for frame, shift in enumerate(shifts, number * len(shifts)):
            view = np.hstack([scene[:, shift:], following[:, :shift]])
            view *= 1 + DRIFT * np.sin(frame / RATE / 3)
            view += NOISE * chance.standard_normal(view.shape, np.float32)
            yield view.clip(0, 255).astype(np.uint8)


def write(path: Path, frames: Iterator[Pixels], size: tuple[int, int]) -> None:
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), RATE, size)
    for frame in frames:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    writer.release()


def predict_frames(device: Device, path: Path, step: int) -> list[str | None]:
    """The loop that one would write instead."""
    video, answers = cv2.VideoCapture(str(path)), []
    while (frame := video.read()[1]) is not None:
        answers.append(device.predict(from_bgr(np.asarray(frame, np.uint8))).label)
        for _ in range(step - 1):
            video.grab()
    return answers


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    """In processor seconds of all threads, the decoder's among them."""
    started = time.process_time()
    return work(), time.process_time() - started


if __name__ == "__main__":
    main()
