"""Writes an ONNX file a tensor at a time, since the `onnx` package is not in the base install.

The field numbers are those of https://github.com/onnx/onnx/blob/main/onnx/onnx.proto.
"""

import struct
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from edge_sdk.encoder.onnx_file import number_field, sized_field, varint

# onnxruntime opens these from 1.14 on.
OPSET, IR_VERSION = 18, 8
INPUT, OUTPUT = "pixels", "vector"
FLOAT32 = 1

_TYPES = {"float32": FLOAT32, "int8": 3, "int64": 7}
_MODEL_GRAPH = 7
_GRAPH_NODE, _GRAPH_NAME, _GRAPH_INITIALIZER, _GRAPH_INPUT, _GRAPH_OUTPUT = 1, 2, 5, 11, 12
_LENGTH_BYTES = 5  # Any length fits, so it can be filled in last.

Attribute = int | float | Sequence[int]


class GraphWriter:
    """Values are known by their names, which `tensor` and `node` give."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._numbers = count()
        self._start = file.write(_graph_header(0))

    def tensor(self, array: NDArray[Any]) -> str:
        name = f"tensor{next(self._numbers)}"
        content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        fields = [number_field(1, side) for side in array.shape]
        fields += [number_field(2, _TYPES[array.dtype.name]), _text(8, name)]
        self._add(_GRAPH_INITIALIZER, *fields, sized_field(9, content))
        return name

    def integers(self, *values: int) -> str:
        return self.tensor(np.array(values, np.int64))

    def node(self, operator: str, *inputs: str, output: str = "", **attributes: Attribute) -> str:
        output = output or f"{operator}{next(self._numbers)}"
        self.node_of_several(operator, inputs, [output], attributes)
        return output

    def node_of_several(
        self,
        operator: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        attributes: Mapping[str, Attribute],
    ) -> None:
        self._add(
            _GRAPH_NODE,
            *(_text(1, name) for name in inputs),
            *(_text(2, name) for name in outputs),
            _text(3, outputs[0]),
            _text(4, operator),
            *(sized_field(5, _attribute(*one)) for one in attributes.items()),
        )

    def finish(
        self, shape: Sequence[int], output: Sequence[int], metadata: Mapping[str, str]
    ) -> None:
        self._add(_GRAPH_NAME, b"encoder")
        self._add(_GRAPH_INPUT, _value(INPUT, shape))
        self._add(_GRAPH_OUTPUT, _value(OUTPUT, output))
        file, length = self._file, self._file.tell() - self._start
        file.write(number_field(1, IR_VERSION) + _text(2, "edge-fewshot"))
        file.write(sized_field(8, _text(1, "") + number_field(2, OPSET)))
        for key, value in metadata.items():
            file.write(sized_field(14, _text(1, key) + _text(2, value)))
        file.seek(0)
        file.write(_graph_header(length))

    def _add(self, number: int, *parts: bytes) -> None:
        self._file.write(sized_field(number, b"".join(parts)))


def _graph_header(length: int) -> bytes:
    return varint(_MODEL_GRAPH << 3 | 2) + varint(length, at_least=_LENGTH_BYTES)


def _text(number: int, text: str) -> bytes:
    return sized_field(number, text.encode())


def _attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, float):
        kind, content = 1, varint(2 << 3 | 5) + struct.pack("<f", value)
    elif isinstance(value, int):
        kind, content = 2, number_field(3, value)
    else:
        kind, content = 7, b"".join(number_field(8, one) for one in value)
    return _text(1, name) + content + number_field(20, kind)


def _value(name: str, shape: Sequence[int]) -> bytes:
    sides = b"".join(sized_field(1, number_field(1, side)) for side in shape)
    tensor = number_field(1, FLOAT32) + sized_field(2, sides)
    return _text(1, name) + sized_field(2, sized_field(1, tensor))
