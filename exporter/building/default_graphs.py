"""Writes the weightless graphs from which the base install makes the default encoder."""

import tempfile
from pathlib import Path

import onnx

from edge_sdk.base import write_file
from edge_sdk.encoder import graph_name, join_weightless
from exporter import build


def write_default_graph(folder: Path, size: int) -> Path:
    with tempfile.TemporaryDirectory() as scratch:
        build("dinov2-small", Path(scratch, "encoder.onnx"), size=size)
        model = onnx.load(Path(scratch, "encoder.onnx"))
    write_file(folder / graph_name(size), without_weights(model), private=False)
    return folder / graph_name(size)


def without_weights(model: onnx.ModelProto) -> bytes:
    """Empty the model of its weights. Shapes and lone numbers, such as GELU's, stay."""
    constants = [
        tensor
        for tensor in model.graph.initializer
        if tensor.data_type != onnx.TensorProto.FLOAT or not tensor.dims
    ]
    del model.graph.initializer[:]
    model.graph.initializer.extend(constants)
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    return join_weightless(graph, model.SerializeToString())
