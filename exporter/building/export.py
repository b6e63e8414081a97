"""Traces a network, holds the graph to torch's answers, and only then writes the encoder."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from edge_sdk.base import Floats
from edge_sdk.encoder import (
    MAX_FILE_BYTES,
    MAX_MAGNITUDE,
    EncoderInfo,
    measure_background,
    prepare,
    probe_of_patches,
    probe_picture,
)
from edge_sdk.protocol import MAX_DIMENSIONS
from exporter.building.graphs import cosines, open_graph, probe_of, write_encoder
from exporter.building.network import Network
from exporter.building.space import mint_space
from exporter.errors import ExportError, cause_of
from exporter.photographs import photographs

MIN_COSINE = 0.9999
_MAX_LENGTH_ERROR = 0.01


@dataclass(frozen=True)
class Export:
    info: EncoderInfo
    cosine: float
    """Between the file's vectors and torch's, on the photograph where they agree least."""


def export_network(network: Network, output: Path) -> Export:
    """Write the encoder, or raise `ExportError` and write nothing. The network is not changed."""
    network = network.snapshot()
    preprocessing = network.preprocessing
    inputs = [prepare(picture, preprocessing) for picture in (probe_picture(), *photographs())]
    expected = _run_torch(network, inputs)
    grid = _grid_of(expected) if network.gives_patches else None
    _check_usable(network, expected)
    space = mint_space(network, probe_of_patches(expected[0], grid) if grid else expected[0])

    model = network.into_graph()
    run = open_graph(model)
    outputs = np.stack([run(pixels) for pixels in inputs])
    probe = probe_of_patches(outputs[0], grid) if grid else outputs[0]
    expected, actual = (rows.reshape(-1, len(probe)) for rows in (expected, outputs))
    cosine = float(cosines(expected, actual).min())
    lengths, own_lengths = np.linalg.norm([actual, expected], axis=2)
    if not (cosine >= MIN_COSINE and np.allclose(lengths, own_lengths, rtol=_MAX_LENGTH_ERROR)):
        raise ExportError(
            f"The traced graph does not give torch's vectors: cosine {cosine:.5f}, where "
            f"{MIN_COSINE} and the same length are needed. Look in the network's forward for "
            "randomness or state that outlives a call."
        )

    info = EncoderInfo(
        name=network.options.name or "unnamed",
        space=space,
        dimensions=actual.shape[1],
        normalised=network.normalised,
        preprocessing=preprocessing,
        licence=network.options.licence or "unknown",
        probe=probe_of(probe, normalised=network.normalised),
        grid=grid,
    )
    if not grid:
        background = measure_background(lambda picture: run(prepare(picture, preprocessing)))
        info = replace(info, background=background)
    write_encoder(model, info, output)
    return Export(info, cosine)


def _run_torch(network: Network, inputs: list[Floats]) -> Floats:
    try:
        with torch.no_grad():
            vectors = [network.module(torch.tensor(pixels)) for pixels in inputs]
    except ExportError:
        raise
    except Exception as error:  # The network is the user's code.
        raise ExportError(
            f"The network fails on an input of shape {list(network.preprocessing.shape)}. "
            f"Check --size and --grey. {cause_of(error)}"
        ) from error
    if len(vectors[0]) != 1:
        raise ExportError(f"The network gives {len(vectors[0])} vectors for one picture.")
    return torch.cat(vectors).float().numpy()


def _grid_of(patches: Floats) -> int:
    count = patches.shape[1]
    if (side := math.isqrt(count)) ** 2 != count:
        raise ExportError(
            f"The network gives {count:,} tokens, which are no square grid. Wrap it in a module "
            "whose forward drops those that are not patches."
        )
    return side


def _check_usable(network: Network, vectors: Floats) -> None:
    weight_bytes = sum(tensor.nbytes for tensor in network.module.state_dict().values())
    if weight_bytes >= MAX_FILE_BYTES:
        raise ExportError(f"The weights take {weight_bytes:,} bytes; one ONNX file holds 2 GiB.")
    if vectors.shape[-1] > MAX_DIMENSIONS:
        raise ExportError(
            f"The vectors have {vectors.shape[-1]:,} dimensions, and the limit is "
            f"{MAX_DIMENSIONS:,}. Use --pool average or a smaller --size."
        )
    if not np.isfinite(vectors).all():
        raise ExportError("The network's vectors are not finite. Did its training diverge?")
    if (vectors == vectors[0]).all():
        raise ExportError("The network gives the same vector for every picture.")
    if not network.normalised and np.abs(vectors).max() > MAX_MAGNITUDE:
        raise ExportError("The vectors are too large to travel as float16. Use --normalise.")
