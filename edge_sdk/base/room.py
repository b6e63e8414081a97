"""Keeps large files from filling a disk, since a full one can neither learn nor sync."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edge_sdk.errors import StorageError

RESERVE_BYTES = 32_000_000
"""What no large file may take. A small disk keeps a quarter of itself instead."""
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class NoRoomError(StorageError, OSError):
    """Something does not fit on the disk. It is an `OSError`, like the failure it forestalls."""

    _KIND = "no-room"


def free_and_reserve(folder: Path) -> tuple[int, int] | None:
    """In bytes, for a folder that need not exist yet. None if its file system does not tell."""
    with suppress(OSError):
        usage = shutil.disk_usage(next(filter(Path.exists, (folder, *folder.absolute().parents))))
        if usage.total:
            return usage.free, min(RESERVE_BYTES, usage.total // 4)
    return None


def has_room(folder: Path, size: int = 0, *, share_of_reserve: float = 1) -> bool:
    """Whether `size` more bytes would leave the reserve, or that share of it."""
    free, reserve = free_and_reserve(folder) or (size, 0)
    return free - size >= reserve * share_of_reserve


def require_room(folder: Path, size: int, what: str) -> None:
    free, reserve = free_and_reserve(folder) or (size, 0)
    if free - size < reserve:
        raise NoRoomError(
            f"There is no room for {what}: it needs {_mb(size)}, another {_mb(reserve)} must "
            f"stay free, and the disk has {_mb(free)}. Make room on the disk of {folder}."
        )


@contextmanager
def noticing_a_full_disk(folder: Path, what: str) -> Iterator[None]:
    """For what `require_room` cannot foresee: another writer, or a quota."""
    try:
        yield
    except OSError as error:
        if error.errno not in _FULL:
            raise
        raise NoRoomError(
            f"There is no room for {what}: the disk is full ({error.strerror}). "
            f"Make room on the disk of {folder}."
        ) from error


def _mb(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
