"""Sharp, varied frames out of any number, in bounded memory."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image

from edge_sdk.base.arrays import Floats, Pixels
from edge_sdk.camera.scene import cell_means
from edge_sdk.images.loading import picture_of

_KEPT_SIDE = 512  # A frame is shrunk by a whole factor that leaves it at least this.
_JUDGED_SIDE = 200  # Blur that does not show at this size does not reach the encoder.
_SKETCH_SIDE = 16
_SPARE = 10
_BLURRED = 0.5  # Of the sharpest frame's sharpness.
_SAME_VIEW = 4.0  # Between sketches, as a root mean square in levels of 255.
# In levels of 255: edges, and the contrast of a whole frame, count half when they are this weak.
_FAINT, _BLANK = 16.0, 2.0


class _View(NamedTuple):
    pixels: Pixels
    sharpness: float
    sketch: Floats


def pick(frames: Iterable[Pixels], count: int) -> list[Pixels]:
    """Up to `count` of the RGB frames, in order. A scene that never changes gives one."""
    views: list[_View] = []
    for pixels in frames:
        views = _thin([*views, _view(pixels)], count + _SPARE)
    return [view.pixels for view in _thin(views, count)]


def sharpness(pixels: Pixels) -> float:
    """How abrupt the strongest edges are, whatever their number, in the more blurred direction."""
    grey = cell_means(pixels, min(pixels.shape[:2]) // _JUDGED_SIDE).mean(axis=2)
    if min(grey.shape) <= 4:
        return 0.0
    abruptness = min(
        _strength(np.diff(lines, 2, axis=0)) / (_strength(lines[4:] - lines[:-4]) + _FAINT)
        for lines in (grey, grey.T)
    )
    # Noise is abrupt too, but a frame of nothing else is blank from afar.
    contrast = cell_means(pixels, min(pixels.shape[:2]) // _SKETCH_SIDE).std(axis=(0, 1)).max()
    return abruptness * float(contrast / (contrast + _BLANK))


def _strength(differences: Floats) -> float:
    return float(np.square(np.square(differences)).mean() ** 0.25)


def _view(pixels: Pixels) -> _View:
    picture = picture_of(pixels).reduce(max(min(pixels.shape[:2]) // _KEPT_SIDE, 1))
    sketch = np.asarray(picture.resize((_SKETCH_SIDE,) * 2, Image.Resampling.BOX), np.float32)
    kept = np.asarray(picture)
    return _View(kept, sharpness(kept), sketch.ravel() - sketch.mean())


def _thin(views: list[_View], most: int) -> list[_View]:
    """Drop the blurred. Then, of the two most alike, drop the less sharp, again and again."""
    best = max((view.sharpness for view in views), default=0.0)
    views = [view for view in views if view.sharpness >= _BLURRED * best]
    while len(views) > 1:
        sketches = np.array([view.sketch for view in views])
        products = np.einsum("ad,bd->ab", sketches, sketches) / sketches.shape[1]
        squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
        np.fill_diagonal(squares, np.inf)
        if len(views) <= most and squares.min() > _SAME_VIEW**2:
            break
        pair = divmod(int(squares.argmin()), len(views))
        del views[min(pair, key=lambda at: views[at].sharpness)]
    return views
