"""Fits a long picture into a square, whole, with most of the room for what stands out in it.

Squeezed evenly, an object that fills a third of a 16:9 frame gets a fifth of the square, and the
vector describes the scene. So a window around whatever is unlike the rest of the picture is
enlarged, and the margins are narrowed, but never cut. The window is scaled as one piece, since a
bent object is not recognised. benchmarks/wide_frames.py measures the result.

Examples are compared with later pictures through this, so a change here outdates their vectors.
"""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edge_sdk.base.arrays import Floats
from edge_sdk.images import views
from edge_sdk.images.views import Picture, Size

# A margin keeps this share of the room that an even squeeze would give it.
_MARGIN_ROOM = 0.15
# The window's sides are at least this share of the picture's shorter side.
_LEAST_WINDOW = 0.625
# Between these shares of the picture, a window loses its effect: the subject fills the picture.
_LARGE_WINDOW = (0.35, 0.55)
# The window's extent is judged without this share of the interest at either end.
_TAIL = 0.08
_LONGEST = 16
"""In squares: the most of its length that a picture keeps while it is being fitted."""

_CELLS, _LEAST_ROWS, _MOST_COLUMNS = 576, 6, 128
_CELL_SIDE = 4
# Shadows and lamps change the brightness of a scene more than its colours.
_BRIGHTNESS_WEIGHT = 0.4
# A cell stands out by its distance from so many of the likest cells, of those that lie too far
# away to belong to the same object. Lengths and areas are in shorter sides.
_LIKEST, _FAR = 4, 0.6
# In levels of 255. Noise makes nothing stand out.
_NOISE = 4
# The most unusual cells, up to this area, count alike, so that a gaudy fixture does not crowd out
# a dull object. To count fully, a cell needs at least this multiple of the median's distance.
_OBJECT_AREA, _LEAST_LEAD = 0.27, 1.6
_POWER = 10

_Shares = NDArray[np.float64]
_Span = tuple[float, float]
"""Where something begins and ends, as shares of a side."""


def retarget(picture: Picture, side: int, interpolation: str, mode: str) -> Image.Image:
    """The picture in `mode`, as a square of `side` pixels. Red and blue may be swapped."""
    small = views.resize(picture, _working_size(picture.size, side), interpolation, mode=mode)
    aspect, tall = max(picture.size) / min(picture.size), picture.size[1] > picture.size[0]
    along, across = _window(_interest(_transposed(small) if tall else small, aspect), aspect)
    area = (along[1] - along[0]) * (across[1] - across[0])
    narrowing = float(np.interp(area, _LARGE_WINDOW, (_MARGIN_ROOM, 1)))
    method = Image.Resampling[interpolation.upper()]
    for window in (across, along) if tall else (along, across):
        small = _transposed(_fit_columns(small, window, narrowing, side, method))
    return small


def _working_size(size: Size, side: int) -> Size:
    """No more pixels than the smallest window can show."""
    scale = min(1, side / _LEAST_WINDOW / min(size))
    width, height = (min(round(length * scale), _LONGEST * side) for length in size)
    return width, height


def _interest(wide: Image.Image, aspect: float) -> _Shares:
    """For a grid of cells (rows, columns), how much each stands out."""
    rows = max(round(math.sqrt(_CELLS / aspect)), _LEAST_ROWS)
    columns = min(round(rows * aspect), _MOST_COLUMNS)
    squares = np.zeros((rows * columns,) * 2, np.float32)
    # A matrix product would wake BLAS's threads, which then slow the network.
    for look in _looks(wide, rows, columns):
        squares += np.square(look[:, None] - look)
    places = np.tile(np.arange(columns, dtype=np.int16), rows)
    squares[np.abs(places[:, None] - places) < max(_FAR * columns / aspect, 2)] = np.inf
    likest = np.partition(squares, _LIKEST)[:, :_LIKEST]
    oddness = np.sqrt(likest.mean(axis=1, dtype=np.float64)) + _NOISE
    enough = max(np.quantile(oddness, 1 - _OBJECT_AREA / aspect), _LEAST_LEAD * np.median(oddness))
    return np.asarray(np.minimum(oddness, enough) ** _POWER).reshape(rows, columns)


def _looks(wide: Image.Image, rows: int, columns: int) -> Floats:
    """Each cell's mean and deviation in brightness and two hues, of shape (6, cells)."""
    grid = wide.resize((columns * _CELL_SIDE, rows * _CELL_SIDE), Image.Resampling.BOX)
    red, green, blue = np.asarray(grid.convert("RGB"), np.float32).transpose(2, 0, 1)
    planes = _BRIGHTNESS_WEIGHT * (red + green + blue) / 3, red - blue, green - (red + blue) / 2
    cells = np.reshape(planes, (3, rows, _CELL_SIDE, columns, _CELL_SIDE))
    return np.concatenate([cells.mean(axis=(2, 4)), cells.std(axis=(2, 4))]).reshape(6, -1)


def _window(interest: _Shares, aspect: float) -> tuple[_Span, _Span]:
    """Along the width, and along the height.

    It is no taller than a square and no wider than the picture's shape, so that it is never
    distorted more than by an even squeeze.
    """
    (x, width), (y, height) = _extent(interest.sum(axis=0)), _extent(interest.sum(axis=1))
    height = min(max(height, width, _LEAST_WINDOW), 1)
    width = min(max(width, height / aspect), 1)
    left, top = min(max(x - width / 2, 0), 1 - width), min(max(y - height / 2, 0), 1 - height)
    return (left, left + width), (top, top + height)


def _extent(interest: _Shares) -> tuple[float, float]:
    """Its middle and its length along a side, as shares of that."""
    before = np.concatenate([[0], interest.cumsum() / interest.sum()])
    start, end = np.interp((_TAIL, 1 - _TAIL), before, np.linspace(0, 1, len(before)))
    return (start + end) / 2, (end - start) / (1 - 2 * _TAIL)


def _fit_columns(
    picture: Image.Image, window: _Span, narrowing: float, width: int, method: Image.Resampling
) -> Image.Image:
    """Resize to `width`. The margins get `narrowing` times their share, and the window the rest."""
    start, end = window
    left, right = round(start * narrowing * width), width - round((1 - end) * narrowing * width)
    # For each edge in the result, its place in the picture. A margin of no width joins the window.
    edges = {left: start, right: end} | {0: 0.0, width: 1.0}
    fitted = Image.new(picture.mode, (width, picture.height), None)
    for first, last in pairwise(sorted(edges)):
        box = edges[first] * picture.width, 0, edges[last] * picture.width, picture.height
        fitted.paste(picture.resize((last - first, picture.height), method, box), (first, 0))
    return fitted


def _transposed(picture: Image.Image) -> Image.Image:
    return picture.transpose(Image.Transpose.TRANSPOSE)
