"""The encoders in a server's home. No byte is handed out that does not match its file's hash."""

import hashlib
import logging
import time
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from edge_sdk.base import (
    copy_file,
    has_hash,
    noticing_a_full_disk,
    replacing,
    require_room,
    sha256_of,
    sweep_scratch,
)
from edge_sdk.protocol import CHUNK_BYTES, FileRef

_BLOCK_BYTES = 2**16
_LOOK_AGAIN_S = 60.0
_WHAT = "the encoder"

log = logging.getLogger(__name__)


class EncoderFiles:
    """Each is named by its SHA-256. Hold the plan's lock to add or delete one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._checksums: dict[bytes, list[int]] = {}
        self._damaged: dict[bytes, tuple[object, float]] = {}
        self._unreported: set[bytes] = set()

    def path(self, sha256: bytes) -> Path:
        return self._folder / f"{sha256.hex()}.onnx"

    def is_whole(self, sha256: bytes) -> bool:
        return has_hash(self.path(sha256), sha256.hex())

    def whole_ones(self) -> list[FileRef]:
        return [
            FileRef(bytes.fromhex(file.stem), file.stat().st_size)
            for file in sorted(self._folder.glob("[!.]*.onnx"))
            if has_hash(file, file.stem)
        ]

    def read_chunk(self, sha256: bytes, offset: int) -> bytes | None:
        """None if the file is missing or damaged. It is served again as soon as it is repaired."""
        for _ in range(2):
            if (checksums := self._checksums.get(sha256) or self._check(sha256)) is None:
                break
            first, skipped = divmod(offset, _BLOCK_BYTES)
            expected = checksums[first : (offset + CHUNK_BYTES - 1) // _BLOCK_BYTES + 1]
            with suppress(OSError), self.path(sha256).open("rb") as file:
                file.seek(first * _BLOCK_BYTES)
                blocks = [file.read(_BLOCK_BYTES) for _ in expected]
                if list(map(zlib.crc32, blocks)) == expected:
                    return b"".join(blocks)[skipped : skipped + CHUNK_BYTES]
            del self._checksums[sha256]
        return None

    def newly_damaged(self) -> set[bytes]:
        """The files that `read_chunk` has found damaged since the last call."""
        found, self._unreported = self._unreported, set()
        return found

    def keep(self, source: Path) -> FileRef:
        file = FileRef(bytes.fromhex(sha256_of(source)), source.stat().st_size)
        if not self.is_whole(file.sha256):
            self._clear_for(file)
            with noticing_a_full_disk(self._folder, _WHAT):
                copy_file(source, self.path(file.sha256), sha256=file.sha256.hex())
        return file

    def receive(self, file: FileRef, pieces: Iterable[bytes]) -> None:
        """Pieces that do not make up the file leave it missing."""
        self._clear_for(file)
        with (
            suppress(_WrongPiecesError),
            noticing_a_full_disk(self._folder, _WHAT),
            replacing(self.path(file.sha256)) as scratch,
        ):
            with scratch.open("wb") as output:
                output.writelines(pieces)
            if not has_hash(scratch, file.sha256.hex()):
                raise _WrongPiecesError

    def keep_only(self, needed: Collection[bytes]) -> None:
        for file in set(self._folder.glob("[!.]*.onnx")) - set(map(self.path, needed)):
            file.unlink()

    def _clear_for(self, file: FileRef) -> None:
        sweep_scratch(self._folder)
        self.path(file.sha256).unlink(missing_ok=True)
        require_room(self._folder, file.size, _WHAT)

    def _check(self, sha256: bytes) -> list[int] | None:
        """Hash the file, and note a checksum for each block, which shows any later damage."""
        path, state = self.path(sha256), None
        with suppress(OSError):
            found = path.stat()
            state = found.st_ino, found.st_size, found.st_ctime_ns
        last_state, again_at = self._damaged.get(sha256, (None, 0))
        if state == last_state and time.monotonic() < again_at:
            return None
        digest, checksums = hashlib.sha256(), []
        with suppress(OSError), path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                digest.update(block)
                checksums.append(zlib.crc32(block))
        if digest.digest() == sha256:
            if self._damaged.pop(sha256, None):
                log.info("The encoder %s is whole again.", path)
            self._checksums[sha256] = checksums
            return checksums
        if sha256 not in self._damaged:
            log.error("%s", describe_damage(path))
        self._damaged[sha256] = state, time.monotonic() + _LOOK_AGAIN_S
        self._unreported.add(sha256)
        return None


def describe_damage(path: Path) -> str:
    return (
        f"The encoder {path} is {'damaged' if path.exists() else 'missing'}, so devices cannot "
        "fetch it. Give its original to `broker-server rollout stage` again."
    )


class _WrongPiecesError(Exception):
    pass
