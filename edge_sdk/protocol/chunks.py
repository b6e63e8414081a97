"""Files that travel by their hash, a piece at a time."""

import hashlib
from dataclasses import dataclass

from edge_sdk.protocol.wire import Fields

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
    def read(cls, fields: Fields, *, limit: int = MAX_FILE_BYTES) -> "FileRef":
        return cls(fields.token("sha256", 32), fields.integer("size", 1, limit))
