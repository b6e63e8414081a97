"""A frame's pixels: decoding them finely enough, and cutting out what is in a box."""

import math

import numpy as np
from PIL import Image

from edge_sdk.encoder.metadata import EncoderInfo
from edge_sdk.encoder.patches import Tiling
from edge_sdk.images.views import Picture, resize
from edge_sdk.recognition.finder import tiles_for
from edge_sdk.store.frames import Share

DECODED_SIDE = 1024
"""For each tile, a large JPEG keeps this many pixels along its shorter side."""
# Of each side, at each end. An encoder cuts about as much off again.
_MARGIN = 0.07
_MOST_CROP_SIDE = 1024
# ImageNet's mean, which most encoders turn into zero.
_PADDING = 124, 116, 104


def crop_of(picture: Picture, box: Share) -> Image.Image:
    (x, y, width, height), (across, down) = box, picture.size
    left, right = _span(x, width, across)
    top, bottom = _span(y, height, down)
    if (scale := _MOST_CROP_SIDE / max(right - left, bottom - top)) < 1:
        size = math.ceil((right - left) * scale), math.ceil((bottom - top) * scale)
        return resize(picture, size, "bicubic", (left, top, right, bottom))
    return picture.crop((left, top, right, bottom))


def squared(crop: Image.Image) -> Image.Image:
    """Padded, so that the object keeps its shape and its neighbours stay out."""
    side = max(crop.size)
    square = Image.new("RGB", (side, side), _PADDING)
    square.paste(crop, ((side - crop.width) // 2, (side - crop.height) // 2))
    return square


def tiles_needed(info: EncoderInfo, picture: Picture, boxes: list[Share]) -> int:
    whole = Tiling(info, picture.size, 1)
    return tiles_for(np.array(boxes), whole.columns, whole.rows)


def _span(start: float, length: float, pixels: int) -> tuple[int, int]:
    first = min(max(round((start - _MARGIN * length) * pixels), 0), pixels - 1)
    return first, min(max(round((start + (1 + _MARGIN) * length) * pixels), first + 1), pixels)
