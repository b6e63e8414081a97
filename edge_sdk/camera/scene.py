"""Whether a frame shows anything that the last one to go through the encoder did not."""

import math
import statistics
from collections import deque

import numpy as np

from edge_sdk.base.arrays import Floats, Pixels

CELLS = 48
"""Along the shorter side. Averaging a cell removes most noise, and leaves a small object."""
_LEAST_CELL_PX = 4
# A cell has changed when one of its colours is off by a step: so many times the flicker, within
# bounds in levels of 255. H.264 at a low bit rate moves the odd cell of a still scene by up to 16.
_FLICKERS = 5
_LEAST_STEP, _MOST_STEP = 16.0, 32.0
# Over a patch of 4 x 4 cells such errors cancel, so a fainter change counts.
_PATCH, _PATCH_SHARE_OF_STEP = 4, 0.375
_FRAMES_OF_FLICKER = 15
# As logarithms: how far the light may move from one frame to the next, and in all.
_SUDDEN_LIGHT, _OTHER_LIGHT = 0.05, 0.3
_DARK = 16.0  # Added to both sides of a ratio, which noise would rule in a black scene.
_BRIGHT = 180.0  # A brighter cell may hold pixels that more light cannot raise.


def cell_means(pixels: Pixels, side: int) -> Floats:
    """Average squares of `side` pixels. Rows go first, since numpy adds whole rows fastest."""
    side = max(min(side, *pixels.shape[:2], 256), 1)  # 256 rows fit the 16-bit sum.
    rows, columns = pixels.shape[0] // side, pixels.shape[1] // side
    bands = pixels[: rows * side, : columns * side].reshape(rows, side, -1).sum(1, np.uint16)
    cells = np.einsum("rcsk->rck", bands.reshape(rows, columns, side, -1).astype(np.float32))
    return np.asarray(cells / np.float32(side * side))


def _patch_means(cells: Floats) -> Floats:
    rows, columns = (max(size // _PATCH, 1) for size in cells.shape[:2])
    down, across = min(_PATCH, cells.shape[0]), min(_PATCH, cells.shape[1])
    patches = cells[: rows * down, : columns * across].reshape(rows, down, columns, across, -1)
    return np.asarray(patches.sum(axis=1).sum(axis=2) / np.float32(_PATCH**2))


class Scene:
    """Compares with the remembered frame, not the previous one, so a slow change adds up."""

    def __init__(self) -> None:
        self._remembered: Floats | None = None
        self._previous: Floats | None = None
        self._light = 0.0
        self._flicker: deque[float] = deque(maxlen=_FRAMES_OF_FLICKER)

    def differs(self, pixels: Pixels) -> bool:
        """Take the next frame, (height, width, channels)."""
        cells = cell_means(pixels, max(min(pixels.shape[:2]) // CELLS, _LEAST_CELL_PX))
        remembered, previous, self._previous = self._remembered, self._previous, cells
        if remembered is None or previous is None or remembered.shape != cells.shape:
            return True
        # Not the median: a codec leaves most cells of a still scene exactly as they were.
        self._flicker.append(float(np.quantile(np.abs(cells - previous), 0.99)))
        step = min(max(_FLICKERS * statistics.median_low(self._flicker), _LEAST_STEP), _MOST_STEP)

        # One gain for all three colours: with one each, a new colour would pass for new light.
        unclipped = remembered <= max(_BRIGHT, remembered.min())
        before, now = float(remembered[unclipped].mean()), float(cells[unclipped].mean())
        light = math.log((now + _DARK) / (before + _DARK))
        jump, self._light = light - self._light, light
        if abs(jump) > _SUDDEN_LIGHT or abs(light) > _OTHER_LIGHT:
            return True
        # Light scales a matt surface, but leaves a lamp or a blown highlight as it was.
        relit = remembered * (now / max(before, 1.0))
        darkest, brightest = np.minimum(remembered, relit), np.maximum(remembered, relit)
        off = cells - cells.clip(darkest, brightest)
        patches = _patch_means(off)
        return bool(np.abs(off).max() > step or np.abs(patches).max() > _PATCH_SHARE_OF_STEP * step)

    def remember(self) -> None:
        """Compare from now on with the frame that `differs` took last."""
        self._remembered, self._light = self._previous, 0.0
