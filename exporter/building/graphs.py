"""An ONNX graph in memory: reading it, running it and writing it out as an encoder."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from edge_sdk.base import Floats, replacing
from edge_sdk.encoder import Encoder, EncoderInfo, ort
from exporter.errors import ExportError, cause_of

Run = Callable[[Floats], Floats]
"""From one prepared picture (1, c, h, w) to the graph's raw output, flat."""


def read_graph(path: Path) -> onnx.ModelProto:
    content = path.read_bytes()
    try:
        return onnx.load_from_string(content)
    except Exception as error:  # protobuf's own.
        raise ExportError(f"{path} is not an ONNX file, or is damaged.") from error


def open_graph(model: onnx.ModelProto) -> Run:
    """Load a graph on one thread of the CPU."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors have no closer base.
        raise ExportError(f"onnxruntime cannot open the graph. {cause_of(error)}") from error
    name = session.get_inputs()[0].name

    def run(pixels: Floats) -> Floats:
        vector: Floats = session.run(None, {name: pixels})[0].ravel()
        return vector

    return run


def unit(vectors: Floats) -> Floats:
    """Scale along the last axis to unit length. Zero stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    scaled: Floats = vectors / np.maximum(lengths, np.finfo(np.float32).tiny)
    return scaled


def cosines(first: Floats, second: Floats) -> Floats:
    """Row by row. Two zero vectors agree; a row that is not finite gives NaN."""
    with np.errstate(invalid="ignore", over="ignore"):
        products: Floats = (unit(first) * unit(second)).sum(axis=1)
    products[~first.any(axis=1) & ~second.any(axis=1)] = 1
    return products.clip(-1, 1)


def probe_of(vector: Floats, *, normalised: bool) -> tuple[float, ...]:
    return tuple((unit(vector) if normalised else vector).tolist())


def write_encoder(model: onnx.ModelProto, info: EncoderInfo, output: Path) -> None:
    """Write the file, provided that it then opens as it would on a device."""
    onnx.helper.set_model_props(model, info.to_metadata())
    with replacing(output, private=False) as scratch:
        scratch.write_bytes(model.SerializeToString())
        Encoder.open(scratch, provider="cpu", threads=1, patches=None)
