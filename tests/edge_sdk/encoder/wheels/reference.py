"""Vectors from the newest onnxruntime's CPU provider, for the other installs to match."""

import numpy as np

from edge_sdk.images.listing import find_images

# By file name. Integer products round differently from one runtime to the next.
LEAST_COSINE = {"float32": 0.9999, "float16": 0.999, "own-int8": 0.985}
LEAST_COSINE |= dict.fromkeys(["int8", "qdq", "qnn"], 0.97)


def vectors(encoder, folder):
    return np.array([encoder.embed(path) for path in find_images(folder / "photos")[:2]])


def least_cosine(encoder, folder, copy):
    return (vectors(encoder, folder) * np.load(folder / f"{copy}.npy")).sum(axis=1).min()
