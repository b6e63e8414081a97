"""Writes that survive a power cut: the old file or the new one, never half of either."""

import hashlib
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_ABANDONED_S = 600


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a scratch file that becomes `path` if the block succeeds, and vanishes if not.

    A private file is readable by its owner alone, from its first byte on.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{secrets.token_hex(6)}.part{path.suffix}")
    scratch.touch(0o600 if private else 0o666, exist_ok=False)
    try:
        yield scratch
        move_into_place(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def sweep_scratch(folder: Path) -> None:
    """Delete what `replacing` left when its process was killed. Live ones are written to often."""
    for scratch in folder.glob(".*.part.*"):
        with suppress(OSError):
            if time.time() - scratch.stat().st_mtime > _ABANDONED_S:
                scratch.unlink()


def write_file(path: Path, content: bytes, *, private: bool = False) -> None:
    with replacing(path, private=private) as scratch:
        scratch.write_bytes(content)


def move_into_place(finished: Path, path: Path) -> None:
    """Flush a finished file to the disk, then rename it."""
    with finished.open("rb+") as file:
        os.fsync(file.fileno())
    finished.replace(path)
    if os.name == "posix":  # The rename is durable only once its folder is flushed.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
