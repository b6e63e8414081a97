"""From an image as someone has it to an upright RGB picture."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from edge_sdk.base.arrays import Pixels
from edge_sdk.base.files import open_regular
from edge_sdk.errors import ImageError, InputError, Notice, notice_of
from edge_sdk.images.colour import rgb_converter
from edge_sdk.images.decoding import has_deep_samples, load_pixels
from edge_sdk.images.depth import Scale, to_eight_bits
from edge_sdk.images.formats import open_header
from edge_sdk.images.views import Box, FineBox, Picture, Size, View, assemble, is_large
from edge_sdk.results import Skipped

Frame = Pixels | NDArray[np.uint16]
ImageInput = str | os.PathLike[str] | bytes | Image.Image | Frame
Region = tuple[int, int, int, int]
"""x, y, width and height, in pixels of the upright picture."""

MAX_PIXELS = 250_000_000
MAX_SIDE = 1_000_000

_JPEG = "JPEG", "MPO"
_FOUR_CHANNELS = (
    "the array has four channels, whose order only you know. For RGBX, as in picamera2's default "
    "XBGR8888, pass frame[..., :3]. For BGRA or BGRX, as from OpenCV or XRGB8888, pass "
    "edge_sdk.from_bgr(frame). For RGBA with real transparency, pass PIL.Image.fromarray(frame)."
)
_NO_ROOM = "too large for this machine's memory."

# For each EXIF orientation: the turn that makes the stored picture upright; whether that swaps
# its sides; and whether it reverses the stored columns, and the stored rows.
_TURNS = {
    2: (Image.Transpose.FLIP_LEFT_RIGHT, False, True, False),
    3: (Image.Transpose.ROTATE_180, False, True, True),
    4: (Image.Transpose.FLIP_TOP_BOTTOM, False, False, True),
    5: (Image.Transpose.TRANSPOSE, True, False, False),
    6: (Image.Transpose.ROTATE_270, True, False, True),
    7: (Image.Transpose.TRANSVERSE, True, True, True),
    8: (Image.Transpose.ROTATE_90, True, True, False),
}
_UPRIGHT = (None, False, False, False)


def load_image(
    image: ImageInput, *, min_side: int | None = None, region: Region | None = None
) -> Image.Image:
    """As `open_picture`, with all the pixels in memory."""
    picture = open_picture(image, min_side=min_side, region=region)
    with blaming(image):
        return assemble(picture)


def open_picture(
    image: ImageInput, *, min_side: int | None = None, region: Region | None = None
) -> Picture:
    """Decode an image, turn it upright, convert it to RGB and cut out `region`.

    A large result is a `View`, which takes the last three steps for a part at a time. With
    `min_side`, a large JPEG is decoded at a half, a quarter or an eighth of its size, as long as
    the result's shorter side keeps that many pixels. A region that overhangs the picture is
    clipped. The input is never changed. Raises `ImageError`, which names the file.
    """
    region = check_region(region)
    with blaming(image):
        if isinstance(image, np.ndarray):
            view = view_of(_cut_array(image, region, channels=(1, 3), order="RGB"))
            return view if is_large(view.size) else view.crop((0, 0, *view.size))
        if isinstance(image, Image.Image):
            with _decoding():
                _check_size(image.size)
                if unread := _unread_deep_file(image):
                    return _finish(*load_pixels(open_header(unread), unread), region)
                image.load()
                return _finish(image, None, region)
        with _open(image) as file, _decoding():
            picture = open_header(file)
            _check_size(picture.size)
            if min_side is not None and picture.format in _JPEG:
                region = _decode_smaller(picture, min_side, region)
            return _finish(*load_pixels(picture, file), region)


class Scaled(NamedTuple):
    """A picture that may have been decoded smaller."""

    picture: Picture
    size: Size
    """In full."""

    @classmethod
    def open(cls, image: ImageInput, min_side: int, region: Region | None = None) -> "Scaled":
        if region or not isinstance(image, str | os.PathLike | bytes):
            picture = open_picture(image, region=region)
            return cls(picture, picture.size)
        picture = open_picture(image, min_side=min_side)
        with blaming(image), _open(image) as file, _decoding():
            header = open_header(file)
            return cls(picture, _geometry(header).size if header.format in _JPEG else picture.size)


class Geometry(NamedTuple):
    size: Size
    """Of the upright picture."""
    orientation: int

    @property
    def is_sideways(self) -> bool:
        return _TURNS.get(self.orientation, _UPRIGHT)[1]

    def upright(self, box: FineBox) -> FineBox:
        """Where a box on the pixels as they are stored lies on the upright picture."""
        _, sideways, columns_reversed, rows_reversed = _TURNS.get(self.orientation, _UPRIGHT)
        (width, height), (left, top, right, bottom) = self.size[:: -1 if sideways else 1], box
        if columns_reversed:
            left, right = width - right, width - left
        if rows_reversed:
            top, bottom = height - bottom, height - top
        return (top, left, bottom, right) if sideways else (left, top, right, bottom)


def read_geometry(path: Path) -> Geometry:
    """A JPEG's header is enough for that."""
    with blaming(path), _open(path) as file, _decoding():
        picture = open_header(file)
        _check_size(picture.size)
        if picture.format not in _JPEG:
            load_pixels(picture, file)
        return _geometry(picture)


def _geometry(picture: Image.Image) -> Geometry:
    stored = Geometry(picture.size, _orientation(picture))
    return stored._replace(size=picture.size[::-1]) if stored.is_sideways else stored


def from_bgr(frame: Frame, *, region: Region | None = None) -> Pixels:
    """Copy an OpenCV frame (BGR, BGRA or grey), or a region of it, into a uint8 RGB array.

    A fourth channel is dropped, since cameras use it as padding. The result need not be contiguous.
    """
    region = check_region(region)
    with blaming(frame):
        if not isinstance(frame, np.ndarray):
            hint = " OpenCV gives None when a read fails." if frame is None else ""
            raise ImageError(f"a frame is a uint8 array, not {type(frame).__name__}.{hint}")
        pixels = _cut_array(frame, region, channels=(1, 3, 4), order="BGR")
    if pixels.shape[2] == 3:
        return pixels.copy()[..., ::-1]  # Far quicker than swapping the bytes.
    planes = (0, 0, 0) if pixels.shape[2] == 1 else (2, 1, 0)
    return np.stack([pixels[..., plane] for plane in planes], axis=-1)


def view_pixels(array: Frame, region: Region | None) -> Pixels:
    """Check an RGB or grey array, and view `region` of it as (height, width, channels)."""
    region = check_region(region)
    with blaming(array):
        return _cut_array(array, region, channels=(1, 3), order="RGB")


def view_of(pixels: Pixels) -> View:
    """What `view_pixels` gave, as a picture that copies only the parts that are asked for."""
    height, width, _ = pixels.shape
    return View((width, height), lambda box: picture_of(pixels[box[1] : box[3], box[0] : box[2]]))


def picture_of(pixels: Pixels) -> Image.Image:
    """Copy what `view_pixels` gave, or a part of that, into an RGB picture."""
    height, width, channels = pixels.shape
    if channels == 1:
        return Image.fromarray(pixels[..., 0]).convert("RGB")
    # numpy copies a view such as `frame[..., ::-1]` byte by byte, ten times slower.
    order, stored = ("BGR", pixels[..., ::-1]) if pixels.strides[2] < 0 else ("RGB", pixels)
    picture = Image.new("RGB", (width, height), None)  # `Image.frombytes` would first blacken it.
    picture.frombytes(np.ascontiguousarray(stored).data, "raw", order)
    return picture


@contextmanager
def blaming(image: object) -> Iterator[None]:
    """Name the image in an `ImageError` from the block, and make one of a `MemoryError`."""
    try:
        yield
    except (ImageError, MemoryError) as error:
        name = image if isinstance(image, str | os.PathLike) else getattr(image, "filename", "")
        prefix = os.fsdecode(name) if name else "Cannot use the image"
        problem = skipping("", error).reason if isinstance(error, ImageError) else _NO_ROOM
        notice = Notice("image", f"{prefix}: {problem}", reason=problem)
        raise ImageError(notice) from error.__cause__


def skipping(source: str, error: ImageError) -> Skipped:
    return Skipped(source, notice_of(error).facts.get("reason", str(error)))


def _open(image: object) -> BinaryIO:
    if isinstance(image, bytes | bytearray | memoryview):
        return io.BytesIO(image)
    if not isinstance(image, str | os.PathLike):
        raise ImageError(
            f"give a path, bytes, a PIL image or a uint8 RGB array, not {type(image).__name__}."
        )
    try:
        return open_regular(Path(os.fsdecode(image)))
    except OSError as error:
        raise ImageError(f"{error.strerror}.") from error
    except ValueError as error:
        raise ImageError("not a possible file name.") from error


def _unread_deep_file(image: Image.Image) -> BinaryIO | None:
    """The file behind a picture fresh from `Image.open`, if loading that would lose some depth."""
    if isinstance(image, ImageFile.ImageFile) and image.tile and image.fp and image.tell() == 0:
        return cast(BinaryIO, image.fp) if has_deep_samples(image) else None
    return None


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (ImageError, MemoryError):
        raise
    except Image.DecompressionBombError as error:  # The TIFF and GIF decoders check for themselves.
        raise ImageError(f"too large for its format's decoder. {error}") from error
    except Exception as error:  # Pillow's decoders raise a dozen unrelated types.
        raise ImageError(f"cannot be decoded: {str(error).strip().rstrip('.')}.") from error


def _check_size(size: Size) -> None:
    width, height = size
    if width * height == 0:
        raise ImageError(f"it is empty, {width} x {height} pixels.")
    if width * height > MAX_PIXELS or max(size) > MAX_SIDE:
        raise ImageError(
            f"{width:,} x {height:,} pixels is too large. The limit is "
            f"{MAX_PIXELS // 10**6} megapixels, and {MAX_SIDE:,} pixels a side."
        )


def _cut_array(
    array: Any, region: Region | None, *, channels: tuple[int, ...], order: str
) -> Pixels:
    """A view of shape (height, width, channels); of 16 bits, a copy in 8."""
    pixels: Pixels = array[..., np.newaxis] if array.ndim == 2 else array
    deep = array.dtype.kind == "u" and array.dtype.itemsize == 2
    if (
        not (deep or pixels.dtype == np.uint8)
        or pixels.ndim != 3
        or pixels.shape[2] not in channels
    ):
        if pixels.ndim == 3 and pixels.shape[2] == 4 and 4 not in channels:
            raise ImageError(_FOUR_CHANNELS)
        raise ImageError(
            f"the array is {array.dtype} of shape {array.shape}. Give uint8 (0 to 255) or uint16 "
            f"of shape (height, width, 3) in {order} order, or (height, width) for grey."
        )
    size = (pixels.shape[1], pixels.shape[0])
    _check_size(size)
    left, top, right, bottom = box = _clip(region, size)
    return to_eight_bits(pixels[..., :3], box) if deep else pixels[top:bottom, left:right]


def check_region(region: Any) -> Region | None:
    """In whole pixels, or `InputError`. Detectors give floats and numpy numbers."""
    if region is None:
        return None
    try:
        x, y, width, height = (round(float(number)) for number in region)
    except (TypeError, ValueError, OverflowError):
        width = height = 0
    if width < 1 or height < 1 or isinstance(region, str | bytes):
        raise InputError(
            f"The region is {region!r}. Give x, y, width and height in pixels, "
            "the last two at least 1."
        )
    return x, y, width, height


def _clip(region: Region | None, size: Size) -> Box:
    x, y, width, height = region or (0, 0, *size)
    left, top = max(x, 0), max(y, 0)
    right, bottom = min(x + width, size[0]), min(y + height, size[1])
    if left >= right or top >= bottom:
        raise ImageError(f"the region {region} lies outside its {size[0]} x {size[1]} pixels.")
    return left, top, right, bottom


def _orientation(picture: Image.Image) -> int:
    try:
        return int(picture.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Broken EXIF raises all sorts, and says nothing against the pixels.
        return 1


def _decode_smaller(jpeg: Image.Image, min_side: int, region: Region | None) -> Region | None:
    """Set the decoder's scale, and return the region in the pixels that it will give."""
    width, height = jpeg.size
    _, sideways, _, _ = _TURNS.get(_orientation(jpeg), _UPRIGHT)
    left, top, right, bottom = _clip(region, (height, width) if sideways else (width, height))
    spare = min(right - left, bottom - top) // max(min_side, 1)
    if spare < 2 or not (drafted := jpeg.draft(None, (width // spare, height // spare))):
        return region
    if region is None:
        return None
    scale = round(width / drafted[1][2])
    return left // scale, top // scale, (right - left) // scale or 1, (bottom - top) // scale or 1


def _finish(loaded: Image.Image, stated: Scale | None, region: Region | None) -> Picture:
    # Only now is the orientation final: the TIFF decoder applies it, and PNG may put it last.
    turn, sideways, columns_reversed, rows_reversed = _TURNS.get(_orientation(loaded), _UPRIGHT)
    if loaded.mode == "RGB" and not (region or turn is not None or loaded.has_transparency_data):
        return loaded
    (width, height), to_rgb = loaded.size, rgb_converter(loaded, stated)
    x, y, x_end, y_end = _clip(region, (height, width) if sideways else (width, height))

    def crop(box: Box) -> Image.Image:
        left, top, right, bottom = box[0] + x, box[1] + y, box[2] + x, box[3] + y
        if sideways:
            left, top, right, bottom = top, left, bottom, right
        if columns_reversed:
            left, right = width - right, width - left
        if rows_reversed:
            top, bottom = height - bottom, height - top
        part = to_rgb(loaded.crop((left, top, right, bottom)))
        part.info = {}  # Or loading the result would turn it a second time.
        return part if turn is None else part.transpose(turn)

    view = View((x_end - x, y_end - y), crop)
    if not is_large(view.size):
        return assemble(view)
    view.crop((0, 0, 1, 1))  # A mode that cannot be converted should fail here, not at its use.
    return view
