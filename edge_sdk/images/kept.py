"""The small copy of a taught picture, from which a later encoder can learn it again."""

import io

from PIL import Image

from edge_sdk.images.views import Picture, resize

KEPT_SIDE = 256
"""The shorter side: what a 224-pixel encoder resizes to before it cuts out the centre."""
MAX_KEPT_SIDE = 2048
MAX_LOSSLESS_PIXELS = 128 * 128
_JPEG = {"quality": 95, "subsampling": "4:4:4"}


def shrink_to_keep(picture: Picture) -> bytes:
    """Encode an upright RGB picture, whole and without metadata, for `load_image` to read back."""
    scale = min(1, KEPT_SIDE / min(picture.size), MAX_KEPT_SIDE / max(picture.size))
    width, height = (max(1, round(side * scale)) for side in picture.size)
    small = resize(picture, (width, height), "bicubic")
    small.info = {}
    if width * height <= MAX_LOSSLESS_PIXELS:
        return _encode(small, "PNG")
    plain = _encode(small, "JPEG", **_JPEG)
    # Pillow optimises within two bytes a pixel, and fails on sensor noise, which takes more.
    if len(plain) >= 2 * width * height:
        return plain
    return _encode(small, "JPEG", optimize=True, **_JPEG)


def _encode(picture: Image.Image, format_: str, **options: object) -> bytes:
    content = io.BytesIO()
    picture.save(content, format_, **options)
    return content.getvalue()
