"""Classes of images, decoded once and exactly as a device would."""

import hashlib
import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from edge_sdk import ImageError
from edge_sdk.base import Pixels, Progress, no_progress
from edge_sdk.encoder import Preprocessing, prepare_image

logger = logging.getLogger(__name__)

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class ImageSet:
    pixels: Pixels
    """(images, channels, size, size), mapped from the disk: a set may be larger than memory."""
    rows: Mapping[str, Rows]
    """For each label, where its images are in `pixels`."""
    preprocessing: Preprocessing
    digest: str
    """Changes when any label or pixel does."""

    def images(self, rows: Rows) -> Tensor:
        """The images in these rows, from 0 to 1."""
        return torch.from_numpy(self.pixels[rows]).float() / 255

    def standardise(self, images: Tensor) -> Tensor:
        """Finish the preprocessing of `images`, which augmentation comes in the middle of."""
        mean = images.new_tensor(self.preprocessing.mean)[:, None, None]
        std = images.new_tensor(self.preprocessing.std)[:, None, None]
        return ((images - mean) / std).contiguous(memory_format=torch.channels_last)


def load_images(
    classes: Mapping[str, Sequence[Path | bytes]],
    preprocessing: Preprocessing,
    *,
    scratch: Path | None = None,
    progress: Progress = no_progress,
) -> ImageSet:
    """Decode into a nameless file in the folder `scratch`. Broken images are logged and skipped."""
    _, channels, size, _ = preprocessing.shape
    unscaled = replace(preprocessing, mean=(0.0,) * channels, std=(1 / 255,) * channels)
    total = sum(map(len, classes.values()))
    digest = hashlib.sha256()
    rows: dict[str, Rows] = {}
    tried = kept = 0
    with tempfile.TemporaryFile(dir=scratch) as file:
        for label, paths in classes.items():
            first = kept
            for path in paths:
                try:
                    levels = prepare_image(path, unscaled)
                except ImageError as error:
                    logger.warning("Skipped %s", error)
                else:
                    content = levels.round().astype(np.uint8).tobytes()
                    file.write(content)
                    digest.update(content)
                    kept += 1
                tried += 1
                progress("Reading images", tried, total)
            rows[label] = np.arange(first, kept)
            digest.update(f"{label}:{kept}".encode())
        file.flush()
        shape = (kept, channels, size, size)
        pixels = np.memmap(file, np.uint8, "r", shape=shape) if kept else np.empty(shape, np.uint8)
    return ImageSet(pixels, rows, preprocessing, digest.hexdigest())
