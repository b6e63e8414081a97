"""The small copy of a taught picture, from which a later encoder can learn it again."""

import io

from PIL import Image

from edge_sdk.encoder.preprocess import OVERSAMPLING

KEPT_SIDE = 256
"""The shorter side: what a 224-pixel encoder resizes to before it cuts out the centre."""
MAX_KEPT_SIDE = 2048
MAX_LOSSLESS_PIXELS = 128 * 128


def shrink_to_keep(picture: Image.Image) -> bytes:
    """Encode an upright RGB picture, whole and without metadata, for `load_image` to read back."""
    scale = min(1, KEPT_SIDE / min(picture.size), MAX_KEPT_SIDE / max(picture.size))
    width, height = (max(1, round(side * scale)) for side in picture.size)
    small = picture.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=OVERSAMPLING)
    small.info = {}
    content = io.BytesIO()
    if width * height <= MAX_LOSSLESS_PIXELS:
        small.save(content, "PNG")
    else:
        small.save(content, "JPEG", quality=95, subsampling="4:4:4", optimize=True)
    return content.getvalue()
