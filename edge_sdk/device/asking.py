"""Asks one question of many zones, or of many images, of which a broken one spoils no other."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from edge_sdk.base.progress import Progress
from edge_sdk.device.arguments import check_zones
from edge_sdk.errors import ImageError, InputError, Notice
from edge_sdk.images.listing import find_images
from edge_sdk.images.loading import ImageInput, Region, blaming, load_image

_Answer = TypeVar("_Answer")


class Listing(NamedTuple):
    images: list[str]
    warnings: list[Notice]


def list_images(paths: Sequence[str]) -> Listing:
    """Replace each folder by its images. Raises `InputError` if that leaves none."""
    images: list[str] = []
    empty = []
    for path in paths:
        if not os.path.isdir(path):  # noqa: PTH112 (Path("") is the working folder.)
            images.append(path)
        elif found := find_images(Path(path)):
            images += map(str, found)
        else:
            empty.append(path)
    nothing = Notice("no-images", f"There are no images in {', '.join(empty)}.")
    if empty and not images:
        raise InputError(nothing)
    return Listing(images, [nothing] if empty else [])


def ask_zones(
    image: ImageInput, zones: Mapping[str, Region], ask: Callable[..., _Answer]
) -> dict[str, _Answer]:
    """`ask` takes an image and a `region`. The image is decoded once."""
    regions = check_zones(zones)
    pixels = image if isinstance(image, np.ndarray) else load_image(image)
    with blaming(image):
        return {name: ask(pixels, region=region) for name, region in regions.items()}


def ask_each(
    images: Sequence[str], ask: Callable[[str], _Answer], task: str, progress: Progress
) -> Iterator[tuple[str, _Answer | ImageError]]:
    """Each image with its answer or its error. Raises `ImageError` if none can be used."""
    failures = 0
    for done, image in enumerate(images, 1):
        try:
            outcome: _Answer | ImageError = ask(image)
        except ImageError as error:
            if len(images) == 1:
                raise
            outcome, failures = error, failures + 1
        yield image, outcome
        progress(task, done, len(images))
    if failures == len(images):
        raise ImageError(f"None of the {failures:,} images could be used.")
