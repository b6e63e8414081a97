"""Measures what the SDK needs, beside the checkpoint, to make the default encoder at any size."""

import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
from safetensors.numpy import save

from edge_sdk.base import Floats, Progress, write_file
from edge_sdk.encoder import (
    DEFAULT_SIZE,
    NORMED,
    PATCHES_SIZE,
    SIZES,
    EncoderInfo,
    measure_background,
    ort,
    prepare,
)
from exporter.backbones.dinov2 import open_dinov2_small
from exporter.building.export import export_network
from exporter.building.network import Network
from exporter.options import Options

# How much of a channel's loudness moves from the input to the weights, as in SmoothQuant (Xiao et
# al. 2023). Weights have a scale for each column, so they can take more than half.
_MOVED = 0.75


def write_catalogue(output: Path, progress: Progress) -> None:
    backbone, arrays, spaces = open_dinov2_small(None), {"loudness": _loudness()}, []
    for done, size in enumerate(SIZES, 1):
        info = _measure(Network.from_backbone(backbone, Options(size=size)))
        spaces.append(info.space)
        arrays[f"{size}.probe"] = np.array(info.probe, np.float32)
        for kind, rows in vars(info.background).items():
            arrays[f"{size}.{kind}"] = np.frombuffer(rows, "<f2")
        progress("Measuring", done, len(SIZES))
    info = _measure(Network.from_backbone(backbone, Options(size=PATCHES_SIZE)).for_patches())
    arrays["patches.probe"] = np.array(info.probe, np.float32)
    metadata = {"spaces": json.dumps(spaces), "patches": info.space}
    write_file(output, save(arrays, metadata), private=False)


def _measure(network: Network) -> EncoderInfo:
    with tempfile.TemporaryDirectory() as scratch:
        return export_network(network, Path(scratch, "encoder.onnx")).info


def _loudness() -> Floats:
    """From generated pictures, so that it favours nobody's photographs."""
    backbone = open_dinov2_small(None)
    preprocessing = Network.from_backbone(backbone, Options()).preprocessing
    model = onnx.load_from_string(backbone.written(DEFAULT_SIZE))
    *norms, _ = (n.output[0] for n in model.graph.node if n.op_type == "LayerNormalization")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in norms)
    session, peaks = ort.InferenceSession(model.SerializeToString()), []

    def listen(pixels: Floats) -> Floats:
        vector, *outputs = session.run(None, {model.graph.input[0].name: pixels})
        peaks.append([np.abs(output).max(axis=0) for output in outputs])
        return np.asarray(vector[0])

    measure_background(lambda picture: listen(prepare(picture, preprocessing)))
    checkpoint, usage = backbone.checkpoint(), []
    for block in map(checkpoint.block, range(checkpoint.depth)):
        for layers in NORMED.values():
            weights = np.abs(np.vstack([block[f"{layer}.weight"] for layer in layers]))
            usage.append(np.sqrt(np.square(weights / weights.max(axis=1, keepdims=True)).mean(0)))
    loudness = (np.max(peaks, axis=0) + 1e-4) ** _MOVED / np.array(usage) ** (1 - _MOVED)
    return np.asarray(loudness, np.float32).reshape(checkpoint.depth, len(NORMED), -1)
