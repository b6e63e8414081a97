"""Which sample is black and which is white, in a picture of more than 8 bits.

Sensors store 10, 12 or 14 bits in 16, and seldom say so. A dark frame of 12 bits is then the very
same file as a bright one of 10, so no rule can tell the depth. Remembering earlier frames would
make an answer depend on them, and blacken a shallow camera's frames after a deep one's. So the
scale is a function of the frame alone, which no few pixels move and which has no step anywhere.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_sdk.arrays import Floats, Pixels
from edge_sdk.views import Box, Size, strip_boxes

Samples = NDArray[Any]
"""Of shape (height, width) or (height, width, channels), and of any real type."""

FULL_SCALES = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)

# Filters overshoot, so floats that are meant to end at 1 often pass it a little.
_FLOAT_OVERSHOOT = 2
# The median of a block passes over hot pixels, and over a stuck row or column.
_BLOCK = 3
_MOST_BLOCKS_A_SIDE = 256
# So many blocks, or this share of them, may still be wrong: a cluster of defects, or a glint.
_STRAY_BLOCKS, _STRAY_SHARE = 4, 0.002
_LEAST_PIXELS = 24 * 24
"""In a smaller picture every pixel counts."""


@dataclass(frozen=True)
class Scale:
    black: float
    span: float
    """How far above `black` white lies."""

    @classmethod
    def of(cls, size: Size, crop: Callable[[Box], Samples]) -> "Scale":
        """For the picture whose parts `crop` gives. A bounded number of them is looked at."""
        darkest, brightest = level_range(size, crop)
        black = min(darkest, 0.0)
        reach = brightest - black
        if crop((0, 0, 1, 1)).dtype.kind != "f":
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


def level_range(size: Size, crop: Callable[[Box], Samples]) -> tuple[float, float]:
    """The darkest and the brightest level that more than a few pixels reach, in any channel."""
    width, height = size
    if width * height < _LEAST_PIXELS:
        levels = _levels(crop((0, 0, width, height)))
        return float(levels.min()), float(levels.max())
    columns = _blocks(width)
    medians = []
    for rows in _blocks(height):
        band = np.atleast_3d(crop((0, int(rows[0]), width, int(rows[-1]) + 1)))
        blocks = _levels(band[:, columns].transpose(1, 3, 0, 2))
        ranked = np.sort(blocks.reshape(*blocks.shape[:2], -1))
        medians.append(ranked[..., (ranked.shape[-1] - 1) // 2])
    levels = np.concatenate(medians)
    strays = max(_STRAY_BLOCKS, int(_STRAY_SHARE * len(levels)))
    darkest, brightest = np.sort(levels.min(axis=1)), np.sort(levels.max(axis=1))
    return float(darkest[strays]), float(brightest[-1 - strays])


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


def _blocks(length: int) -> NDArray[np.intp]:
    """Runs of neighbouring places, one a row, spread evenly along a side."""
    side = min(_BLOCK, length)
    starts = np.linspace(0, length - side, min(length // side, _MOST_BLOCKS_A_SIDE))
    return starts.astype(np.intp)[:, None] + np.arange(side)


def _part(frame: Samples, box: Box) -> Samples:
    left, top, right, bottom = box
    return frame[top:bottom, left:right]


def _levels(samples: Samples) -> Floats:
    levels = samples.astype(np.float32)
    if samples.dtype.kind == "f":
        np.nan_to_num(levels, copy=False, nan=0, posinf=0, neginf=0)
    return levels
