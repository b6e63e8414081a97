"""A folder of encoder files, named by their SHA-256, and the sessions that run them."""

import shutil
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

from edge_sdk.base.files import copy_file, has_hash, locking, move_into_place, sha256_of
from edge_sdk.base.room import noticing_a_full_disk, require_room
from edge_sdk.encoder.metadata import EncoderInfo, read_info
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EncoderError, Notice
from edge_sdk.store import Store
from edge_sdk.store.layout import Home

WHAT = "the encoder"
# What `run_from` was told. It goes with the store, which is all that a forked child keeps.
_SOURCES: weakref.WeakKeyDictionary[Store, dict[str, tuple[Path, ...]]] = (
    weakref.WeakKeyDictionary()
)


class Runtime(NamedTuple):
    provider: str = "auto"
    provider_options: Mapping[str, object] | None = None
    threads: int | None = None


DEFAULT_RUNTIME = Runtime()


def lost(cause: str) -> Notice:
    advice = "Open the home with that file again; a sync fetches it if the fleet's server has it."
    return Notice("lost-encoder", cause, advice)


class EncoderFiles(ABC):
    """Sessions last while somebody holds them. Hold `changing` to install, accept or discard."""

    patches = False
    """Whether its files are patch encoders."""

    def __init__(self, home: Home, store: Store, folder: Path, runtime: Runtime) -> None:
        self.folder = folder
        self.home = home
        self._store = store
        self.runtime = runtime
        self._lock = threading.Lock()
        self._sessions: weakref.WeakValueDictionary[str, Encoder] = weakref.WeakValueDictionary()
        self._sources = _SOURCES.setdefault(store, {})

    @abstractmethod
    def register(self, info: EncoderInfo, name: str) -> str | None:
        """Write down what the file is for. Gives the name of the one that it replaces."""

    @abstractmethod
    def _names_in_use(self) -> Collection[str | None]: ...

    def path(self, sha256: str) -> Path:
        return self.folder / f"{sha256}.onnx"

    def changing(self, *, timeout_s: float | None = None) -> AbstractContextManager[None]:
        """Only its holder adds or deletes an encoder. Raises `BusyError`."""
        doing = f"changing the encoder of {self.home.path}"
        return locking(self.home.path / "encoders.lock", doing, timeout_s=timeout_s)

    def info(self, name: str | None) -> EncoderInfo | None:
        """None if the file is missing or damaged."""
        with suppress(EncoderError):
            if name and not self._is_damaged(name):
                return read_info(self.path(name), patches=self.patches)
        return None

    def load(self, name: str) -> Encoder:
        """The file's session, started if nobody holds one."""
        # Looks first without the lock, which is held for as long as another encoder takes to start.
        if encoder := self._sessions.get(name):
            return encoder
        with self._lock:
            encoder = self._sessions.get(name) or self._start(name)
            self._sessions[name] = encoder
        return encoder

    def run_from(self, name: str, *files: Path) -> None:
        """In this process, start the first of these files that works, for the home's own `name`."""
        self._sources[name] = files

    def is_run_from_elsewhere(self, name: str) -> bool:
        return name in self._sources

    def install(self, source: Path) -> Encoder:
        """Copy a file into the home and accept it, or leave no trace."""
        name = sha256_of(source)
        if self._sources.pop(name, None):
            self._sessions.pop(name, None)
        self.sweep()
        if not has_hash(self.path(name), name):
            self.discard(name)
            require_room(self.folder, source.stat().st_size, WHAT)
            with noticing_a_full_disk(self.folder, WHAT):
                copy_file(source, self.path(name), sha256=name)
        try:
            return self.accept(name)
        except EncoderError as error:
            raise EncoderError(str(error).replace(str(self.path(name)), str(source))) from error
        finally:
            self._discard_if_unused(name)

    def take(self, scratch: Path) -> Encoder:
        """As `install`, for a file that was made in the folder."""
        name = sha256_of(scratch)
        move_into_place(scratch, self.path(name))
        try:
            return self.accept(name)
        finally:
            self._discard_if_unused(name)

    def accept(self, name: str) -> Encoder:
        """Probe a file that is in the folder, and register it."""
        encoder = self.load(name)
        if replaced := self.register(encoder.info, name):
            self._discard_if_unused(replaced)
        return encoder

    def discard(self, name: str) -> None:
        self.path(name).unlink(missing_ok=True)
        self._mark(name).unlink(missing_ok=True)

    def _is_damaged(self, name: str) -> bool:
        """Hashing would slow every start, so only a file that has failed to start is looked at."""
        if not self._mark(name).exists():
            return False
        if repaired := has_hash(self.path(name), name):
            with suppress(OSError):
                self._mark(name).unlink()
        return not repaired

    def _start(self, name: str) -> Encoder:
        *first, last = self._sources.get(name) or (self.path(name),)
        for file in first:
            with suppress(EncoderError):
                return self._open(file)
        return self._open(last)

    def _open(self, file: Path) -> Encoder:
        try:
            return Encoder.open(
                file, **self.runtime._asdict(), cache_dir=self.home.cache, patches=self.patches
            )
        except EncoderError as error:
            if file != self.path(file.stem) or has_hash(file, file.stem):
                raise
            if file.exists():
                with suppress(OSError):
                    self._mark(file.stem).touch()
                problem = "is damaged"
            else:
                problem = "is missing, unless another command has just replaced it"
            raise EncoderError(lost(f"The home's encoder {file} {problem}.")) from error

    def _mark(self, name: str) -> Path:
        return self.folder / f"{name}.damaged"

    def _discard_if_unused(self, name: str) -> None:
        if name not in self._names_in_use():
            self.discard(name)

    def sweep(self) -> None:
        """Under the lock, any scratch file or folder is that of a process that was killed."""
        for scratch in self.folder.glob(".*.part.onnx"):
            scratch.unlink(missing_ok=True)
        for folder in self.folder.glob(".download-*"):
            shutil.rmtree(folder, ignore_errors=True)
