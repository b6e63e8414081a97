"""From a torch module to a plain ONNX graph that old runtimes open."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator

import onnx
import torch
from torch import nn

from edge_sdk.encoder import INPUT, IR_VERSION, OPSET, OUTPUT
from exporter.errors import ExportError, cause_of


def trace(module: nn.Module, shape: tuple[int, ...]) -> onnx.ModelProto:
    """The graph for one input of `shape`, with nothing in it about this machine."""
    try:
        with _quietly():
            program = torch.onnx.export(
                module,
                (torch.zeros(shape),),
                input_names=[INPUT],
                output_names=[OUTPUT],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except Exception as error:  # Tracing runs the user's code.
        raise ExportError(
            f"torch cannot trace the network. {cause_of(error)}\n"
            "Its forward must use torch operations, and not branch on a tensor's values."
        ) from error
    assert program is not None  # Only the TorchScript exporter returns nothing.
    model: onnx.ModelProto = program.model_proto
    # torch keeps a newer opset, and only logs it, when it cannot convert an operator.
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    if opsets[""] != OPSET:
        raise ExportError(f"The network needs ONNX opset {opsets['']}; encoders use {OPSET}.")
    model.ir_version = IR_VERSION
    model.producer_name, model.producer_version = "edge-fewshot", ""
    del model.metadata_props[:]
    _strip_notes(model.graph)
    _disallow_zero(model.graph)
    model.graph.name = "encoder"
    return model


def _disallow_zero(graph: onnx.GraphProto) -> None:
    """DirectML refuses `allowzero` beside a -1. Where the shape holds no 0, it means nothing."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        shape = constants.get(node.input[1]) if node.op_type == "Reshape" else None
        if shape is not None and onnx.numpy_helper.to_array(shape).all():
            del node.attribute[:]


def _strip_notes(graph: onnx.GraphProto) -> None:
    """Drop torch's notes: they hold stack traces with local paths, and need IR version 10."""
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _strip_notes(attribute.g)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Silence torch's advice and partial graphs, and what onnxscript 0.6 prints among our JSON."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with (
            warnings.catch_warnings(),
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)
