"""Accuracy against time for the default encoder's sizes, and how near its arithmetic is to peak."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.copies import accuracies
from benchmarks.photo_sets import PhotoSet
from benchmarks.speed_parts.measuring import Figure, interleave
from benchmarks.speed_parts.predicting import bare_run
from benchmarks.speed_parts.setting import SHOTS, Setting
from benchmarks.vectors import CachedEncoder
from edge_sdk.encoder.default.dinov2 import PATCH_SIDE
from edge_sdk.encoder.default.making import DEFAULT_SIZE, SIZES
from edge_sdk.encoder.runtime import Encoder

_WIDTH, _DEPTH = 384, 12
_MATRIX_SIDE = 1536


def operations(size: int) -> int:
    """Twice the multiplications in the default graph's matrix products. The rest is not counted."""
    patches = (size // PATCH_SIDE) ** 2
    tokens = patches + 1

    def block(asking: int) -> int:
        keys_and_values, other_layers = 2 * tokens * _WIDTH**2, 10 * asking * _WIDTH**2
        return keys_and_values + other_layers + 2 * asking * tokens * _WIDTH

    return 2 * (patches * 3 * PATCH_SIDE**2 * _WIDTH + (_DEPTH - 1) * block(tokens) + block(1))


def times_by_size(setting: Setting) -> Iterator[Figure]:
    files, path = _encoders(setting), setting.jpeg()
    matrix = np.random.default_rng(0).random((_MATRIX_SIDE, _MATRIX_SIDE), np.float32)
    devices = {name: setting.taught_device(name, file) for name, file in files.items()}
    times = interleave(
        {name: partial(device.predict, path) for name, device in devices.items()}, setting.count(30)
    )
    for name, device in devices.items():
        device.close()
        yield Figure(f"{name}, a prediction", times.median(name), "ms")

    contestants: dict[int, Callable[[], object]] = {0: partial(np.matmul, matrix, matrix)}
    contestants |= {size: bare_run(setting.default_encoder(size), setting) for size in SIZES}
    rounds = interleave(contestants, setting.count(15))
    for size in SIZES:
        yield Figure(f"{size} px, network", operations(size) / rounds.median(size) / 1e6, "GFLOP/s")
    yield Figure("numpy's matrix product", 2 * _MATRIX_SIDE**3 / rounds.median(0) / 1e6, "GFLOP/s")


def accuracy_by_size(setting: Setting) -> Iterator[Figure]:
    """Every encoder is taught from the first few training photos of each class."""
    if setting.data is None:
        return
    photos = PhotoSet.read(setting.data)
    lessons = {label: paths[:SHOTS] for label, paths in photos.train.items()}
    queries, truth = photos.queries()
    for name, file in _encoders(setting).items():
        running = Encoder.open(file, provider="cpu", threads=setting.threads)
        encoder = CachedEncoder(running, setting.kept)
        taught = {label: encoder.vectors(paths) for label, paths in lessons.items()}
        accuracy, _ = accuracies(encoder.info, taught, encoder.vectors(queries), truth)
        yield Figure(f"{name}, accuracy on {photos.name}", accuracy, "%")


def _encoders(setting: Setting) -> dict[str, Path]:
    files = {f"{size} px": setting.default_encoder(size) for size in SIZES}
    return files | {f"{DEFAULT_SIZE} px int8": setting.int8_encoder()}
