"""A file on its way, in either direction: an encoder, a metric, a result or a round's weights.

The receiver's offset says where the next chunk starts, so any transfer goes on after a cut.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from edge_sdk.base.files import flush, move_into_place, partial_of, sha256_of
from edge_sdk.base.room import NoRoomError, noticing_a_full_disk, require_room
from edge_sdk.errors import FormatError
from edge_sdk.protocol.chunks import CHUNK_BYTES, FileRef
from edge_sdk.protocol.messages import Chunk, FetchRequest, PutRequest, Stored

# A power cut loses at most this much of a download.
_FLUSH_BYTES = 4 * 2**20
_DAMAGED = "The download does not match its hash, so it starts again."


class Download(ABC):
    """Collects a file in order. A chunk that is late, or comes twice, does no harm."""

    file: FileRef

    @property
    @abstractmethod
    def offset(self) -> int: ...

    @abstractmethod
    def add(self, data: bytes) -> None: ...

    @property
    def complete(self) -> bool:
        return self.offset >= self.file.size

    def request(self, id_: bytes, limit: int) -> FetchRequest:
        return FetchRequest(id_, self.file.sha256, self.offset, limit)

    def take(self, request: FetchRequest, chunk: Chunk) -> None:
        if (request.sha256, request.offset) == (self.file.sha256, self.offset):
            self.add(chunk.data)


class SmallDownload(Download):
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


class FileDownload(Download):
    """On the disk, where a later run finds it and goes on.

    If the rest does not fit, at the start or later, it frees what it has and raises `NoRoomError`.
    """

    def __init__(self, file: FileRef, target: Path, what: str = "the weights") -> None:
        self.file = file
        self._target = target
        self._partial = partial_of(target)
        self._what = what
        if not self.complete:
            with self._needing_room():
                pass

    @property
    def offset(self) -> int:
        try:
            return self._partial.stat().st_size
        except FileNotFoundError:
            return 0

    def add(self, data: bytes) -> None:
        with self._needing_room():
            self._partial.parent.mkdir(parents=True, exist_ok=True)
            with self._partial.open("ab") as file:
                file.write(data)
                if file.tell() % _FLUSH_BYTES < len(data):
                    file.flush()
                    flush(file.fileno())

    def finish(self) -> Path:
        if sha256_of(self._partial) != self.file.sha256.hex():
            self._partial.unlink()
            raise FormatError(_DAMAGED)
        move_into_place(self._partial, self._target)
        return self._target

    @contextmanager
    def _needing_room(self) -> Iterator[None]:
        folder = self._partial.parent
        try:
            require_room(folder, self.file.size - self.offset, self._what)
            with noticing_a_full_disk(folder, self._what):
                yield
        except NoRoomError:
            self._partial.unlink(missing_ok=True)
            require_room(folder, self.file.size, self._what)  # The figures that hold from here on.
            raise


@dataclass
class Upload:
    file: FileRef
    path: Path
    about: bytes
    """Tells the server what the file is for."""
    offset: int = 0

    @property
    def complete(self) -> bool:
        return self.offset >= self.file.size

    def request(self, id_: bytes, limit: int) -> PutRequest:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return PutRequest(id_, self.about, self.offset, file.read(min(limit, CHUNK_BYTES)))

    def take(self, request: PutRequest, stored: Stored) -> None:
        if request.update == self.about:
            self.offset = stored.offset
