"""MNIST and CIFAR-10 as arrays, and the ways to deal them out."""

import hashlib
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from edge_sdk.base.arrays import Pixels
from edge_sdk.encoder.preprocess import Preprocessing
from edge_sdk.images.loading import load_image
from exporter.training.data import ImageSet

CLASSES = 10


@dataclass(frozen=True)
class Labelled:
    pixels: Pixels
    """(images, channels, size, size)"""
    classes: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, which: slice | NDArray[np.generic]) -> "Labelled":
        return Labelled(self.pixels[which], self.classes[which])  # type: ignore[index]

    def shuffled(self, chance: np.random.Generator) -> "Labelled":
        return self[chance.permutation(len(self))]

    def only(self, classes: NDArray[np.int64]) -> "Labelled":
        return self[np.isin(self.classes, classes)]

    def with_pixels_in(self, order: NDArray[np.int64]) -> "Labelled":
        flat = self.pixels.reshape(len(self), -1)
        return Labelled(flat.take(order, axis=1).reshape(self.pixels.shape), self.classes)

    def deal(self, shares: NDArray[np.float64]) -> list["Labelled"]:
        """Give each owner its share of each class; `shares` is (owners, classes), at any scale."""
        owners = np.empty(len(self), np.int64)
        for class_, column in enumerate(shares.T):
            rows = np.flatnonzero(self.classes == class_)
            ends = column.cumsum() / column.sum() * len(rows)
            owners[rows] = np.searchsorted(ends, np.arange(len(rows)) + 0.5)
        return [self[owners == owner] for owner in range(len(shares))]

    def image_set(self, preprocessing: Preprocessing) -> ImageSet:
        rows = {str(one): np.flatnonzero(self.classes == one) for one in np.unique(self.classes)}
        digest = hashlib.sha256(self.pixels.tobytes()).hexdigest()
        return ImageSet(self.pixels, rows, preprocessing, digest)


def joined(parts: Sequence[Labelled]) -> Labelled:
    return Labelled(
        np.concatenate([part.pixels for part in parts]),
        np.concatenate([part.classes for part in parts]),
    )


def read_mnist(folder: Path) -> tuple[Labelled, Labelled]:
    """The training and test sets of mnist.npz, which has Keras's layout."""
    with np.load(folder / "mnist.npz") as arrays:
        train, test = (
            Labelled(arrays[f"x_{part}"][:, None], arrays[f"y_{part}"].astype(np.int64))
            for part in ("train", "test")
        )
    return train, test


def read_cifar10(folder: Path) -> tuple[Labelled, Labelled]:
    """The training and test sets of cifar10.zip, which holds train/CLASS/ and test/CLASS/."""
    with zipfile.ZipFile(folder / "cifar10.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith((".jpg", ".png")))

        def read(part: str) -> Labelled:
            paths = [path for path in map(PurePosixPath, names) if path.parent.parent.name == part]
            pictures = np.stack([np.asarray(load_image(archive.read(str(p)))) for p in paths])
            _, classes = np.unique([path.parent.name for path in paths], return_inverse=True)
            return Labelled(pictures.transpose(0, 3, 1, 2).copy(), classes)

        return read("train"), read("test")
