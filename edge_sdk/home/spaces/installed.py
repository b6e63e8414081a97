"""The encoder files in a home, and the sessions that run them."""

import shutil
import threading
import weakref
from collections.abc import Mapping
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from edge_sdk.base.files import (
    copy_file,
    has_hash,
    locking,
    move_into_place,
    sha256_of,
    sweep_scratch,
)
from edge_sdk.base.progress import Progress
from edge_sdk.base.room import (
    NoRoomError,
    has_room,
    noticing_a_full_disk,
    require_room,
)
from edge_sdk.encoder.metadata import EncoderInfo, read_info
from edge_sdk.encoder.providers import choose
from edge_sdk.encoder.runtime import Encoder, require_onnxruntime
from edge_sdk.errors import EdgeError, EncoderError
from edge_sdk.protocol.plan import Plan, Space
from edge_sdk.store import Store
from edge_sdk.store.layout import Home

_NEARLY_FULL = 1 / 8
"""The share of the reserve below which a staged encoder has to go."""
_WHAT = "the encoder"
# What `run_from` was told. It goes with the store, which is all that a forked child keeps.
_SOURCES: weakref.WeakKeyDictionary[Store, dict[str, tuple[Path, ...]]] = (
    weakref.WeakKeyDictionary()
)


class InstalledEncoders:
    """Files are named by their SHA-256. Sessions not in use last while somebody holds them.

    Hold `changing` to install, accept, discard or tidy.
    """

    def __init__(
        self,
        home: Home,
        store: Store,
        *,
        provider: str = "auto",
        provider_options: Mapping[str, object] | None = None,
        threads: int | None = None,
    ) -> None:
        self._provider = provider
        self._home = home
        self._store = store
        self._provider_options = provider_options
        self._threads = threads
        self._lock = threading.Lock()
        self._in_use: Encoder | None = None
        self._sessions: weakref.WeakValueDictionary[str, Encoder] = weakref.WeakValueDictionary()
        self._sources = _SOURCES.setdefault(store, {})
        self.folder = home.encoders
        self.make_room()

    def path(self, sha256: str) -> Path:
        return self.folder / f"{sha256}.onnx"

    def changing(self, *, timeout_s: float | None = None) -> AbstractContextManager[None]:
        """Only its holder adds or deletes an encoder. Raises `BusyError`."""
        doing = f"changing the encoder of {self._home.path}"
        return locking(self._home.path / "encoders.lock", doing, timeout_s=timeout_s)

    def name_for(self, space: str | None) -> str | None:
        with self._store.reading():
            return self._store.spaces.encoders().get(space or "")

    def info_for(self, space: str | None) -> EncoderInfo | None:
        """None if the space has no encoder, or its file is missing or damaged."""
        name = self.name_for(space)
        try:
            return read_info(self.path(name)) if name and not self._is_damaged(name) else None
        except EncoderError:
            return None

    def _is_damaged(self, name: str) -> bool:
        """Hashing would slow every start, so only a file that has failed to start is looked at."""
        if not self._mark(name).exists():
            return False
        if repaired := has_hash(self.path(name), name):
            with suppress(OSError):
                self._mark(name).unlink()
        return not repaired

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

    def use(self, name: str) -> Encoder:
        """As `load`, for the encoder that predictions use: its session is kept."""
        self._in_use = self.load(name)
        return self._in_use

    def release(self) -> None:
        """Let go of the kept session, and so of its memory."""
        self._in_use = None

    def best_provider(self) -> str:
        """The provider to choose a copy of an encoder for."""
        if self._provider != "auto":
            return self._provider
        if self._in_use:
            return self._in_use.provider
        require_onnxruntime()
        from edge_sdk.encoder.discovery import installed_providers

        return choose("auto", installed_providers({}))[0].name

    def install(self, source: Path) -> Encoder:
        """Copy a file into the home and accept it, or leave no trace."""
        name = sha256_of(source)
        if self._sources.pop(name, None):
            self._sessions.pop(name, None)
        self._sweep()
        if not has_hash(self.path(name), name):
            self.discard(name)
            require_room(self.folder, source.stat().st_size, _WHAT)
            with noticing_a_full_disk(self.folder, _WHAT):
                copy_file(source, self.path(name), sha256=name)
        try:
            return self.accept(name)
        except EncoderError as error:
            raise EncoderError(str(error).replace(str(self.path(name)), str(source))) from error
        finally:
            self._discard_if_unused(name)

    def install_default(self, size: int, progress: Progress) -> None:
        from edge_sdk.encoder.default.making import CHECKPOINT_BYTES, fetch_default

        self._sweep()
        require_room(self.folder, CHECKPOINT_BYTES, _WHAT)
        fetched = self.folder / ".default.part.onnx"
        with noticing_a_full_disk(self.folder, _WHAT):
            fetch_default(fetched, size=size, progress=progress)
        if not has_room(self.folder):  # The checkpoint went to a cache on the same disk.
            fetched.unlink()
            require_room(self.folder, CHECKPOINT_BYTES, _WHAT)
            raise NoRoomError(f"There is no room for {_WHAT} on the disk of {self.folder}.")
        name = sha256_of(fetched)
        move_into_place(fetched, self.path(name))
        try:
            self.accept(name)
        finally:
            self._discard_if_unused(name)

    def accept(self, name: str) -> Encoder:
        """Probe a file that is in the home, and make it its space's encoder."""
        encoder = self.load(name)
        self._in_use = self._in_use or encoder
        if replaced := self.register(encoder.info, name):
            self._discard_if_unused(replaced)
        return encoder

    def register(self, info: EncoderInfo, name: str) -> str | None:
        """The bookkeeping of `accept`. Gives the name of the file that this one replaces."""
        with self._store.writing():
            replaced = self.name_for(info.space)
            self._store.spaces.add(Space(info.space, info.dimensions, info.normalised))
            self._store.spaces.set(info.space, encoder=name)
            self._store.state.set(space=self._store.state.get().space or info.space)
            self._store.state.touch()
        return replaced

    def discard(self, name: str) -> None:
        self.path(name).unlink(missing_ok=True)
        self._mark(name).unlink(missing_ok=True)

    def tidy(self) -> None:
        """Delete all that neither the space in use nor the plan needs, and then write that down.

        In this order, it also works on a disk that is too full to write to.
        """
        with self._store.reading():
            state, names = self._store.state.get(), self._store.spaces.encoders()
        planned = Plan.decode(state.plan).spaces if state.plan else {}
        kept = {space: names.get(space or "") for space in (state.space, *planned)}
        awaited = {
            copy.file.sha256.hex()
            for space in planned.values()
            if not ((name := kept[space.id]) and self.path(name).exists())
            for copy in space.copies
        }
        self._sweep()
        for file in self.folder.glob("[0-9a-f]" * 64 + ".*"):
            in_use = file.stem in kept.values() and file.suffix in (".onnx", ".damaged")
            if not (in_use or file.stem in awaited):
                file.unlink(missing_ok=True)
        if dropped := [space for space, name in names.items() if name and space not in kept]:
            with self._store.writing():
                for space in dropped:
                    self._store.spaces.set(space, encoder=None)

    def make_room(self) -> None:
        """If the disk's reserve is not free, delete what the home can do without. Never raises."""
        _drop_unfinished_files(self._home)
        if has_room(self.folder):
            return
        with suppress(EdgeError, OSError), self.changing(timeout_s=0):
            with self._store.reading():
                state = self._store.state.get()
            staged = Plan.decode(state.plan).staged if state.plan else None
            # Or a device whose disk it has filled could never hear that it was called off.
            nearly_full = not has_room(self.folder, share_of_reserve=_NEARLY_FULL)
            if staged and staged.id != state.space and nearly_full:
                for copy in staged.copies:
                    self.discard(copy.file.sha256.hex())
            self.tidy()

    def _start(self, name: str) -> Encoder:
        *first, last = self._sources.get(name) or (self.path(name),)
        for file in first:
            with suppress(EncoderError):
                return self._open(file)
        return self._open(last)

    def _open(self, file: Path) -> Encoder:
        try:
            return Encoder.open(
                file,
                provider=self._provider,
                provider_options=self._provider_options,
                threads=self._threads,
                cache_dir=self._home.cache,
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
            raise EncoderError(
                f"The home's encoder {file} {problem}. Give it again with --encoder FILE; "
                "`edge-sdk sync` fetches it if the fleet's server has it."
            ) from error

    def _mark(self, name: str) -> Path:
        return self.folder / f"{name}.damaged"

    def _discard_if_unused(self, name: str) -> None:
        with self._store.reading():
            used = name in self._store.spaces.encoders().values()
        if not used:
            self.discard(name)

    def _sweep(self) -> None:
        """Under the lock, any scratch file or folder is that of a process that was killed."""
        for scratch in self.folder.glob(".*.part.onnx"):
            scratch.unlink(missing_ok=True)
        for folder in self.folder.glob(".download-*"):
            shutil.rmtree(folder, ignore_errors=True)


def encoder_of(home: Home) -> Path | None:
    """The file that a home predicts with, found without starting it."""
    if not home.database.exists():
        return None
    with closing(Store.open(home.database)) as store, store.reading():
        encoders = InstalledEncoders(home, store)
        name = encoders.name_for(store.state.get().space)
    return encoders.path(name) if name else None


def _drop_unfinished_files(home: Home) -> None:
    """If the reserve is not free, give up the downloads under way. This needs no database."""
    if has_room(home.path):
        return
    for folder in (home.encoders, home.path / "rounds"):
        sweep_scratch(folder)
        for partial in folder.glob("*.partial"):
            with suppress(OSError):  # The disk may be read-only as well.
                partial.unlink()
