"""Mints the id of a space, which is the same wherever the same network is exported."""

import hashlib
import json

import numpy as np
import torch

from edge_sdk.arrays import Floats
from exporter.network import Network

_SKETCH_LENGTH = 8
_SKETCH_STEP = 0.02


def mint_space(network: Network, vectors: Floats) -> str:
    """Hash architecture, source weights, preprocessing and pooling.

    `vectors` is the network's answer to the probe picture. Tensors count by value alone, since
    libraries rename them between releases.
    """
    module, preprocessing = network.module, network.preprocessing
    tensors = [*module.backbone.source_weights().values(), *([module.gem.p] if module.gem else [])]
    recipe = [
        module.backbone.architecture or _sketch(vectors.ravel()),
        sorted(_digest(tensor) for tensor in tensors if tensor.is_floating_point()),
        module.pool,
        network.normalised,
        # Spelt out, so that a field added to Preprocessing leaves existing spaces as they are.
        [preprocessing.size, preprocessing.resize, preprocessing.squash, preprocessing.grey],
        [preprocessing.interpolation, preprocessing.centring],
        [preprocessing.mean, preprocessing.std],
    ]
    return hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:16]


def _digest(tensor: torch.Tensor) -> str:
    return hashlib.sha256(tensor.detach().float().numpy().astype("<f4").tobytes()).hexdigest()


def _sketch(vector: Floats) -> list[int]:
    """Stands for an architecture that has no name: what it computes, coarsely rounded.

    An edit to `forward` leaves the weights as they were, and must still give another space. The
    step is some ten thousand times what machines differ by, so they very seldom round apart.
    """
    length = float(np.linalg.norm(vector)) or 1.0
    noise = hashlib.shake_128(b"space").digest(_SKETCH_LENGTH * len(vector))
    signs = np.frombuffer(noise, np.uint8).reshape(_SKETCH_LENGTH, -1) % 2 * 2.0 - 1
    numbers = [*(signs @ vector / length), np.log(length)]
    return [round(number / _SKETCH_STEP) for number in numbers]
