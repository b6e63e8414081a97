"""What the parts work with: encoders, photos and classes, each made when first needed."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.photo_sets import PhotoSet
from benchmarks.speed_parts.measuring import run_python
from edge_sdk import Device
from edge_sdk.encoder.default.catalogue import DEFAULT_SIZE, DefaultPrecision
from edge_sdk.encoder.default.making import fetch_default
from edge_sdk.encoder.metadata import EncoderInfo
from edge_sdk.protocol.items.contribution import (
    BATCH_ID_BYTES,
    EXAMPLE_ID_BYTES,
    Batch,
    Contribution,
)
from edge_sdk.protocol.pack import Pack
from edge_sdk.protocol.plan import Space

SUBJECTS = ("astronaut", "chelsea", "coffee", "rocket")
SHOTS = 5

_SMALL_ENCODER = """
import sys, torch, exporter
torch.manual_seed(0)
network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 16 * 16, 384))
exporter.build(network, sys.argv[1], size=16, mean=[0.5] * 3, std=[0.25] * 3)
"""


@dataclass(frozen=True)
class Setting:
    kept: Path
    """For what may serve another run."""
    scratch: Path
    threads: int = 1
    scale: float = 1.0
    data: Path | None = None
    encoder: Path | None = None
    """Takes the small encoder's place."""
    release: Path | None = None
    """A checkout of an earlier release."""

    def count(self, full: int, *, least: int = 1) -> int:
        return max(least, round(full * self.scale))

    def default_encoder(
        self, size: int = DEFAULT_SIZE, precision: DefaultPrecision = "float32"
    ) -> Path:
        path = self.kept / f"default-{size}-{precision}.onnx"
        if not path.exists():
            fetch_default(path, size=size, precision=precision)
        return path

    def photos(self) -> PhotoSet:
        assert self.data
        return PhotoSet.read(self.data)

    def small_encoder(self) -> Path:
        """A random projection to 384 dimensions, so quick that only the SDK's own work shows."""
        path = self.encoder or self.kept / "small.onnx"
        if not path.exists():
            run_python("-c", _SMALL_ENCODER, path)
        return path

    def open_device(self, name: str, encoder: Path | None) -> Device:
        home = self.scratch / name
        return Device.open(home, encoder=encoder, provider="cpu", threads=self.threads)

    def taught_device(self, name: str, encoder: Path | None = None) -> Device:
        """It knows each of the `SUBJECTS`. Without an encoder, it gets the default one."""
        device = self.open_device(name, encoder)
        for subject in SUBJECTS:
            device.learn(subject, self.lesson(subject))
        return device

    def lesson(self, subject: str) -> list[Path]:
        return [self.jpeg(subject, (400 + 10 * shot, 400 - 20 * shot)) for shot in range(SHOTS)]

    def jpeg(self, subject: str = "coffee", size: tuple[int, int] = (500, 375)) -> Path:
        path = self.kept / f"{subject}-{size[0]}x{size[1]}.jpg"
        if not path.exists():
            photo(subject, size).save(path, quality=90)
        return path


def photo(subject: str, size: tuple[int, int]) -> Image.Image:
    """One of scikit-image's photographs. A large size is tiled, to have a real photo's detail."""
    from skimage import data

    original = getattr(data, subject)()
    tiles = max(1, size[0] // original.shape[1])
    return Image.fromarray(np.tile(original, (tiles, tiles, 1))).resize(size)


def tiles(kind: int, shot: int, side: int = 64) -> Image.Image:
    """One of endlessly many classes: the kind's own pattern, disturbed in the shot's own way."""
    pattern = np.random.default_rng([0, kind]).uniform(30, 225, (8, 8, 3))
    pattern += np.random.default_rng([1, kind, shot]).normal(0, 12, pattern.shape)
    return Image.fromarray(pattern.clip(0, 255).astype(np.uint8)).resize((side, side))


def write_classes(path: Path, info: EncoderInfo, numbers: range) -> Path:
    """A pack of classes of `SHOTS` random vectors each, which cost as much as real ones."""
    chance = np.random.default_rng(numbers.start)
    habits = chance.normal(size=(64, info.dimensions)) / 8
    contributions = []
    for number in numbers:
        vectors = chance.normal(size=info.dimensions) + chance.normal(size=(SHOTS, 64)) @ habits
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        batch = Batch(os.urandom(BATCH_ID_BYTES), f"class {number}")
        ids = [os.urandom(EXAMPLE_ID_BYTES) for _ in vectors]
        shots = vectors.astype(np.float32)
        sealed = Contribution.seal(batch, info.space, ids, shots, share_spread=True)
        contributions.append(sealed.encode())
    space = Space(info.space, info.dimensions, info.normalised)
    path.write_bytes(Pack(space, {"contributions": contributions}, [], None).encode())
    return path
