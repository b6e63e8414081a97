"""A look inside an ONNX file that steps over the weights.

A protobuf library would load them all, and the `onnx` package is not in the base install. The
field numbers are those of https://github.com/onnx/onnx/blob/main/onnx/onnx.proto.
"""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from edge_sdk.base.files import open_regular
from edge_sdk.errors import FormatError

MAX_FILE_BYTES = 2**31  # protobuf's own limit.
_MAX_TEXT_BYTES = 4 << 20
_MAX_FIELDS = 2_000_000  # DINOv2-small has under ten thousand.
_MAX_DEPTH = 100
_MAX_VARINT_BYTES = 10
_WINDOW_BYTES = 4096

# For each kind of message, the fields that can lead to a tensor or a node.
_NESTED = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
_MODEL_METADATA = 14
_TENSOR_EXTERNAL_DATA = 13
_NODE_OPERATOR = 4

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_DAMAGED = "It is not an ONNX file, or is cut short or damaged."


def read_metadata_props(path: Path) -> dict[str, str]:
    """The model's metadata. Raises `FormatError` if the model would open any other file."""
    with open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_FILE_BYTES:
            raise FormatError(f"It has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}.")
        reader = Reader(file)
        reader.check_self_contained("model", size, depth=0)
        reader.position = 0
        props = {}
        for number, end in reader.sized_fields(size):
            if number == _MODEL_METADATA:
                entry = {part: reader.text(stop) for part, stop in reader.sized_fields(end)}
                props[entry.get(1, "")] = entry.get(2, "")
        return props


def number_field(number: int, value: int) -> bytes:
    return varint(number << 3 | _VARINT) + varint(value)


def sized_field(number: int, content: bytes) -> bytes:
    return varint(number << 3 | _SIZED) + varint(len(content)) + content


def varint(value: int, *, at_least: int = 1) -> bytes:
    count = max(at_least, math.ceil(value.bit_length() / 7))
    return bytes(value >> 7 * n & 0x7F | (0x80 if n < count - 1 else 0) for n in range(count))


class Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.position = 0
        self._window, self._window_start = b"", 0
        self.field_start = 0
        self._fields_left = _MAX_FIELDS

    def check_self_contained(self, kind: str, end: int, *, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise FormatError(f"Its graphs are nested more than {_MAX_DEPTH} deep.")
        for number, stop in self.sized_fields(end):
            if number in _NESTED[kind]:
                self.check_self_contained(_NESTED[kind][number], stop, depth=depth + 1)
            elif (kind, number) == ("tensor", _TENSOR_EXTERNAL_DATA):
                raise FormatError("It refers to external data, and an encoder must be one file.")
            elif (kind, number) == ("node", _NODE_OPERATOR) and self.text(stop) == "EPContext":
                raise FormatError("It holds an EPContext node, which loads compiled code.")

    def sized_fields(self, end: int) -> Iterator[tuple[int, int]]:
        """Stop at the start of each text or nested message, and yield its number and its end."""
        while self.position < end:
            self._fields_left -= 1
            if self._fields_left < 0:
                raise FormatError(f"It has more than {_MAX_FIELDS:,} fields.")
            self.field_start = self.position
            number, encoding = divmod(self._varint(), 8)
            # protobuf would drop the high bits of a larger number, and see another field.
            if not 0 < number < 2**29 or encoding not in (_VARINT, _FIXED64, _SIZED, _FIXED32):
                raise FormatError(_DAMAGED)
            if encoding == _VARINT:
                self._varint()
                length = 0
            else:
                length = self._varint() if encoding == _SIZED else 8 if encoding == _FIXED64 else 4
            stop = self.position + length
            if stop > end:
                raise FormatError(_DAMAGED)
            if encoding == _SIZED:
                yield number, stop
            self.position = stop

    def text(self, end: int) -> str:
        length = end - self.position
        if length > _MAX_TEXT_BYTES:
            raise FormatError(f"It holds a text of more than {_MAX_TEXT_BYTES:,} bytes.")
        return self._ahead(length).decode(errors="replace")

    def _varint(self) -> int:
        at = self.position - self._window_start
        if 0 <= at < len(self._window) and (byte := self._window[at]) < 0x80:  # As nearly all are.
            self.position += 1
            return byte
        value = 0
        for place, byte in enumerate(self._ahead(_MAX_VARINT_BYTES)):
            value |= (byte & 0x7F) << 7 * place
            self.position += 1
            if byte < 0x80:
                return value
        raise FormatError(_DAMAGED)

    def _ahead(self, length: int) -> bytes:
        """The next bytes, or as many as there are. A call to the file for each would be slow."""
        at = self.position - self._window_start
        if not 0 <= at <= len(self._window) - length:
            self._file.seek(self.position)
            self._window = self._file.read(max(length, _WINDOW_BYTES))
            self._window_start, at = self.position, 0
        return self._window[at : at + length]
