"""Image files made for the tests, some of kinds that Pillow cannot write."""

import io
import struct
import zlib
from functools import cache

import numpy as np
from PIL import Image

from edge_sdk.encoder.preprocess import probe_picture


@cache
def scene(width=96, height=64):
    """A smooth picture that looks different whichever way it is turned. Do not change it."""
    return probe_picture().resize((width, height), Image.Resampling.BICUBIC)


def saved(picture, format, **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def difference(one, other):
    """The mean difference in levels of 255."""
    one, other = np.asarray(one, float), np.asarray(other, float)
    assert one.shape == other.shape
    return np.abs(one - other).mean()


def png(width, height, *, depth=8, colour_type=2, rows=b""):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4, "big")
        )

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    parts = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def deep_png(samples):
    """16 bits a channel, RGB or RGBA."""
    height, width, channels = samples.shape
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    return png(width, height, depth=16, colour_type={3: 2, 4: 6}[channels], rows=rows)


def deep_tiff(samples, order, *, compressed=False):
    """16 bits a channel, RGB, in byte order "<" or ">"."""
    height, width, _ = samples.shape
    strip = samples.astype(order + "u2").tobytes()
    strip = zlib.compress(strip) if compressed else strip
    strip += b"\0" * (len(strip) % 2)
    tags = {256: width, 257: height, 258: 16, 259: 8 if compressed else 1, 262: 2, 273: 8}
    tags |= {277: 3, 278: height, 279: len(strip)}
    entries = b"".join(struct.pack(order + "HHIHH", tag, 3, 1, n, 0) for tag, n in tags.items())
    start = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8 + len(strip))
    return start + strip + struct.pack(order + "H", len(tags)) + entries + bytes(4)
