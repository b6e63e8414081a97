"""What a small grey copy tells of a picture: whether it is blank, blurred, or another's double."""

import numpy as np

from edge_sdk.base.arrays import Floats, Pixels
from edge_sdk.images.views import Picture, resize

_SIDE = 224
THUMBNAIL_SHAPE = _SIDE // 2, _SIDE // 2
# In levels of 255.
_DARK, _FLAT, _MOST_APART = 16, 4, 15
_APART_BY_CONTRAST = 0.3
_EDGE_PIXELS, _CHANGED_PIXELS = 500, 36


class Glance:
    def __init__(self, picture: Picture) -> None:
        self._small = resize(picture, (_SIDE, _SIDE), "bilinear", mode="L")

    @property
    def is_blank(self) -> bool:
        grey = np.asarray(self._small)
        return _mean_of_highest(grey, _CHANGED_PIXELS) < _DARK or int(np.ptp(grey)) < _FLAT

    @property
    def sharpness(self) -> float:
        """How strong and how narrow the strongest edges are, along the worse axis. Up to 1.

        Noise is weaker than edges, so it does not make a blurred picture sharp.
        """
        grey = np.asarray(self._small, np.float32)
        light = float(grey.mean()) + _DARK
        by_axis = (_bend(one, 1) / (light * max(_bend(one, 4), 1)) ** 0.5 for one in (grey, grey.T))
        return float(min(*by_axis, 1))

    @property
    def thumbnail(self) -> Pixels:
        return np.asarray(self._small.reduce(2))


def are_doubles(one: Pixels, other: Pixels) -> bool:
    """Whether two thumbnails differ only by noise, light and a shift of under a pixel."""
    first, second = one.astype(np.float32), other.astype(np.float32)
    second *= first.mean() / max(float(second.mean()), 1)
    allowed = min(_APART_BY_CONTRAST * float(first.std()), _MOST_APART)
    return _beyond(first, second) <= allowed and _beyond(second, first) <= allowed


def _beyond(grey: Floats, other: Floats) -> float:
    """How far the most changed pixels lie outside the range of the other's nine nearest."""
    rows = np.stack([other[:-2], other[1:-1], other[2:]])
    near = np.concatenate([rows[..., :-2], rows[..., 1:-1], rows[..., 2:]])
    inner = grey[1:-1, 1:-1]
    return _mean_of_highest(np.abs(inner - inner.clip(near.min(0), near.max(0))), _CHANGED_PIXELS)


def _bend(grey: Floats, reach: int) -> float:
    bends = grey[2 * reach :] + grey[: -2 * reach] - 2 * grey[reach:-reach]
    return _mean_of_highest(np.abs(bends), _EDGE_PIXELS)


def _mean_of_highest(values: Floats | Pixels, count: int) -> float:
    return float(np.partition(values.ravel(), -count)[-count:].mean())
