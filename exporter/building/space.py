"""Mints the id of a space, which is the same wherever the same network is exported."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping

import numpy as np
import torch
from numpy.typing import NDArray

from edge_sdk.base import Floats
from exporter.building.network import Network

_SKETCH_LENGTH = 8
_SKETCH_STEP = 0.02
_WEIGHTS_STEP = 0.001
# A counter, and tables of indices that libraries save in some releases and not in others.
_BOOKKEEPING = re.compile(r"(num_batches_tracked|position_ids|position_index|_idxs)$")


def mint_space(network: Network, vectors: Floats) -> str:
    """Hash architecture, source weights, preprocessing and pooling.

    `vectors` is the network's answer to the probe picture. Tensors count by value alone, since
    libraries rename them between releases.
    """
    module, preprocessing = network.module, network.preprocessing
    tensors = _telling(module.backbone.source_weights()) + ([module.gem.p] if module.gem else [])
    recipe = [
        module.backbone.architecture or _sketch(vectors.ravel()),
        sorted(map(_digest, tensors)),
        module.pool,
        network.normalised,
        # Spelt out, so that a field added to Preprocessing leaves existing spaces as they are.
        [preprocessing.size, preprocessing.resize, preprocessing.squash, preprocessing.grey],
        [preprocessing.interpolation, preprocessing.centring],
        [preprocessing.mean, preprocessing.std],
    ]
    if computed := _telling(module.backbone.computed_weights()):
        recipe.append(_sketch_weights(computed))
    return hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:16]


def _telling(weights: Mapping[str, torch.Tensor]) -> list[torch.Tensor]:
    return [tensor for name, tensor in weights.items() if not _BOOKKEEPING.search(name)]


def _digest(tensor: torch.Tensor) -> str:
    tensor = _real(tensor)
    if tensor.is_floating_point():
        return hashlib.sha256(tensor.float().numpy().astype("<f4").tobytes()).hexdigest()
    return hashlib.sha256(tensor.long().numpy().astype("<i8").tobytes()).hexdigest()


def _real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor.detach()


def _sketch(vector: Floats) -> list[int]:
    """Stands for an architecture that has no name: what it computes, coarsely rounded.

    An edit to `forward` leaves the weights as they were, and must still give another space. The
    step is some ten thousand times what machines differ by, so they very seldom round apart.
    """
    length = float(np.linalg.norm(vector)) or 1.0
    numbers = [*(_project(vector) / length), np.log(length)]
    return [round(number / _SKETCH_STEP) for number in numbers]


def _sketch_weights(tensors: Iterable[torch.Tensor]) -> list[int]:
    """Tells tensors apart from a thousandth of their length, and not by their last bits."""
    parts = []
    for tensor in tensors:
        values = np.nan_to_num(_real(tensor).float().numpy()).astype(np.float64).ravel()
        length = float(np.linalg.norm(values)) or 1.0
        parts += [values / length, np.log([length])]
    return [round(number / _WEIGHTS_STEP) for number in _project(np.concatenate(parts))]


def _project(values: NDArray[np.floating]) -> NDArray[np.float64]:
    """A few sums of the values, each with its own fixed, random signs."""
    noise = hashlib.shake_128(b"space").digest(_SKETCH_LENGTH * len(values))
    rows = np.frombuffer(noise, np.uint8).reshape(_SKETCH_LENGTH, -1)
    return np.array([(row % 2 * 2.0 - 1) @ values for row in rows])
