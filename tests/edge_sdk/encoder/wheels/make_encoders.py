"""Fill a folder with the default encoder, its quantised copies, checked, and their vectors."""

import sys
from pathlib import Path

import numpy as np

from edge_sdk.encoder.default.making import fetch_default
from edge_sdk.encoder.runtime import Encoder
from exporter.photographs import views
from exporter.quantising.copies import quantize
from tests.edge_sdk.encoder.wheels.reference import LEAST_COSINE, vectors


def main(folder):
    photos = folder / "photos"
    photos.mkdir(parents=True)
    # Most have another view of their photograph among them, and so a clear nearest neighbour.
    for number, photo in enumerate(list(views())[::3]):
        photo.save(photos / f"{number}.jpg")
    original = folder / "float32.onnx"
    fetch_default(original, size=112)
    for copy, options in {
        "float16": {"precision": "float16"},
        "int8": {"precision": "int8"},
        "qdq": {"precision": "qdq", "calibration": photos},
        "qnn": {"precision": "qdq", "calibration": photos, "target": "qnn"},
    }.items():
        path = folder / f"{copy}.onnx"
        assert quantize(original, path, check=photos, **options).fidelity.mean_cosine > 0.98, copy
        assert path.stat().st_size / original.stat().st_size < (0.51 if copy == "float16" else 0.28)
    fetch_default(folder / "own-int8.onnx", size=112, precision="int8")
    for copy in LEAST_COSINE:
        encoder = Encoder.open(folder / f"{copy}.onnx", provider="cpu")
        np.save(folder / f"{copy}.npy", vectors(encoder, folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
