"""Rewrites a float32 graph at a lower precision.

Signed weights can saturate on x86 without VNNI, and one file would then give different vectors on
different devices. So int8 takes the SDK's, which cannot, and qdq's are unsigned.
"""

import contextlib
import io
import logging
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edge_sdk.base import Floats
from edge_sdk.encoder import ort, quantise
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
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    graph, nodes, quantised = copy.graph, list[onnx.NodeProto](), set[str]()
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if (weights := _weights_of(node, tensors)) is None:
            nodes.append(node)
            continue
        x, out, biases = node.input[0], node.output[0], [*filter(None, node.input[2:])]
        x_steps, x_scale, x_zero = (f"{x}.{part}" for part in ("steps", "scale", "zero"))
        if x not in quantised:
            quantised.add(x)
            nodes.append(helper.make_node("DynamicQuantizeLinear", [x], [x_steps, x_scale, x_zero]))
        steps, scales, sums, floats, scale = (f"{out}.{part}" for part in "wsifk")
        arrays: dict[str, Any] = dict(zip((steps, scales), quantise(weights), strict=True))
        graph.initializer.extend(numpy_helper.from_array(arrays[name], name) for name in arrays)
        product = f"{out}.p" if biases else out
        nodes += [
            helper.make_node("MatMulInteger", [x_steps, steps, x_zero], [sums]),
            helper.make_node("Cast", [sums], [floats], to=onnx.TensorProto.FLOAT),
            helper.make_node("Mul", [x_scale, scales], [scale]),
            helper.make_node("Mul", [floats, scale], [product]),
            *(helper.make_node("Add", [product, bias], [out]) for bias in biases),
        ]
    unused = {name for node in graph.node for name in node.input} - _inputs_of(nodes)
    kept = [tensor for tensor in graph.initializer if tensor.name not in unused]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    _store_convolutions_as_int8(graph)
    return copy


def _weights_of(node: onnx.NodeProto, tensors: Mapping[str, onnx.TensorProto]) -> Floats | None:
    """Of shape (inputs, outputs), if the node is a plain product with a constant matrix."""
    if node.op_type not in ("Gemm", "MatMul") or node.input[1] not in tensors:
        return None
    weights = numpy_helper.to_array(tensors[node.input[1]])
    said = {one.name: helper.get_attribute_value(one) for one in node.attribute}
    scaled = said.get("transA") or said.get("alpha", 1) != 1 or said.get("beta", 1) != 1
    if scaled or weights.ndim != 2 or weights.dtype != np.float32:
        return None
    return weights.T if said.get("transB") else weights


def _inputs_of(nodes: Iterable[onnx.NodeProto]) -> set[str]:
    """Those of the graphs within them too."""
    names = set[str]()
    for node in nodes:
        names.update(node.input, *(_inputs_of(attribute.g.node) for attribute in node.attribute))
    return names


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
