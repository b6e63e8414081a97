"""Files: locks, reads that no pipe holds up, and writes that a power cut never leaves half done."""

import errno
import hashlib
import os
import secrets
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from edge_sdk.errors import StorageError

LOCK_TIMEOUT_S = 60.0
_ABANDONED_S = 600
_READERS_S = 5.0
_KINDS = {
    stat.S_IFDIR: "a folder",
    stat.S_IFIFO: "a pipe",
    stat.S_IFCHR: "a device",
    stat.S_IFBLK: "a device",
    stat.S_IFSOCK: "a socket",
}


class BusyError(StorageError):
    """Another command holds a lock for longer than this one waits."""

    _KIND = "busy"


@contextmanager
def locking(lock_file: Path, doing: str, *, timeout_s: float | None = None) -> Iterator[None]:
    """Keep out other threads and processes. `doing` says what they would be doing, if it fails."""
    from filelock import FileLock, Timeout  # Imports asyncio, which would slow every start.

    lock = FileLock(lock_file, timeout=LOCK_TIMEOUT_S if timeout_s is None else timeout_s)
    try:
        lock.acquire()
    except Timeout:
        raise BusyError(f"Another command is {doing}. Try again once it has ended.") from None
    except OSError as error:
        raise StorageError(f"Cannot write in {lock_file.parent}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def replacing(path: Path, *, private: bool = True) -> Iterator[Path]:
    """Yield a scratch file that becomes `path` if the block succeeds, and vanishes if not.

    A private file is readable by its owner alone, from its first byte on, as is a folder that is
    made for it.
    """
    path.parent.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
    scratch = path.with_name(f".{secrets.token_hex(6)}.part{path.suffix}")
    scratch.touch(0o600 if private else 0o666, exist_ok=False)
    try:
        yield scratch
        move_into_place(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def keep_private(path: Path) -> None:
    """Give its owner alone a file or a folder that is open to every user.

    One that is shared with a group only is somebody's choice, and stays. So do a link, and what
    cannot be changed, as on a read-only disk.
    """
    with suppress(OSError):
        mode = path.lstat().st_mode
        if os.name == "posix" and mode & stat.S_IRWXO and not stat.S_ISLNK(mode):
            if stat.S_ISDIR(mode):  # Its content first, so that the next try ends a cut one's work.
                for inner in path.iterdir():
                    keep_private(inner)
            path.chmod(mode & stat.S_IRWXU)


def sweep_scratch(folder: Path) -> None:
    """Delete what `replacing` left when its process was killed. Live ones are written to often."""
    for scratch in folder.glob(".*.part.*"):
        with suppress(OSError):
            if time.time() - scratch.stat().st_mtime > _ABANDONED_S:
                scratch.unlink()


def write_file(path: Path, content: bytes, *, private: bool = True) -> None:
    with replacing(path, private=private) as scratch:
        scratch.write_bytes(content)


def append_file(path: Path, content: bytes) -> None:
    """Owner-only, and on the disk when this returns. Several processes may do it at once."""
    with open(path, "ab", buffering=0, opener=partial(os.open, mode=0o600)) as file:
        file.write(content)
        flush(file.fileno())


def copy_file(source: Path, path: Path, *, sha256: str) -> None:
    """The copy has this hash, or is not made. It is for encoders, which are not private."""
    with replacing(path, private=False) as scratch:
        shutil.copyfile(source, scratch)
        if sha256_of(scratch) != sha256:
            raise StorageError(f"{source} changed while it was being copied. Try again.")


def move_into_place(finished: Path, path: Path) -> None:
    """Flush a finished file to the disk, then rename it."""
    with finished.open("rb+") as file:
        flush(file.fileno())
    deadline = time.monotonic() + (_READERS_S if sys.platform == "win32" else 0)
    while True:
        try:
            finished.replace(path)
            break
        except PermissionError:  # Windows replaces no file that a reader or a scanner has open.
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.02)
    flush_folder(path.parent)


def flush(descriptor: int) -> None:
    """On macOS, `fsync` leaves the data in the drive's cache."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # Some file systems lack it.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def flush_folder(path: Path) -> None:
    """A rename is durable only once its folder is flushed."""
    if os.name == "posix":
        folder = os.open(path, os.O_RDONLY)
        try:
            flush(folder)
        finally:
            os.close(folder)


def has_hash(path: Path, sha256: str) -> bool:
    """False too if the file is missing, or the disk cannot read it."""
    try:
        return sha256_of(path) == sha256
    except OSError:
        return False


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def open_regular(path: Path) -> BinaryIO:
    """As `path.open("rb")`, which would wait for ever on a pipe, and read a device for ever."""
    require_regular(path)
    return path.open("rb")


def require_regular(path: str | Path) -> None:
    """For a path that a library opens. Raises `OSError`, whose `strerror` says what is there."""
    if kind := irregular_kind(Path(path).stat().st_mode):
        raise OSError(errno.EINVAL, f"{kind}, not a regular file", os.fspath(path))


def is_plain(path: Path) -> bool:
    """Whether a library that takes its paths as UTF-8 can open it."""
    return not any("\ud800" <= sign <= "\udfff" for sign in str(path))


@contextmanager
def plainly_named(path: Path) -> Iterator[Path]:
    """The path or, for as long as such a library needs to open it, a link to it."""
    if is_plain(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "file" + (path.suffix if path.suffix.isascii() else ""))
        link.symlink_to(path.absolute())
        yield link


def irregular_kind(mode: int) -> str | None:
    return None if stat.S_ISREG(mode) else _KINDS.get(stat.S_IFMT(mode), "something special")


def partial_of(target: Path) -> Path:
    """Where a download collects until it is whole."""
    return target.with_suffix(".partial")
