"""Files that travel by their hash, a piece at a time."""

import hashlib
from dataclasses import dataclass

from edge_sdk.errors import FormatError
from edge_sdk.protocol.wire import Fields

SHA256_BYTES = 32
CHUNK_BYTES = 47 * 1024
# ONNX files end at 2 GiB.
MAX_FILE_BYTES = 2**31


@dataclass(frozen=True)
class FileRef:
    sha256: bytes
    size: int

    @classmethod
    def of(cls, content: bytes) -> "FileRef":
        return cls(hashlib.sha256(content).digest(), len(content))

    def fields(self) -> dict[str, object]:
        return {"sha256": self.sha256, "size": self.size}

    @classmethod
    def read(cls, fields: Fields) -> "FileRef":
        file = cls(fields.get("sha256", bytes), fields.get("size", int))
        file.check()
        return file

    def check(self, limit: int = MAX_FILE_BYTES) -> None:
        if len(self.sha256) != SHA256_BYTES or not 1 <= self.size <= limit:
            raise FormatError(f"A file needs a SHA-256 and a size of 1 to {limit:,} bytes.")
