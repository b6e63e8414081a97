"""Decodes a file's pixels, minding samples of 16 bits, of which Pillow can lose half.

Of 16-bit colour Pillow keeps the high bytes, which leaves 12-bit data all but black. Decoding once
more in the opposite byte order yields the low bytes.
"""

import io
import re
import sys
from itertools import product
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageMode

from edge_sdk.base.machine import spare_bytes
from edge_sdk.errors import ImageError
from edge_sdk.images.depth import FULL_SCALES, Samples, Scale, brightest_level
from edge_sdk.images.formats import open_header
from edge_sdk.images.views import Box, is_large, strip_boxes

_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_SENSOR_SCALES = FULL_SCALES[1:-1]
_GREY_AND_ALPHA = "LA;16B"


def load_pixels(picture: ImageFile.ImageFile, file: BinaryIO) -> tuple[Image.Image, Scale | None]:
    """Decode what `open_header(file)` gave. With it comes the scale, if the file states one."""
    stated = _stated_scale(picture)
    if _maxval(picture) and picture.tile[0].codec_name == "ppm_plain":
        picture = open_header(file := _as_binary(picture, file))
    picture.tile = _high_byte_tiles(picture)
    low_tiles = [_low_byte_tile(tile) for tile in picture.tile]
    if picture.format in ("JPEG", "MPO"):
        return _decode_jpeg(picture, file), None
    _decode(picture)
    if low_tiles and all(low_tiles):
        _deepen(picture, file, low_tiles, stated)
    return picture, stated


def has_deep_samples(unloaded: ImageFile.ImageFile) -> bool:
    """Whether `load_pixels` would make more of the picture's file than Pillow's `load` does."""
    return bool(_stated_scale(unloaded)) or any(map(_low_byte_tile, _high_byte_tiles(unloaded)))


def _deepen(
    picture: ImageFile.ImageFile, file: BinaryIO, low_tiles: list[Any], scale: Scale | None
) -> None:
    """Replace the high bytes of a colour picture by its whole samples, scaled."""
    top = brightest_level(picture.size, lambda box: np.asarray(picture.crop(box))[..., :3])
    if scale is None and top >= 128:  # It fills half of the 16 bits, so the high bytes are right.
        return
    if _in_planes(picture) and low_tiles[0].codec_name == "libtiff" and top < 32:
        raise ImageError(
            "its colours lie in compressed planes and fill few of their 16 bits, which cannot be "
            "read. Save it uncompressed, or with the colours of each pixel together."
        )
    low = open_header(file)
    low_bands = [1, 1, 1, 3] if _layout(low.tile[0]) == _GREY_AND_ALPHA else slice(None)
    low.tile = low_tiles
    _decode(low)

    def samples(box: Box) -> Samples:
        high_bytes = np.asarray(picture.crop(box)).astype(np.uint16)
        return np.asarray(high_bytes << 8 | np.asarray(low.crop(box))[..., low_bands])

    scale = scale or Scale.of(picture.size, lambda box: samples(box)[..., :3])
    alpha_scale = _alpha_scale(picture)
    for box in strip_boxes(picture.size):
        part = samples(box)
        scaled = Image.fromarray(scale.to_eight_bits(part[..., :3]))
        if alpha_scale:
            scaled.putalpha(Image.fromarray(alpha_scale.to_eight_bits(part[..., 3])))
        picture.paste(scaled, box)


def _alpha_scale(high_bytes: Image.Image) -> Scale | None:
    """Alpha may use all 16 bits when the colours do not, or the same few. It has no noise."""
    if high_bytes.mode != "RGBA":
        return None
    strips = map(high_bytes.crop, strip_boxes(high_bytes.size))
    top = max(int(np.asarray(strip)[..., 3].max()) for strip in strips)
    return Scale(0, next(scale for scale in FULL_SCALES if scale >> 8 >= top))


def _decode_jpeg(jpeg: ImageFile.ImageFile, file: BinaryIO) -> Image.Image:
    """Some cameras leave out the end marker. The rest is whole if what follows it has no effect."""
    tiles, size, settings = jpeg.tile, jpeg.size, jpeg.decoderconfig
    try:
        _decode(jpeg)
    except OSError as error:
        if "truncated" not in str(error):
            raise
        file.seek(0)
        content = file.read().removesuffix(b"\xff")
        if content.endswith(bytes(32)):  # Room that a copy had reserved would pass for data.
            content = content.rstrip(b"\0")
        # With the marker, the decoder would paint a missing part grey. Progressive files need it.
        end = b"\xff\xd9" if jpeg.info.get("progressive") else b""
        if end and not _has_every_scan(content, len(jpeg.getbands())):
            raise
        trials = [open_header(io.BytesIO(content + fill * 16 + end)) for fill in (b"\0", b"\xaa")]
        for one in trials:
            one.tile, one._size, one.decoderconfig = tiles, size, settings
            _decode(one)
        if trials[0].tobytes() != trials[1].tobytes():
            raise
        return trials[0]
    return jpeg


def _has_every_scan(progressive: bytes, channels: int) -> bool:
    """Whether its scans bring each channel's 64 coefficients down to their last bit."""
    finished, picture = set[tuple[int, int]](), progressive.rpartition(b"\xff\xc2")[2]
    for scan in re.finditer(rb"\xff\xda\x00[\x08-\x0e](.)(.{11})", picture + bytes(8), re.DOTALL):
        count, header = min(scan[1][0], 4), scan[2]
        first, last, bits = header[2 * count : 2 * count + 3]
        if not bits & 15:
            finished.update(product(header[: 2 * count : 2], range(first, last + 1)))
    return len(finished) == 64 * channels


def _decode(picture: ImageFile.ImageFile) -> None:
    """Raises `MemoryError` where Linux would grant the memory, and then kill the process."""
    if is_large(picture.size) and (spare := spare_bytes()) is not None:
        mode = ImageMode.getmode(picture.mode)
        pixel_bytes = 4 if len(mode.bands) > 1 else np.dtype(mode.typestr).itemsize
        if picture.width * picture.height * pixel_bytes > spare:
            raise MemoryError
    picture.load()


def _stated_scale(picture: ImageFile.ImageFile) -> Scale | None:
    """A file that names all 16 bits says nothing: most programs write that whatever they hold."""
    if (maxval := _maxval(picture)) and maxval < FULL_SCALES[-1]:
        return Scale(0, maxval)
    if picture.mode != "F" and (tags := getattr(picture, "tag_v2", None)):
        bits = max(tags.get(ExifTags.Base.BitsPerSample, (1,)))
        # Some programs note the brightest sample here, so only a full scale is believed.
        most = max(tags.get(ExifTags.Base.MaxSampleValue, (2**bits - 1,)))
        unsigned = max(tags.get(ExifTags.Base.SampleFormat, (1,))) == 1
        if bits > 8 and unsigned and most in _SENSOR_SCALES:
            return Scale(0, most)
    return None


def _maxval(picture: ImageFile.ImageFile) -> int | None:
    """Of a PGM or PPM with two bytes a sample, which Pillow would rescale, and slowly."""
    if picture.format != "PPM" or picture.mode not in ("I", "RGB"):
        return None
    arguments = picture.tile[0].args
    return arguments[1] if isinstance(arguments, tuple) and arguments[1] > 255 else None


def _as_binary(plain: ImageFile.ImageFile, file: BinaryIO) -> BinaryIO:
    """A PGM or PPM whose numbers are spelt out, as one of two bytes a sample."""
    file.seek(plain.tile[0].offset)
    words = re.finditer(rb"\S+", re.sub(rb"#[^\r\n]*", b"", file.read()))
    count = plain.width * plain.height * len(plain.getbands())
    samples = np.fromiter((int(word[0]) for word in words), np.uint16, count)
    header = b"P%d %d %d 65535\n" % (6 if plain.mode == "RGB" else 5, *plain.size)
    return io.BytesIO(header + samples.astype(">u2").tobytes())


def _high_byte_tiles(picture: ImageFile.ImageFile) -> list[Any]:
    """Pillow's own tiles, but for the two kinds of 16-bit file that it reads in other ways."""
    if _maxval(picture):
        return [picture.tile[0]._replace(codec_name="raw", args=f"{picture.mode};16B")]
    if _in_planes(picture) and picture.tile[0].codec_name == "raw":  # Taken for 8 bits.
        order = "B" if getattr(picture, "tag_v2").prefix == b"MM" else "L"  # noqa: B009
        return [_with_layout(tile, f"{_layout(tile)};16{order}") for tile in picture.tile]
    return list(picture.tile)


def _in_planes(picture: ImageFile.ImageFile) -> bool:
    """Whether it is a TIFF of 16-bit colour that holds one colour after the other."""
    tags = getattr(picture, "tag_v2", {})
    return (
        picture.mode in ("RGB", "RGBA")
        and tags.get(ExifTags.Base.PlanarConfiguration) == 2
        and 16 in tags.get(ExifTags.Base.BitsPerSample, ())
    )


def _low_byte_tile(tile: Any) -> Any:
    """None unless the tile is of 16-bit colour."""
    layout = _layout(tile)
    if layout == _GREY_AND_ALPHA:  # Pillow has no other order for it, but it is four bytes.
        return _with_layout(tile, "RGBA")
    if re.fullmatch("(RGB[AX]?|[RGBA]);16[BLN]", layout):
        return _with_layout(tile, layout[:-1] + _OTHER_BYTE_ORDER[layout[-1]])
    return None


def _layout(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _with_layout(tile: Any, layout: str) -> Any:
    return tile._replace(args=(layout, *tile.args[1:]) if isinstance(tile.args, tuple) else layout)
