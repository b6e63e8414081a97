"""msgpack with limits, and typed access to what a stranger sent."""

import hashlib
import re

import msgpack
import numpy as np

from edge_sdk.base.arrays import Halves
from edge_sdk.base.fields import Checked
from edge_sdk.base.labels import clean_label
from edge_sdk.errors import FormatError, InputError

VERSION = 1
"""Of items, and of any format that has not outgrown its first version."""
MAX_MESSAGE_BYTES = 48 * 1024
MAX_DIMENSIONS = 8192
FLEET_ID_BYTES = 8

SPACE_ID = re.compile(r"\A[0-9a-z]{4,64}\Z")


def encode(version: int = VERSION, /, **fields: object) -> bytes:
    """Pack a versioned map, leaving out the fields that are None."""
    present = {name: value for name, value in fields.items() if value is not None}
    return msgpack.packb({"v": version, **present})


def digest(content: bytes) -> bytes:
    """The 16 bytes that identify a contribution, an edit or a prototype."""
    return hashlib.sha256(content).digest()[:16]


class Fields(Checked):
    """A decoded map, with getters for the values that this product's formats share."""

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
        if not SPACE_ID.match(value):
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
