"""`edge-sdk predict` and `embed`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edge_sdk.cli.console import JsonFlag, counted, note, progress_bars, say, say_json
from edge_sdk.cli.console.output import require_reader
from edge_sdk.cli.console.programs import command
from edge_sdk.cli.options import LabelsOption, RegionOption, RunningDevice, ThresholdOption
from edge_sdk.errors import ImageError, InputError
from edge_sdk.results import Prediction

if TYPE_CHECKING:
    from edge_sdk.device import Device

_Paths = Annotated[list[str], Argument(metavar="PATH...")]


@command()
def predict(
    paths: _Paths,
    *,
    threshold: ThresholdOption = None,
    labels: LabelsOption = None,
    explain: Annotated[
        bool, Option("--explain", help="Show this device's nearest examples.")
    ] = False,
    region: RegionOption = None,
    device: RunningDevice,
    as_json: JsonFlag = False,
) -> None:
    """Name the class of each image, or say that it is unknown.

    \b
    Examples:
      edge-sdk predict photo.jpg
      edge-sdk predict --json --threshold 0 photos/
    """

    @cache
    def sources() -> dict[str, str | None]:
        return {one.id: one.source for one in device.examples()}

    def answer(path: str) -> None:
        result = device.predict(
            path, labels=labels, threshold=threshold, region=region, explain=explain
        )
        if as_json:
            record = {"path": path, **asdict(result)}
            say_json({key: record[key] for key in record if explain or key != "neighbours"})
        else:
            say(f"{path}: {_describe(result)}")
            for near in result.neighbours:
                source = sources().get(near.id) or ""
                say(f"  {near.id}  {near.label}  distance {near.distance:.2f}  {source}".rstrip())

    _for_each_image(device, paths, "Predicting", answer)


@command()
def embed(
    paths: _Paths, *, region: RegionOption = None, device: RunningDevice, as_json: JsonFlag = False
) -> None:
    """Print each image's vector.

    \b
    Example:
      edge-sdk embed --json photos/ > vectors.jsonl
    """

    def answer(path: str) -> None:
        vector = device.embed(path, region=region).tolist()
        if as_json:
            say_json({"path": path, "vector": vector})
        else:
            say(f"{path}: {' '.join(f'{number:.6g}' for number in vector)}")

    _for_each_image(device, paths, "Embedding", answer)


def _for_each_image(
    device: "Device", paths: Sequence[str], task: str, answer: Callable[[str], None]
) -> None:
    """A broken image is reported, and the others still get their answer. None at all is exit 1."""
    from edge_sdk.images.listing import find_images

    images: list[str] = []
    empty = []
    for path in paths:
        if not os.path.isdir(path):  # noqa: PTH112
            images.append(path)
        elif found := find_images(Path(path)):
            images += map(str, found)
        else:
            empty.append(path)
    if empty:
        nothing = f"There are no images in {', '.join(empty)}."
        if not images:
            raise InputError(nothing)
        note(f"Warning: {nothing}")
    failures = 0
    with progress_bars() as progress:
        device.warm_up(progress=progress)
        for done, image in enumerate(images, 1):
            try:
                answer(image)
            except ImageError as error:
                problem = _meant_for_watch(image) or str(error)
                if len(images) == 1:
                    raise ImageError(problem) from None
                note(f"Skipped {problem}")
                failures += 1
            require_reader()
            progress(task, done, len(images))
    if failures == len(images):
        raise ImageError(f"None of the {counted(failures, 'image')} could be used.")


def _meant_for_watch(path: str) -> str | None:
    """What to say of a video, a camera or an address, which may hold a password."""
    from edge_sdk.camera.sources import is_address, is_source

    if is_address(path):
        return "An address: not a file. Download an image first; a stream is for `edge-sdk watch`."
    if is_source(path):
        return f"{path}: not an image. A video or a camera is for `edge-sdk watch`."
    return None


def _describe(result: Prediction) -> str:
    if not result.candidates:
        return "unknown (no class has been taught yet)"
    if result.label is None:
        return f"unknown (score {result.score:.2f} for {result.candidates[0].label})"
    return f"{result.label} (score {result.score:.2f})"
