"""Which sample is black and which is white, in a picture of more than 8 bits.

Sensors store 10, 12 or 14 bits in 16, and seldom say so. A dark frame of 12 bits is then the very
same file as a bright one of 10, so no rule can tell the depth. Remembering earlier frames would
make an answer depend on them, and blacken a shallow camera's frames after a deep one's. So the
scale is a function of the frame alone, which no few pixels move and which has no step anywhere.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_sdk.base.arrays import Floats, Pixels
from edge_sdk.images.views import Box, Size, strip_boxes

Samples = NDArray[Any]
"""Of shape (height, width) or (height, width, channels), and of any real type."""

FULL_SCALES = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)

# Filters overshoot, so floats that are meant to end at 1 often pass it a little.
_FLOAT_OVERSHOOT = 2
# A patch of up to so many pixels, times the picture's side, may be a cluster of defects or a glint.
# From there its weight grows smoothly, and it counts in full at `_FULL_PATCH` times that area.
_STRAY_AREA, _FULL_PATCH = 1 / 6, 6
# Small, since all of the first strip is ranked, and of the others only what is brighter.
_STRIP_PIXELS = 1 << 16
_LEAST_PIXELS = 24 * 24
"""In a smaller picture every pixel counts."""


@dataclass(frozen=True)
class Scale:
    black: float
    span: float
    """How far above `black` white lies."""

    @classmethod
    def of(cls, size: Size, crop: Callable[[Box], Samples]) -> "Scale":
        """For the picture whose parts `crop` gives."""
        kind, black = crop((0, 0, 1, 1)).dtype.kind, 0.0
        if kind != "u":
            black = min(-brightest_level(size, lambda box: -_levels(crop(box))), 0.0)
        reach = brightest_level(size, crop) - black
        if kind != "f":
            return cls(black, _span_for(reach, FULL_SCALES))
        unit = _FLOAT_OVERSHOOT + min(-black, _FLOAT_OVERSHOOT)  # They may begin at -1, too.
        if reach <= unit:
            return cls(black, max(reach, 1.0))
        return cls(black, _span_for(reach, (unit, *FULL_SCALES)))

    def to_eight_bits(self, samples: Samples) -> Pixels:
        levels = _levels(samples)
        with np.errstate(over="ignore"):
            levels *= 255 / self.span
        levels += 0.5 - self.black * 255 / self.span
        return levels.clip(0, 255, out=levels).astype(np.uint8)


def to_eight_bits(frame: Samples, box: Box | None = None) -> Pixels:
    """A whole frame, or `box` of it on the scale of the whole."""
    height, width = frame.shape[:2]
    scale = Scale.of((width, height), lambda box: _part(frame, box))
    samples = _part(frame, box) if box else frame
    pixels = np.empty(samples.shape, np.uint8)
    for _, top, _, bottom in strip_boxes((samples.shape[1], samples.shape[0])):
        pixels[top:bottom] = scale.to_eight_bits(samples[top:bottom])
    return pixels


def brightest_level(size: Size, crop: Callable[[Box], Samples]) -> float:
    """The highest level that more than a few pixels reach, in any channel, wherever they lie."""
    width, height = size
    if width * height < _LEAST_PIXELS or min(size) < 3:
        return float(_brightest_channel(crop((0, 0, width, height))).max())
    strays = math.ceil(_STRAY_AREA * math.sqrt(width * height))
    kept, most = np.empty(0, np.float32), _FULL_PATCH * strays
    for _, top, _, bottom in strip_boxes((width, height - 2), _STRIP_PIXELS):
        # The medians pass over hot pixels, and over a stuck row or column.
        levels = _medians(_medians(_brightest_channel(crop((0, top, width, bottom + 2)))).T)
        kept = np.append(kept, levels[levels > kept[0]] if len(kept) == most else levels)
        kept = np.partition(kept, max(len(kept) - most, 0))[-most:]
    band = np.sort(kept)[:-strays].astype(np.float64)
    return float(np.exp(np.log(band).mean())) if band[0] > 0 else float(band.mean())


def _span_for(reach: float, full_scales: tuple[float, ...]) -> float:
    """The smallest full scale that holds `reach`, if that is at least half filled.

    Just past a full scale, the span grows with the square of `reach`, and so the picture dims only
    as fast as the light grows, until it is half as bright and the next full scale takes over.
    """
    passed = [scale for scale in full_scales if scale < reach]
    if not passed:
        return full_scales[0]
    if len(passed) == len(full_scales):
        return reach
    return min(reach * min(reach / passed[-1], 2), full_scales[len(passed)])


def _brightest_channel(samples: Samples) -> Samples:
    planes = np.moveaxis(
        np.atleast_3d(_levels(samples) if samples.dtype.kind == "f" else samples), 2, 0
    )
    return np.asarray(reduce(np.maximum, planes))


def _medians(levels: Samples) -> Samples:
    """Of each three rows that follow one another."""
    above, row, below = levels[:-2], levels[1:-1], levels[2:]
    return np.asarray(np.maximum(np.minimum(above, row), np.minimum(np.maximum(above, row), below)))


def _part(frame: Samples, box: Box) -> Samples:
    left, top, right, bottom = box
    return frame[top:bottom, left:right]


def _levels(samples: Samples) -> Floats:
    levels = samples.astype(np.float32)
    if samples.dtype.kind == "f":
        np.nan_to_num(levels, copy=False, nan=0, posinf=0, neginf=0)
    return levels
