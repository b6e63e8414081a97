"""Rewrites a float32 graph at a lower precision, with onnxruntime's tools.

Where the CPU multiplies integers, both factors are unsigned: signed weights saturate on x86
without VNNI, and one file would then give different vectors on different devices.
"""

import contextlib
import io
import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edge_sdk.base import Floats
from edge_sdk.encoder import ort
from exporter.errors import ExportError, cause_of

_WEIGHTED = ["Conv", "Gemm", "MatMul"]


def to_float16(model: onnx.ModelProto) -> onnx.ModelProto:
    def convert(source: Path, target: Path) -> None:
        halved = _tool("transformers.float16").convert_float_to_float16(
            onnx.load(source), keep_io_types=True
        )
        graph = _tool("quantization.onnx_model").ONNXModel(halved)
        graph.topological_sort()  # The converter appends its casts at the end.
        onnx.save(graph.model, target)

    return _through_files(model, convert)


def to_int8(model: onnx.ModelProto) -> onnx.ModelProto:
    """Matrix products scale their inputs as they run. Convolutions are only stored as int8."""

    def convert(source: Path, target: Path) -> None:
        tools = _tool("quantization")
        tools.quantize_dynamic(
            source,
            target,
            op_types_to_quantize=["MatMul"],  # It turns Gemm into MatMul first.
            per_channel=True,
            weight_type=tools.QuantType.QUInt8,
        )

    copy = _through_files(model, convert)
    _store_convolutions_as_int8(copy.graph)
    return copy


def to_qdq(model: onnx.ModelProto, inputs: Sequence[Floats], *, whole: bool) -> onnx.ModelProto:
    """8 bits throughout, or only at the inputs of the layers that have weights.

    A transformer needs the second: a few huge values in its residual stream leave 8 bits no
    room for the rest.
    """
    constants = {tensor.name for tensor in model.graph.initializer}
    weightless = [node.name for node in model.graph.node if constants.isdisjoint(node.input)]

    def convert(source: Path, target: Path) -> None:
        tools = _tool("quantization")
        tools.quantize_static(
            source,
            target,
            _Calibration(model, inputs),
            op_types_to_quantize=None if whole else _WEIGHTED,
            nodes_to_exclude=None if whole else weightless,
            per_channel=True,
            activation_type=tools.QuantType.QUInt8,
            weight_type=tools.QuantType.QUInt8,
            extra_options={"OpTypesToExcludeOutputQuantization": [] if whole else _WEIGHTED},
        )

    return _through_files(model, convert)


def to_qnn(model: onnx.ModelProto, inputs: Sequence[Floats]) -> onnx.ModelProto:
    """Every tensor quantised, as Qualcomm's NPU wants: 16-bit activations and 8-bit weights."""

    def convert(source: Path, target: Path) -> None:
        tools, qnn = _tool("quantization"), _tool("quantization.execution_providers.qnn")
        qnn.qnn_preprocess_model(source, source)
        config = qnn.get_qnn_qdq_config(
            source,
            _Calibration(model, inputs),
            activation_type=tools.QuantType.QUInt16,
            weight_type=tools.QuantType.QInt8,
            per_channel=True,
        )
        tools.quantize(source, target, config)

    return _through_files(model, convert)


class _Calibration:
    """Has the shape of onnxruntime's CalibrationDataReader."""

    def __init__(self, model: onnx.ModelProto, inputs: Sequence[Floats]) -> None:
        self._feeds = iter([{model.graph.input[0].name: pixels} for pixels in inputs])

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)


def _store_convolutions_as_int8(graph: onnx.GraphProto) -> None:
    """The runtime folds these back to float32 at load. ConvInteger is no faster, and far worse."""
    kernels = {node.input[1] for node in graph.node if node.op_type == "Conv"}
    for tensor in [tensor for tensor in graph.initializer if tensor.name in kernels]:
        name, weights = tensor.name, numpy_helper.to_array(tensor)
        peaks = np.abs(weights).max(axis=tuple(range(1, weights.ndim)), keepdims=True)
        scales = np.maximum(peaks / 127, np.finfo(np.float32).tiny)
        steps = (weights / scales).round().astype(np.int8)
        tensor.CopyFrom(numpy_helper.from_array(steps, f"{name}_int8"))
        graph.initializer.append(numpy_helper.from_array(scales, f"{name}_scales"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}_steps", f"{name}_scales"], [name]))
        graph.node.insert(
            0,
            helper.make_node(
                "Cast", [f"{name}_int8"], [f"{name}_steps"], to=onnx.TensorProto.FLOAT
            ),
        )


def _tool(name: str) -> Any:
    """Imported by way of `ort`, which has switched telemetry off."""
    return import_module(f"{ort.__name__}.{name}")


def _through_files(
    model: onnx.ModelProto, convert: Callable[[Path, Path], None]
) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder, _quietly():
        source, target = Path(folder, "source.onnx"), Path(folder, "target.onnx")
        onnx.save(model, source)
        try:
            convert(source, target)
        except OSError:
            raise
        except Exception as error:  # The tools raise whatever they meet.
            raise ExportError(f"onnxruntime cannot convert the graph. {cause_of(error)}") from error
        copy = onnx.load(target)
    # The tools import every domain that this runtime knows, and older runtimes refuse those.
    used = {"", *(node.domain for node in copy.graph.node)}
    opsets = [opset for opset in copy.opset_import if opset.domain in used]
    del copy.opset_import[:]
    copy.opset_import.extend(opsets)
    copy.ir_version = helper.find_min_ir_version_for(opsets, ignore_unknown=True)
    del copy.graph.value_info[:]
    return copy


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The tools advise through print and the root logger. The copy is judged by its vectors."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(disabled)
