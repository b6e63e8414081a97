"""Puts weights into an ONNX graph that was shipped without them, using numpy alone.

A weightless graph is an ONNX model whose graph is stored as its first field, with a length of
four bytes. Weights then go in as further entries at the end of that field. The field numbers are
those of https://github.com/onnx/onnx/blob/main/onnx/onnx.proto.
"""

from collections.abc import Iterable
from pathlib import Path

from edge_sdk.base.arrays import Floats
from edge_sdk.encoder.onnx_file import number_field, sized_field, varint

_MODEL_GRAPH = 7
_GRAPH_INITIALIZER = 5
_TENSOR_DIMS, _TENSOR_TYPE, _TENSOR_NAME, _TENSOR_RAW_DATA = 1, 2, 8, 9
_FLOAT32 = 1
_LENGTH_BYTES = 4  # Enough for 268 MB.


def join_weightless(graph: bytes, rest_of_model: bytes) -> bytes:
    """Lay out a serialised GraphProto and the ModelProto's other fields for `fill_graph`."""
    return _graph_header(len(graph)) + graph + rest_of_model


def fill_graph(weightless: bytes, weights: Iterable[tuple[str, Floats]], output: Path) -> None:
    start = len(_graph_header(0))
    length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(weightless[1:start]))
    with output.open("wb") as file:
        file.write(weightless[: start + length])
        for name, array in weights:
            file.write(sized_field(_GRAPH_INITIALIZER, _tensor(name, array)))
        filled = file.tell() - start
        file.write(weightless[start + length :])
        file.seek(0)
        file.write(_graph_header(filled))


def _graph_header(length: int) -> bytes:
    return varint(_MODEL_GRAPH << 3 | 2) + varint(length, at_least=_LENGTH_BYTES)


def _tensor(name: str, array: Floats) -> bytes:
    numbers = [*((_TENSOR_DIMS, side) for side in array.shape), (_TENSOR_TYPE, _FLOAT32)]
    return (
        b"".join(number_field(field, value) for field, value in numbers)
        + sized_field(_TENSOR_NAME, name.encode())
        + sized_field(_TENSOR_RAW_DATA, array.astype("<f4", copy=False).tobytes())
    )
