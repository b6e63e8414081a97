"""Which kinds of image file are read, and the Pillow decoder for each."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO, cast

from PIL import ExifTags, Image, ImageFile

from edge_sdk.errors import ImageError

# Pillow knows many more formats; some run outside programs, and few have seen much fuzzing.
_PLUGINS = {
    "JPEG": "JpegImagePlugin",
    "PNG": "PngImagePlugin",
    "WEBP": "WebPImagePlugin",
    "AVIF": "AvifImagePlugin",
    "TIFF": "TiffImagePlugin",
    "GIF": "GifImagePlugin",
    "BMP": "BmpImagePlugin",
    "PPM": "PpmImagePlugin",
}
FORMAT_NAMES = "JPEG, PNG, WebP, AVIF, HEIC, TIFF, GIF, BMP or PNM"
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".gif", ".bmp"}
    | {".heic", ".heif", ".hif", ".tif", ".tiff", ".pbm", ".pgm", ".ppm", ".pnm"}
)
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef", ".mos"}
    | {
        ".mrw",
        ".nef",
        ".nrw",
        ".orf",
        ".pef",
        ".raf",
        ".raw",
        ".rw2",
        ".rwl",
        ".sr2",
        ".srw",
        ".x3f",
    }
)

_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")


def identify(file: BinaryIO) -> str | None:
    """The format that the file's first bytes announce, if it is one of ours."""
    file.seek(0)
    start = file.read(64)
    file.seek(0)
    if start[4:8] == b"ftyp" and start[8:12] in _HEIF_BRANDS and b"avif" not in start:
        return "HEIF"
    for name, plugin in _PLUGINS.items():
        import_module(f"PIL.{plugin}")
        accept = Image.OPEN[name][1]
        if accept and accept(start):
            return name
    return None


def open_header(file: BinaryIO) -> ImageFile.ImageFile:
    """Like `Image.open`, which refuses a 200-megapixel photo unless a global limit is raised.

    The caller checks the size before it loads the pixels.
    """
    name = identify(file)
    if name in (None, "TIFF") and _is_raw(file, is_tiff=bool(name)):
        raise ImageError("camera RAW is not read. Export it as a JPEG, a PNG or a TIFF.")
    if name == "TIFF":
        return _open_tiff(file)
    if name is None:
        raise ImageError(f"not a {FORMAT_NAMES} image." if file.read(1) else "the file is empty.")
    if name != "HEIF":
        return Image.OPEN[name][0](file, "")
    try:
        plugin = import_module("pillow_heif")
    except ModuleNotFoundError as error:
        if error.name != "pillow_heif":
            raise
        raise ImageError("a HEIC image needs a plugin. Run: pip install pillow-heif") from None
    return cast(ImageFile.ImageFile, plugin.HeifImageFile(file))


def _is_raw(file: BinaryIO, *, is_tiff: bool) -> bool:
    """Most such files are TIFFs whose first picture is a thumbnail."""
    if Path(str(getattr(file, "name", ""))).suffix.lower() in RAW_SUFFIXES:
        return True
    tags, is_canons = Image.Exif(), file.read(10)[8:] == b"CR"
    with suppress(Exception):  # The decoder says what is wrong with a damaged one.
        file.seek(0)
        if is_tiff:
            tags.load_from_fp(file)
    file.seek(0)
    has_more_below = ExifTags.Base.SubIFDs in tags and _is_preview(tags)
    return is_tiff and (is_canons or has_more_below or ExifTags.Base.DNGVersion in tags)


def _is_preview(tags: Any) -> bool:
    return bool(tags.get(ExifTags.Base.NewSubfileType) == 1)


def _open_tiff(file: BinaryIO) -> ImageFile.ImageFile:
    from PIL.TiffImagePlugin import MM, OPEN_INFO, TiffImageFile

    # Pillow knows 16-bit grey whose zero is white in only one of the two byte orders.
    OPEN_INFO.setdefault((MM, 0, (1,), 1, (16,), ()), OPEN_INFO[MM, 1, (1,), 1, (16,), ()])
    tiff = TiffImageFile(file, "")
    if _is_preview(tiff.tag_v2) and tiff.is_animated:  # Scanners put it before the picture.
        width = tiff.width
        tiff.seek(1)
        tiff.seek(1 if tiff.width > width else 0)
    return tiff
