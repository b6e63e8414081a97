"""A picture with its boxes, as every reader gives it and `learn_boxes` takes it."""

import math
import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from edge_sdk.base.labels import clean_label
from edge_sdk.errors import InputError, Notice
from edge_sdk.images.loading import ImageInput
from edge_sdk.images.views import Size
from edge_sdk.results import Skipped

MAX_BOXES = 5000
"""In one frame."""

Place = tuple[float, float, float, float]
"""x, y, width and height, in pixels of the upright, full-size picture."""


class Boxed(NamedTuple):
    image: ImageInput
    boxes: Sequence[tuple[str, Place]]


@dataclass
class DataSet:
    frames: list[Boxed] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)


def inside(box: Place, size: Size) -> Place | None:
    """What the picture holds of a box, unless that is under a pixel wide or high."""
    x, y, width, height = box
    left, top = max(x, 0), max(y, 0)
    width, height = min(x + width, size[0]) - left, min(y + height, size[1]) - top
    return (left, top, width, height) if min(width, height) >= 1 else None


def check_boxes(boxes: Any) -> list[tuple[str, Place]]:
    """A caller's, with clean labels and plain numbers, or `InputError`."""
    if isinstance(boxes, str | bytes) or not isinstance(boxes, Iterable):
        raise _wrong(boxes)
    checked = []
    for pair in boxes:
        try:
            label, box = pair
            x, y, width, height = place = tuple(map(float, box))
        except (TypeError, ValueError, OverflowError):
            raise _wrong(pair) from None
        if isinstance(box, str | bytes) or not all(map(math.isfinite, place)):
            raise _wrong(pair)
        checked.append((clean_label(label), (x, y, width, height)))
        if len(checked) > MAX_BOXES:
            raise InputError(f"A frame can have {MAX_BOXES:,} boxes at most.")
    return checked


def _wrong(value: object) -> InputError:
    return InputError(
        'Boxes are a list of pairs such as ("milk", (x, y, width, height)), in pixels, '
        f"not {reprlib.repr(value)}."
    )
