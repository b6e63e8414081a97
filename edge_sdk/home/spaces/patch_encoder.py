"""A home's patch encoder: the file that it was given, or else the default one, made when needed."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from edge_sdk.base.progress import Progress, no_progress
from edge_sdk.encoder.default import making
from edge_sdk.encoder.default.catalogue import default_patch_info
from edge_sdk.encoder.metadata import EncoderInfo
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EdgeError, EncoderError, Notice
from edge_sdk.home.spaces.default import write_scratch
from edge_sdk.home.spaces.files import DEFAULT_RUNTIME, EncoderFiles, Runtime
from edge_sdk.home.spaces.precision import Choice
from edge_sdk.store import Store
from edge_sdk.store.layout import Home

ROLE = "patches"


class PatchEncoder(EncoderFiles):
    """It has a folder and a space of its own, so no switch or roll-out touches it."""

    patches = True

    def __init__(
        self,
        home: Home,
        store: Store,
        runtime: Runtime = DEFAULT_RUNTIME,
        reader: Store | None = None,
    ) -> None:
        """With a `reader`, using the encoder never waits for a writer."""
        super().__init__(home, store, home.encoders / ROLE, runtime)
        self._reader = reader or store
        self._choice = Choice(home, store, runtime)
        self._in_use: Encoder | None = None

    @property
    def name(self) -> str | None:
        return self._role()[0]

    def space(self) -> str:
        """That which `get` would give, found without making or starting anything."""
        if encoder := self._running():
            return encoder.info.space
        name, given = self._role()
        return (self._given(name) if given else default_patch_info()).space

    def get(self, progress: Progress = no_progress) -> Encoder:
        if not (encoder := self._running()):
            name, given = self._role()
            if given:
                self._given(name)
            else:
                self._settle(progress)
            encoder = self._in_use = self.load(self.name or "")
        return encoder

    def release(self) -> None:
        """Let go of the session. The next `get` follows the setting of the precision."""
        self._in_use = None

    def install(self, source: Path) -> Encoder:
        with self.changing():
            encoder = super().install(source)
            with self._store.writing():
                self._store.spaces.set_role(ROLE, self.name or "", given=True)
        return encoder

    def register(self, info: EncoderInfo, name: str) -> str | None:
        with self._store.writing():
            replaced = self.name
            self._store.spaces.set_role(ROLE, name, given=info.space != default_patch_info().space)
            self._store.state.touch()
        return replaced

    def sweep(self) -> None:
        """A kill may also have left a whole file that was never registered, or was replaced."""
        super().sweep()
        for file in self.home.encoder_files(ROLE):
            self._discard_if_unused(file.stem)

    def _names_in_use(self) -> Collection[str | None]:
        return [self.name]

    def _running(self) -> Encoder | None:
        encoder = self._in_use
        with self._reader.reading():
            name, _ = self._reader.spaces.role(ROLE)
        return encoder if encoder is self._sessions.get(name or "") else None

    def _role(self) -> tuple[str | None, bool]:
        with self._store.reading():
            return self._store.spaces.role(ROLE)

    def _given(self, name: str | None) -> EncoderInfo:
        if info := self.info(name):
            return info
        cause = "The home's patch encoder is missing or damaged."
        raise EncoderError(Notice("patch-encoder", cause, "Give it to `switch_patch_encoder`."))

    def _settle(self, progress: Progress) -> None:
        """Make the default one. Only a missing file is worth a download, or a failure."""
        if not (info := self.info(self.name)):
            self._make(progress)
        elif (
            self._choice.for_the_home() not in (None, info.precision) and making.cached_checkpoint()
        ):
            with suppress(EdgeError, OSError):
                self._make(progress)

    def _make(self, progress: Progress) -> None:
        before = self.name
        with self.changing():
            if self.name != before:  # Another process has just done it.
                return
            try:
                self.sweep()
                with making.checkpoint_file(self.folder, None, progress) as checkpoint:
                    write = partial(write_scratch, self.folder, checkpoint, None)
                    file = write(self._choice.for_the_home() or self._choice.decide(write))
                    self._in_use = self.take(file)
            finally:
                self.sweep()
