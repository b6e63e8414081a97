"""The memory that `edge-sdk learn` takes for one very large PNG, beside decoding it and no more.

python -m benchmarks.large_images ENCODER.onnx
"""

import struct
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from PIL import ExifTags, Image
from typer import Argument, Option

from benchmarks.speed_parts.measuring import run_python
from edge_sdk.cli.console import EXISTING_FILE, command

_DECODE = "import sys; from PIL import PngImagePlugin as p; p.PngImageFile(sys.argv[1]).load()"
_CHANNELS = {0: 1, 2: 3, 3: 1, 6: 4}  # By PNG's colour type.


class Kind(NamedTuple):
    colour_type: int
    bits: int = 8
    """Of the samples. More than 8 are stored in 16."""
    orientation: int = 1
    region_share: float = 0
    """Of each side."""


KINDS = {
    "RGB": Kind(2),
    "RGBA": Kind(6),
    "RGB, rotated": Kind(2, orientation=6),
    "RGBA, rotated, with a region": Kind(6, orientation=6, region_share=0.7),
    "palette": Kind(3),
    "grey": Kind(0),
    "16-bit grey": Kind(0, bits=16),
    "16-bit RGB": Kind(2, bits=16),
    "12-bit RGB in 16": Kind(2, bits=12),
}


def write_png(path: Path, kind: Kind, side: int) -> None:
    """Diagonal stripes, a row at a time, since Pillow cannot write every kind."""
    channels, deep = _CHANNELS[kind.colour_type], kind.bits > 8
    ramp = np.arange(2 * side)[:, None] * (np.arange(channels) + 1) * (8 << kind.bits) // side
    samples = (ramp % (1 << kind.bits)).astype(">u2" if deep else "u1")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = kind.orientation
    packer = zlib.compressobj(1)
    rows = [packer.compress(b"\0" + samples[y : y + side].tobytes()) for y in range(side)]
    chunks = {
        b"IHDR": struct.pack(">IIBB3x", side, side, 16 if deep else 8, kind.colour_type),
        b"PLTE": bytes(range(256)) * 3 if kind.colour_type == 3 else None,
        b"eXIf": exif.tobytes().removeprefix(b"Exif\0\0"),
        b"IDAT": b"".join([*rows, packer.flush()]),
        b"IEND": b"",
    }
    with path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for name, body in chunks.items():
            if body is not None:
                check = zlib.crc32(body, zlib.crc32(name))
                file.write(struct.pack(">I4s", len(body), name) + body + struct.pack(">I", check))


def added_mb(run: Callable[[Path, int], float], kind: Kind, files: dict[int, Path]) -> float:
    small, large = (run(path, round(side * kind.region_share)) for side, path in files.items())
    return large - small


@command(help=__doc__)
def main(
    encoder: Annotated[Path, Argument(click_type=EXISTING_FILE)],
    megapixels: Annotated[float, Option(min=1, max=250)] = 250,
) -> None:
    def learn(path: Path, region_side: int) -> float:
        region = ("--region", f"9,9,{region_side},{region_side}") if region_side else ()
        with tempfile.TemporaryDirectory() as home:
            options = "--home", home, "--encoder", encoder, "--threads", 1, *region
            return run_python("-m", "edge_sdk", "learn", "--class", "a", path, *options).peak_mb

    def decode(path: Path, _region_side: int) -> float:
        return run_python("-c", _DECODE, path).peak_mb

    print("Peak memory over that for a small picture of the same kind:")
    with tempfile.TemporaryDirectory() as scratch:
        files = {side: Path(scratch, f"{side}.png") for side in (256, int(1000 * megapixels**0.5))}
        for name, kind in KINDS.items():
            for side, path in files.items():
                write_png(path, kind, side)
            ours, least = added_mb(learn, kind, files), added_mb(decode, kind, files)
            print(f"{name}: {ours:,.0f} MB, {ours / least:.2f} of decoding alone", flush=True)


if __name__ == "__main__":
    main()
