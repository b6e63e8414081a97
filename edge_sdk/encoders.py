"""The encoder files in a home, and the sessions that run them."""

import shutil
import threading
import weakref
from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path

from edge_sdk.encoder.metadata import EncoderInfo, read_info
from edge_sdk.encoder.providers import choose
from edge_sdk.encoder.runtime import Encoder, require_onnxruntime
from edge_sdk.errors import EncoderError
from edge_sdk.files import move_into_place, replacing, sha256_of, sweep_scratch
from edge_sdk.home import Home
from edge_sdk.progress import Progress
from edge_sdk.protocol.plan import Space
from edge_sdk.store import Store


class Encoders:
    """Files are named by their SHA-256. Sessions not in use last while somebody holds them."""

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

    def path(self, sha256: str) -> Path:
        return self._home.encoders / f"{sha256}.onnx"

    def name_for(self, space: str | None) -> str | None:
        with self._store.reading():
            return self._store.spaces.encoders().get(space or "")

    def info_for(self, space: str | None) -> EncoderInfo | None:
        """None if the space has no encoder, or its file is missing or damaged."""
        name = self.name_for(space)
        try:
            return read_info(self.path(name)) if name else None
        except EncoderError:
            return None

    def load(self, name: str) -> Encoder:
        """The file's session, started if nobody holds one."""
        # Looks first without the lock, which is held for as long as another encoder takes to start.
        if encoder := self._sessions.get(name):
            return encoder
        with self._lock:
            encoder = self._sessions.get(name) or Encoder.open(
                self.path(name),
                provider=self._provider,
                provider_options=self._provider_options,
                threads=self._threads,
                cache_dir=self._home.cache,
            )
            self._sessions[name] = encoder
        return encoder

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
        sweep_scratch(self._home.encoders)
        with replacing(self.path(name)) as scratch:
            shutil.copyfile(source, scratch)
        try:
            return self.accept(name)
        except EncoderError as error:
            raise EncoderError(str(error).replace(str(self.path(name)), str(source))) from error
        finally:
            self._delete_unused([name])

    def install_default(self, size: int, progress: Progress) -> None:
        from filelock import FileLock

        from edge_sdk.encoder.default import fetch_default

        fetched = self._home.encoders / "default.onnx"
        with FileLock(self._home.path / "encoders.lock"):
            sweep_scratch(self._home.encoders)
            fetch_default(fetched, size=size, progress=progress)
            name = sha256_of(fetched)
            move_into_place(fetched, self.path(name))
        self.accept(name)

    def accept(self, name: str) -> Encoder:
        """Probe a file that is in the home, and make it its space's encoder."""
        encoder = self.load(name)
        self._in_use = self._in_use or encoder
        self._delete_unused([self.register(encoder.info, name)])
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

    def keep_only(self, spaces: Collection[str], downloads: Collection[str] = ()) -> None:
        """Free the disk of other spaces' encoders, and of other half-finished downloads."""
        with self._store.writing():
            dropped = {
                space: name
                for space, name in self._store.spaces.encoders().items()
                if name and space not in spaces
            }
            for space in dropped:
                self._store.spaces.set(space, encoder=None)
        self._delete_unused(dropped.values())
        for partial in self._home.encoders.glob("*.partial"):
            if partial.stem not in downloads:
                partial.unlink(missing_ok=True)

    def _delete_unused(self, names: Collection[str | None]) -> None:
        with self._store.reading():
            used = set(self._store.spaces.encoders().values())
        for name in filter(None, set(names) - used):
            self.path(name).unlink(missing_ok=True)


def encoder_of(home: Home) -> Path | None:
    """The file that a home predicts with, found without starting it."""
    if not home.database.exists():
        return None
    with closing(Store.open(home.database)) as store, store.reading():
        encoders = Encoders(home, store)
        name = encoders.name_for(store.state.get().space)
    return encoders.path(name) if name else None
