"""What a reader makes of one picture's annotations, before the picture is looked at."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edge_sdk.base.labels import clean_label
from edge_sdk.errors import InputError
from edge_sdk.images.views import FineBox
from edge_sdk.results import Skipped


@dataclass
class Annotations:
    picture: Path
    stated: tuple[float, ...] | None = None
    """The width and the height that they say the picture has."""
    in_shares: bool = False
    """Its numbers are shares of the picture's sides, not pixels."""
    boxes: list[tuple[str, FineBox, str]] = field(default_factory=list)
    """Each with its label before it, and where it is written after it."""
    skipped: list[Skipped] = field(default_factory=list)

    def add(self, label: str, points: Sequence[float], where: str) -> None:
        """Take the bounds of x, y, x, y and so on. Raises `InputError`."""
        xs, ys = points[0::2], points[1::2]
        self.boxes.append(
            (clean_label(label, "class"), (min(xs), min(ys), max(xs), max(ys)), where)
        )

    def skip(self, where: str, error: InputError) -> None:
        reason = str(error)
        self.skipped.append(Skipped(where, reason[0].lower() + reason[1:]))


def numbers(values: Iterable[object]) -> list[float]:
    """Finite ones, or `InputError`. Some tools write a decimal comma."""
    found = []
    for value in values:
        try:
            found.append(float(value.replace(",", ".") if isinstance(value, str) else value))  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            found.append(math.nan)
        if not math.isfinite(found[-1]):
            shown = repr(value[:40]) if isinstance(value, str) else "a value"
            raise InputError("A number is missing." if value is None else f"{shown} is no number.")
    return found


def stated_size(width: object, height: object) -> tuple[float, ...] | None:
    try:
        size = tuple(numbers([width, height]))
    except InputError:
        return None
    return size if min(size) > 0 else None
