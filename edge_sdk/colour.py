"""From any of Pillow's modes and bit depths to 8-bit RGB."""

import re
import sys
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from edge_sdk.image_formats import open_header

BACKGROUND = "white"

# Sensors store their 10, 12 or 14 bits in 16-bit files, and the file does not say so.
_FULL_SCALES = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)

_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def to_rgb(picture: Image.Image) -> Image.Image:
    """Scale deep grey to 8 bits, and lay whatever is transparent over the background."""
    if picture.mode.startswith(("I", "F")):
        picture = _from_deep_grey(picture)
    if not picture.has_transparency_data:
        return picture if picture.mode == "RGB" else picture.convert("RGB")
    if picture.mode == "La":  # Pillow converts it to nothing else.
        picture = picture.convert("LA")
    layer = picture if picture.mode == "RGBA" else picture.convert("RGBA")
    flat = Image.new("RGB", picture.size, BACKGROUND)
    flat.paste(layer, mask=layer)
    return flat


def load_pixels(picture: ImageFile.ImageFile, file: BinaryIO) -> Image.Image:
    """Decode the picture that `open_header(file)` gave, minding 16-bit colour.

    Pillow keeps the high byte of each such sample, which leaves 12-bit data all but black.
    Decoding once more in the opposite byte order yields the low bytes.
    """
    deep = bool(picture.tile) and all(map(_other_byte_order, picture.tile))
    picture.load()
    if not deep:
        return picture
    high, ceiling = np.asarray(picture), _FULL_SCALES[-2] >> 8
    if high[..., :3].max() > ceiling:
        return picture
    if high.max() > ceiling:  # Alpha may use all 16 bits when the colours do not.
        high = high[..., :3]
    low = open_header(file)
    low.tile = [tile._replace(args=_other_byte_order(tile)) for tile in low.tile]
    scaled = _to_eight_bits(high.astype(np.uint16) << 8 | np.asarray(low)[..., : high.shape[2]])
    if scaled.mode != picture.mode:
        scaled.putalpha(picture.getchannel("A"))
    scaled.info = picture.info
    return scaled


def _other_byte_order(tile: Any) -> Any:
    """The decoder's arguments with the bytes swapped; None unless they are for 16-bit colour."""
    layout, *rest = tile.args if isinstance(tile.args, tuple) else (tile.args,)
    if not re.fullmatch("RGB[AX]?;16[BLN]", str(layout)):
        return None
    swapped = layout[:-1] + _OTHER_BYTE_ORDER[layout[-1]]
    return (swapped, *rest) if rest else swapped


def _from_deep_grey(picture: Image.Image) -> Image.Image:
    samples = np.asarray(picture)
    grey = _to_eight_bits(samples)
    if isinstance(hidden := picture.info.get("transparency"), int):
        grey.paste(BACKGROUND, mask=Image.fromarray(samples == hidden))
    return grey


def _to_eight_bits(samples: NDArray[Any]) -> Image.Image:
    """Take for white the smallest usual full scale that holds the brightest sample."""
    levels = np.nan_to_num(samples.astype(np.float32), copy=False, nan=0, posinf=0, neginf=0)
    darkest, brightest = min(0.0, float(levels.min())), float(levels.max())
    span = brightest - darkest
    # Filters overshoot, so floats that are meant to end at 1 often pass it a little.
    if samples.dtype.kind == "f" and max(brightest, -darkest) < 2:
        white = max(span, 1.0)
    else:
        white = next((scale for scale in _FULL_SCALES if span <= scale), span)
    levels *= 255 / white
    levels += 0.5 - darkest * 255 / white
    return Image.fromarray(levels.astype(np.uint8))
