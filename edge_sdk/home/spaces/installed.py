"""The encoders with which a home recognises classes: which it needs, and which it can drop."""

from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from edge_sdk.base.files import (
    sweep_scratch,
)
from edge_sdk.base.room import (
    has_room,
)
from edge_sdk.encoder.metadata import EncoderInfo
from edge_sdk.encoder.providers import choose
from edge_sdk.encoder.runtime import Encoder, require_onnxruntime
from edge_sdk.errors import EdgeError
from edge_sdk.home.spaces import active
from edge_sdk.home.spaces.files import DEFAULT_RUNTIME, EncoderFiles, Runtime
from edge_sdk.protocol.plan import Plan, Space
from edge_sdk.store import Store
from edge_sdk.store.layout import Home

_NEARLY_FULL = 1 / 8
"""The share of the reserve below which a staged encoder has to go."""


class InstalledEncoders(EncoderFiles):
    """Each space that the home works in, or that its fleet's plan names, has one file."""

    def __init__(self, home: Home, store: Store, runtime: Runtime = DEFAULT_RUNTIME) -> None:
        super().__init__(home, store, home.encoders, runtime)
        self._in_use: Encoder | None = None
        self.make_room()

    def name_for(self, space: str | None) -> str | None:
        with self._store.reading():
            return self._store.spaces.encoders().get(space or "")

    def info_for(self, space: str | None) -> EncoderInfo | None:
        return self.info(self.name_for(space))

    def running(self, space: str | None) -> EncoderInfo | None:
        """What this process has started for the space, if that is not the home's own file."""
        name = self.name_for(space) or ""
        encoder = self._sessions.get(name) if self.is_run_from_elsewhere(name) else None
        return encoder.info if encoder else None

    def use(self, name: str) -> Encoder:
        """As `load`, for the encoder that predictions use: its session is kept."""
        self._in_use = self.load(name)
        return self._in_use

    def release(self) -> None:
        """Let go of the kept session, and so of its memory."""
        self._in_use = None

    def best_provider(self) -> str:
        """The provider to choose a copy of an encoder for."""
        if self.runtime.provider != "auto":
            return self.runtime.provider
        if self._in_use:
            return self._in_use.provider
        require_onnxruntime()
        from edge_sdk.encoder.discovery import installed_providers

        return choose("auto", installed_providers({}))[0].name

    def install(self, source: Path) -> Encoder:
        encoder = super().install(source)
        with self._store.writing():
            self._store.spaces.set(encoder.info.space, given=True)
        return encoder

    def accept(self, name: str) -> Encoder:
        encoder = super().accept(name)
        self._in_use = self._in_use or encoder
        return encoder

    def register(self, info: EncoderInfo, name: str) -> str | None:
        with self._store.writing():
            replaced = self.name_for(info.space)
            active.meet(self._store, Space(info.space, info.dimensions, info.normalised))
            self._store.spaces.set(info.space, encoder=name, given=False)
        return replaced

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
        self.sweep()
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
        _drop_unfinished_files(self.home)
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

    def _names_in_use(self) -> Collection[str | None]:
        with self._store.reading():
            return self._store.spaces.encoders().values()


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
