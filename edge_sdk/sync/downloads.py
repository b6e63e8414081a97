"""Where the chunks of a file collect."""

import os
from pathlib import Path
from typing import Protocol

from edge_sdk.errors import FormatError
from edge_sdk.files import move_into_place, sha256_of
from edge_sdk.protocol.chunks import FileRef

# A power cut loses at most this much of a download.
_FLUSH_BYTES = 4 * 2**20
_DAMAGED = "The download does not match its hash, so it starts again."


class Download(Protocol):
    file: FileRef

    @property
    def offset(self) -> int: ...

    def add(self, data: bytes) -> None: ...


class SmallDownload:
    """In memory."""

    def __init__(self, file: FileRef) -> None:
        self.file = file
        self._content = b""

    @property
    def offset(self) -> int:
        return len(self._content)

    def add(self, data: bytes) -> None:
        self._content += data

    def finish(self) -> bytes:
        if FileRef.of(self._content) != self.file:
            raise FormatError(_DAMAGED)
        return self._content


class FileDownload:
    """On the disk, where a later run finds it and goes on."""

    def __init__(self, file: FileRef, target: Path) -> None:
        self.file = file
        self._target = target
        self._partial = target.with_suffix(".partial")

    @property
    def offset(self) -> int:
        return self._partial.stat().st_size if self._partial.exists() else 0

    def add(self, data: bytes) -> None:
        self._partial.parent.mkdir(parents=True, exist_ok=True)
        with self._partial.open("ab") as file:
            file.write(data)
            if file.tell() % _FLUSH_BYTES < len(data):
                file.flush()
                os.fsync(file.fileno())

    def finish(self) -> Path:
        if sha256_of(self._partial) != self.file.sha256.hex():
            self._partial.unlink()
            raise FormatError(_DAMAGED)
        move_into_place(self._partial, self._target)
        return self._target

    def set_aside(self) -> None:
        """Undo `finish`: a later run can try the file again without fetching it again."""
        self._target.replace(self._partial)
