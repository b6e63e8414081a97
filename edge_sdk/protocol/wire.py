"""msgpack with limits, and typed access to what a stranger sent."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgpack
import numpy as np

from edge_sdk.base.arrays import Halves
from edge_sdk.base.labels import clean_label
from edge_sdk.errors import FormatError, InputError

VERSION = 1
"""Of items, and of any format that has not outgrown its first version."""
MAX_MESSAGE_BYTES = 48 * 1024
MAX_DIMENSIONS = 8192
MAX_INTEGER = 2**53
FLEET_ID_BYTES = 8

T = TypeVar("T")

_SPACE = re.compile(r"[0-9a-z]{4,64}")


def encode(version: int = VERSION, /, **fields: object) -> bytes:
    """Pack a versioned map, leaving out the fields that are None."""
    present = {name: value for name, value in fields.items() if value is not None}
    return msgpack.packb({"v": version, **present})


def digest(content: bytes) -> bytes:
    """The 16 bytes that identify a contribution, an edit or a prototype."""
    return hashlib.sha256(content).digest()[:16]


class Fields:
    """A decoded map. Each getter raises `FormatError` unless the field is as it should be."""

    def __init__(self, values: object, what: str) -> None:
        if not isinstance(values, dict):
            raise FormatError(f"The {what} is not a map.")
        self._values: Mapping[str, Any] = values
        self.what = what

    @classmethod
    def unpack(cls, content: bytes, what: str, *, limit: int = MAX_MESSAGE_BYTES) -> "Fields":
        """Read a map of any version."""
        if len(content) > limit:
            raise FormatError(f"The {what} has {len(content):,} bytes; the limit is {limit:,}.")
        try:
            return cls(msgpack.unpackb(content), what)
        except (ValueError, TypeError, OverflowError, msgpack.UnpackException) as error:
            raise FormatError(f"The {what} is not valid msgpack.") from error

    @classmethod
    def decode(
        cls, content: bytes, what: str, *, limit: int = MAX_MESSAGE_BYTES, newest: int = VERSION
    ) -> "Fields":
        """Read a map of a version that this release knows."""
        fields = cls.unpack(content, what, limit=limit)
        fields.check_version(newest)
        return fields

    def check_version(self, newest: int = VERSION) -> None:
        if not 1 <= (version := self.get("v", int)) <= newest:
            raise FormatError(
                f"The {self.what} has format version {version}; this release reads up to {newest}."
            )

    def __contains__(self, name: str) -> bool:
        return self._values.get(name) is not None

    def wrong(self, name: str, problem: str) -> FormatError:
        return FormatError(f"The {self.what}'s field '{name}' {problem}.")

    def get(self, name: str, kind: type[T], default: T | None = None) -> T:
        value = self._values.get(name)
        if value is None:
            if default is None:
                raise self.wrong(name, "is missing")
            return default
        if type(value) is not kind:
            raise self.wrong(name, f"is {type(value).__name__}, not {kind.__name__}")
        return value

    def integer(
        self, name: str, low: int = 0, high: int = MAX_INTEGER, *, default: int | None = None
    ) -> int:
        value = self.get(name, int, default)
        if not low <= value <= high:
            raise self.wrong(name, f"is {value}, outside {low:,} to {high:,}")
        return value

    def number(self, name: str, low: float, high: float, *, default: float | None = None) -> float:
        value = self._values.get(name)
        number = float(value) if type(value) is int else self.get(name, float, default)
        if not low <= number <= high:
            raise self.wrong(name, f"is {number}, outside {low} to {high}")
        return number

    def token(self, name: str, size: int) -> bytes:
        """Exactly `size` bytes: an id or a hash."""
        value = self.get(name, bytes)
        if len(value) != size:
            raise self.wrong(name, f"has {len(value)} bytes, not {size}")
        return value

    def optional_token(self, name: str, size: int) -> bytes | None:
        return self.token(name, size) if name in self else None

    def tokens(self, name: str, size: int) -> tuple[bytes, ...]:
        """Ids or hashes that stand end to end in one bin; none if it is absent."""
        joined = self.get(name, bytes, b"")
        if len(joined) % size:
            raise self.wrong(name, f"is not entries of {size} bytes")
        return tuple(joined[at : at + size] for at in range(0, len(joined), size))

    def space(self, name: str) -> str:
        value = self.get(name, str)
        if not _SPACE.fullmatch(value):
            raise self.wrong(name, "is not a space id")
        return value

    def label(self, name: str, *, optional: bool = False) -> str:
        """A label in its one spelling; "" if it is optional and absent."""
        if optional and name not in self:
            return ""
        value = self.get(name, str)
        try:
            if clean_label(value) == value:
                return value
        except InputError:
            pass
        raise self.wrong(name, "is empty, too long, untrimmed or not in Unicode NFC")

    def halves(self, name: str) -> Halves:
        """Finite little-endian float16 numbers, as a flat read-only array."""
        value = self.get(name, bytes)
        if len(value) % 2:
            raise self.wrong(name, "has an odd number of bytes")
        numbers: Halves = np.frombuffer(value, "<f2")
        if not np.isfinite(numbers).all():
            raise self.wrong(name, "holds NaN or infinity")
        return numbers

    def items(self, name: str, kind: type[T]) -> list[T]:
        """A list of one type; empty if absent."""
        values = self.get(name, list, [])
        if any(type(value) is not kind for value in values):
            raise self.wrong(name, f"holds something other than {kind.__name__}")
        return values

    def child(self, name: str) -> "Fields":
        return Fields(self.get(name, dict), f"{self.what}'s {name}")

    def children(self, name: str) -> list["Fields"]:
        return [Fields(item, f"{self.what}'s {name}") for item in self.items(name, dict)]
