"""A picture as it would be if its item lay otherwise."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

# A square that is turned by 45 degrees reaches this far beyond its sides.
_REACH = 0.22


def _slanted(picture: Image.Image, degrees: int) -> Image.Image:
    """The corners are filled with mirror images, since a blank would be learned as good."""
    margin = round(_REACH * (side := min(picture.size)))
    square = np.asarray(picture.resize((side, side), Image.Resampling.BICUBIC))
    padded = Image.fromarray(np.pad(square, [(margin, margin)] * 2 + [(0, 0)], "symmetric"))
    turned = padded.rotate(degrees, Image.Resampling.BICUBIC)
    return turned.crop((margin, margin, margin + side, margin + side))


TURNS: list[Callable[[Image.Image], Image.Image]] = [
    partial(Image.Image.transpose, method=Image.Transpose.ROTATE_90),
    partial(Image.Image.transpose, method=Image.Transpose.ROTATE_180),
    partial(Image.Image.transpose, method=Image.Transpose.ROTATE_270),
    partial(Image.Image.transpose, method=Image.Transpose.FLIP_LEFT_RIGHT),
    partial(Image.Image.transpose, method=Image.Transpose.FLIP_TOP_BOTTOM),
    partial(_slanted, degrees=45),
    partial(_slanted, degrees=135),
]
