"""What the shortcuts in image loading save, and what they cost in the vector.

python -m benchmarks.images ENCODER.onnx PHOTOS/
"""

import io
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image
from typer import Argument

from edge_sdk.cli.console import EXISTING_FILE, EXISTING_FOLDER, UsageError, command
from edge_sdk.encoder.preprocess import prepare
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.images.kept import shrink_to_keep
from edge_sdk.images.listing import find_images
from edge_sdk.images.loading import load_image
from edge_sdk.images.views import Picture, assemble


def cpu_ms(work: Callable[[], object]) -> float:
    """The median of seven runs."""
    times = []
    for _ in range(7):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return 1000 * float(np.median(times))


def mosaic(paths: list[Path]) -> Image.Image:
    """12 megapixels with real detail at full size, tiled from small photos."""
    sheet = Image.new("RGB", (4000, 3000))
    for number in range(12 * 9):
        tile = load_image(paths[number % len(paths)]).resize((334, 334))
        sheet.paste(tile, (number % 12 * 334, number // 12 * 334))
    return sheet


def as_jpeg(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=92)
    return file.getvalue()


def report_times(encoder: Encoder, photo: Image.Image) -> None:
    preprocessing = encoder.info.preprocessing
    ready = photo.resize((preprocessing.resize,) * 2)
    network_ms = cpu_ms(lambda: encoder.embed_picture(ready))
    jpeg = as_jpeg(photo)
    loaders: dict[str, Callable[[], Picture]] = {
        "12-megapixel JPEG": lambda: encoder.load(jpeg),
        "12-megapixel JPEG, decoded whole": lambda: load_image(jpeg),
    }
    print(f"network: {network_ms:.0f} ms")
    for name, load in loaders.items():
        ms = cpu_ms(lambda: prepare(load(), preprocessing))  # noqa: B023
        print(f"{name}: {ms:.1f} ms to the tensor, {ms / network_ms:.2f} of the network")


def report_fidelity(encoder: Encoder, paths: list[Path]) -> None:
    kept_bytes, kept, shortcut = [], [], []
    for path in paths:
        picture = assemble(encoder.load(path))
        copy = shrink_to_keep(picture)
        kept_bytes.append(len(copy))
        kept.append(encoder.embed_picture(picture) @ encoder.embed(copy))

        large = as_jpeg(picture.resize((picture.width * 6, picture.height * 6)))
        whole = load_image(large)
        scale = encoder.info.preprocessing.resize / min(whole.size)
        exact = whole.resize((int(whole.width * scale), int(whole.height * scale)))
        shortcut.append(encoder.embed(large) @ encoder.embed_picture(exact))
    print(f"kept picture: mean {np.mean(kept_bytes):,.0f} bytes, most {max(kept_bytes):,}")
    for name, cosines in (
        ("kept picture", kept),
        ("photo enlarged 6 times, decoded small", shortcut),
    ):
        print(f"{name}: cosine mean {np.mean(cosines):.4f}, least {min(cosines):.4f}")


@command(help=__doc__)
def main(
    encoder_path: Annotated[Path, Argument(click_type=EXISTING_FILE)],
    photos: Annotated[Path, Argument(click_type=EXISTING_FOLDER)],
) -> None:
    encoder = Encoder.open(encoder_path, provider="cpu", threads=1)
    paths = find_images(photos)
    if not paths or not encoder.info.normalised:
        raise UsageError("This needs some photos, and an encoder of unit-length vectors.")
    paths = random.Random(0).sample(paths, min(40, len(paths)))
    report_times(encoder, mosaic(paths))
    report_fidelity(encoder, paths)


if __name__ == "__main__":
    main()
