"""Pictures that are computed a part at a time, so that a large one is never in memory twice."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from PIL import Image

Size = tuple[int, int]
Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""
FineBox = tuple[float, float, float, float]

LARGE_PIXELS = 4096 * 4096
"""Up to here, one converted copy costs less than converting once for each use."""

# A large picture may be shrunk by cheap means to this many times the size that is wanted.
# Any closer, and the shortcut shows in the vector.
OVERSAMPLING = 2

STRIP_PIXELS = 1 << 20
CACHED_PIXELS = 60_000
"""So few stay in the processor's cache, and in memory that the allocator has at hand."""

# How far each smooth filter reaches, in pixels of its result. The others jump with the rounding.
_SUPPORT = {"bilinear": 1, "hamming": 1, "bicubic": 2, "lanczos": 3}


@dataclass(frozen=True)
class View:
    """Stands for an RGB picture of `size`, any part of which `crop` makes on demand."""

    size: Size
    crop: Callable[[Box], Image.Image]


Picture = Image.Image | View


def is_large(size: Size) -> bool:
    return size[0] * size[1] > LARGE_PIXELS


def strip_boxes(size: Size, pixels: int = STRIP_PIXELS) -> Iterator[Box]:
    """Bands of whole rows, from the top down."""
    width, height = size
    rows = max(1, pixels // width)
    return ((0, top, width, min(top + rows, height)) for top in range(0, height, rows))


def pixel_bytes(picture: Picture) -> Iterator[bytes]:
    """What `tobytes` gives, in pieces."""
    return (picture.crop(box).tobytes() for box in strip_boxes(picture.size))


def assemble(picture: Picture) -> Image.Image:
    if isinstance(picture, Image.Image):
        return picture
    boxes = list(strip_boxes(picture.size))
    if len(boxes) == 1:
        return picture.crop(boxes[0])
    whole = Image.new("RGB", picture.size, None)
    for box in boxes:
        whole.paste(picture.crop(box), box)
    return whole


def resize(
    picture: Picture, size: Size, interpolation: str, box: FineBox | None = None, mode: str = "RGB"
) -> Image.Image:
    """Convert to `mode`, and resize `box` with a `reducing_gap` of `OVERSAMPLING`.

    Unless Pillow can do that without a large copy, this takes Pillow's steps itself, on the part
    that the filter reaches and a tile at a time.
    """
    box = box or (0, 0, *picture.size)
    method = Image.Resampling[interpolation.upper()]
    ready = isinstance(picture, Image.Image) and (mode == "RGB" or not is_large(picture.size))
    if ready or interpolation not in _SUPPORT:
        return _in_mode(assemble(picture), mode).resize(size, method, box, OVERSAMPLING)
    left, top, right, bottom = box
    scales = (right - left) / size[0], (bottom - top) / size[1]
    across, down = (int(scale / OVERSAMPLING) or 1 for scale in scales)
    reach = _SUPPORT[interpolation]
    margin_x, margin_y = (
        scale * (reach - 0.5) if across * down > 1 else max(scale, 1) * reach + 1
        for scale in scales
    )
    x, y = max(0, int(left - margin_x)), max(0, int(top - margin_y))
    x_end = min(picture.size[0], math.ceil(right + margin_x))
    y_end = min(picture.size[1], math.ceil(bottom + margin_y))
    reduced = _reduce(picture, (x, y, x_end, y_end), (across, down), mode)
    box = (left - x) / across, (top - y) / down, (right - x) / across, (bottom - y) / down
    return reduced.resize(size, method, box)


def _reduce(picture: Picture, window: Box, factors: Size, mode: str) -> Image.Image:
    (left, top, right, bottom), (across, down) = window, factors
    width, height = right - left, bottom - top
    reduced = Image.new(mode, (math.ceil(width / across), math.ceil(height / down)), None)
    rows = down * max(1, CACHED_PIXELS // (width * down))
    columns = across * max(1, STRIP_PIXELS // (rows * across))
    for y in range(top, bottom, rows):
        for x in range(left, right, columns):
            tile = picture.crop((x, y, min(x + columns, right), min(y + rows, bottom)))
            tile = _in_mode(tile, mode)
            place = (x - left) // across, (y - top) // down
            reduced.paste(tile.reduce(factors) if across * down > 1 else tile, place)
    return reduced


def _in_mode(picture: Image.Image, mode: str) -> Image.Image:
    return picture if picture.mode == mode else picture.convert(mode)
