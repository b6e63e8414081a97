"""Lets onnxruntime read an encoder's matrices where they lie in its file.

Given the file, onnxruntime copies the weights twice before it packs them for its kernels. Given a
model that names them as external data, at their places in that same file, it maps them, packs them
and lets go. The field numbers are those of https://github.com/onnx/onnx/blob/main/onnx/onnx.proto.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from edge_sdk.encoder.onnx_file import Reader, number_field, sized_field

_MODEL_GRAPH = 7
_GRAPH_NODE, _GRAPH_INITIALIZER = 1, 5
_NODE_INPUT, _NODE_OPERATOR = 1, 4
_TENSOR_NAME, _TENSOR_RAW_DATA, _TENSOR_EXTERNAL_DATA, _TENSOR_LOCATION = 8, 9, 13, 14
_EXTERNAL = 1

# Other operators would keep their weights mapped, and so go on depending on the file.
_PACKING = ("Gemm", "MatMul", "MatMulInteger")
_LEAST_BYTES = 128 * 1024

_Splice = tuple[int, int, bytes]  # Where a field starts and ends, and what takes its place.


def model_in_place(path: Path) -> bytes | None:
    """The model without its large matrices, for a file that `read_info` has passed.

    None if they are not most of the file, since the rest is copied once more this way.
    """
    with path.open("rb") as file:
        reader, size = Reader(file), os.fstat(file.fileno()).st_size
        graphs = [
            (reader.field_start, reader.position, end)
            for number, end in reader.sized_fields(size)
            if number == _MODEL_GRAPH
        ]
        if len(graphs) != 1:
            return None
        ((field_start, start, end),) = graphs
        reader.position = start
        packed = set(_packed_names(reader, end))
        reader.position = start
        tensors = list(_references(reader, file, end, packed, os.fsencode(path.name)))
        if sum(stop - begin for begin, stop, _ in tensors) < size / 2:
            return None
        graph = sized_field(_MODEL_GRAPH, _spliced(file, start, end, tensors))
        return _spliced(file, 0, size, [(field_start, end, graph)])


def _packed_names(reader: Reader, graph_end: int) -> Iterator[str]:
    for number, end in reader.sized_fields(graph_end):
        if number == _GRAPH_NODE:
            texts = [
                (part, reader.text(stop))
                for part, stop in reader.sized_fields(end)
                if part in (_NODE_INPUT, _NODE_OPERATOR)
            ]
            if dict(texts).get(_NODE_OPERATOR) in _PACKING:
                yield from [text for part, text in texts if part == _NODE_INPUT][1:2]


def _references(
    reader: Reader, file: BinaryIO, graph_end: int, names: set[str], location: bytes
) -> Iterator[_Splice]:
    for number, end in reader.sized_fields(graph_end):
        field_start, start = reader.field_start, reader.position
        if number != _GRAPH_INITIALIZER or end - start < _LEAST_BYTES:
            continue
        name, data = "", []
        for part, stop in reader.sized_fields(end):
            if part == _TENSOR_NAME:
                name = reader.text(stop)
            elif part == _TENSOR_RAW_DATA:
                data.append((reader.field_start, stop, _pointer(location, reader.position, stop)))
        if name in names and len(data) == 1:
            tensor = _spliced(file, start, end, data) + number_field(_TENSOR_LOCATION, _EXTERNAL)
            yield field_start, end, sized_field(_GRAPH_INITIALIZER, tensor)


def _pointer(location: bytes, start: int, end: int) -> bytes:
    entries = {b"location": location, b"offset": b"%d" % start, b"length": b"%d" % (end - start)}
    return b"".join(
        sized_field(_TENSOR_EXTERNAL_DATA, sized_field(1, key) + sized_field(2, value))
        for key, value in entries.items()
    )


def _spliced(file: BinaryIO, start: int, end: int, splices: Iterable[_Splice]) -> bytes:
    parts = []
    for cut, resume, replacement in (*splices, (end, end, b"")):
        file.seek(start)
        parts += [file.read(cut - start), replacement]
        start = resume
    return b"".join(parts)
