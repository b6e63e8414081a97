"""The small copy of a taught picture, from which a later encoder can learn it again."""

import io

from PIL import Image

from edge_sdk.images.views import Picture, resize

KEPT_SIDE, SMALL_KEPT_SIDE = 512, 256
"""Shorter sides: what encoders of 448 and 224 px resize to before they cut out the centre."""
MAX_KEPT_SIDE = 2048
MAX_LOSSLESS_PIXELS = 128 * 128
_FINE = {"quality": 95, "subsampling": "4:4:4"}
# Its colours are still as sharp as a small picture's, and most encoders see it shrunk.
_LARGE = {"quality": 90, "subsampling": "4:2:0"}


def shrink(picture: Picture, side: int) -> Image.Image:
    """A copy whose shorter side has `side` pixels at most."""
    scale = min(1, side / min(picture.size), MAX_KEPT_SIDE / max(picture.size))
    width, height = (max(1, round(length * scale)) for length in picture.size)
    return resize(picture, (width, height), "bicubic")


def shrink_to_keep(picture: Picture, side: int = KEPT_SIDE) -> bytes:
    """Encode an upright RGB picture, whole and without metadata, for `load_image` to read back."""
    small = shrink(picture, side)
    (width, height), small.info = small.size, {}
    if width * height <= MAX_LOSSLESS_PIXELS:
        return _encode(small, "PNG")
    options = _LARGE if min(width, height) >= KEPT_SIDE else _FINE
    plain = _encode(small, "JPEG", **options)
    # Pillow optimises within two bytes a pixel, and fails on sensor noise, which takes more.
    if len(plain) >= 2 * width * height:
        return plain
    return _encode(small, "JPEG", optimize=True, **options)


def suffix_of(kept: bytes) -> str:
    return ".png" if kept.startswith(b"\x89PNG") else ".jpg"


def _encode(picture: Image.Image, format_: str, **options: object) -> bytes:
    content = io.BytesIO()
    picture.save(content, format_, **options)
    return content.getvalue()
