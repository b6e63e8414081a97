"""From any of Pillow's modes to 8-bit RGB."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from edge_sdk.images.depth import Scale
from edge_sdk.images.views import strip_boxes

_PALE = 224

_Converter = Callable[[Image.Image], Image.Image]


def rgb_converter(picture: Image.Image, stated: Scale | None = None) -> _Converter:
    """What turns any part of the picture into RGB.

    Deep grey gets the scale that its file has `stated`, or else the one that the whole needs.
    What is transparent is laid over white, unless the picture would vanish in that.
    """
    is_deep = picture.mode.startswith(("I", "F"))
    convert = _deep_grey(picture, stated) if is_deep else _flatten
    over_white, over_black = (partial(convert, background=one) for one in ("white", "black"))

    def levels(converter: _Converter) -> Iterator[NDArray[np.uint8]]:
        return (np.asarray(converter(picture.crop(box))) for box in strip_boxes(picture.size))

    if picture.has_transparency_data and all(one.min() >= _PALE for one in levels(over_white)):
        return over_black if any(one.any() for one in levels(over_black)) else over_white
    return over_white


def _deep_grey(picture: Image.Image, stated: Scale | None) -> Callable[..., Image.Image]:
    scale = stated or Scale.of(picture.size, lambda box: np.asarray(picture.crop(box)))
    hidden = picture.info.get("transparency")
    # Pillow minds this only up to 8 bits.
    is_negative = getattr(picture, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0

    def convert(part: Image.Image, background: str) -> Image.Image:
        levels = scale.to_eight_bits(samples := np.asarray(part))
        grey = Image.fromarray(255 - levels if is_negative else levels)
        if isinstance(hidden, int):
            grey.paste(background, mask=Image.fromarray(samples == hidden))
        return grey.convert("RGB")

    return convert


def _flatten(picture: Image.Image, background: str) -> Image.Image:
    """Lay whatever is transparent over the background."""
    if not picture.has_transparency_data:
        return picture if picture.mode == "RGB" else picture.convert("RGB")
    if picture.mode == "La":  # Pillow converts it to nothing else.
        picture = picture.convert("LA")
    layer = picture if picture.mode == "RGBA" else picture.convert("RGBA")
    flat = Image.new("RGB", picture.size, background)
    flat.paste(layer, mask=layer)
    return flat
