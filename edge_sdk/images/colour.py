"""From any of Pillow's modes to 8-bit RGB."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from edge_sdk.images.depth import Scale

BACKGROUND = "white"


def rgb_converter(
    picture: Image.Image, stated: Scale | None = None
) -> Callable[[Image.Image], Image.Image]:
    """What turns any part of the picture into RGB.

    Deep grey gets the scale that its file has `stated`, or else the one that the whole needs.
    """
    if not picture.mode.startswith(("I", "F")):
        return _flatten
    scale = stated or Scale.of(picture.size, lambda box: np.asarray(picture.crop(box)))
    hidden = picture.info.get("transparency")

    def convert(part: Image.Image) -> Image.Image:
        samples = np.asarray(part)
        grey = Image.fromarray(scale.to_eight_bits(samples))
        if isinstance(hidden, int):
            grey.paste(BACKGROUND, mask=Image.fromarray(samples == hidden))
        return grey.convert("RGB")

    return convert


def _flatten(picture: Image.Image) -> Image.Image:
    """Lay whatever is transparent over the background."""
    if not picture.has_transparency_data:
        return picture if picture.mode == "RGB" else picture.convert("RGB")
    if picture.mode == "La":  # Pillow converts it to nothing else.
        picture = picture.convert("LA")
    layer = picture if picture.mode == "RGBA" else picture.convert("RGBA")
    flat = Image.new("RGB", picture.size, BACKGROUND)
    flat.paste(layer, mask=layer)
    return flat
