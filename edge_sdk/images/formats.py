"""Which kinds of image file are read, and the Pillow decoder for each."""

from importlib import import_module
from typing import BinaryIO, cast

from PIL import Image, ImageFile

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
