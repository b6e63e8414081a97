"""Makes a home's default encoder from the checkpoint, in the precision that the home wants."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from edge_sdk.base.files import has_hash, move_into_place
from edge_sdk.base.progress import Progress
from edge_sdk.base.room import noticing_a_full_disk, require_room
from edge_sdk.encoder.default import making
from edge_sdk.encoder.default.catalogue import PRECISIONS, DefaultPrecision, default_size_of
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EdgeError, EncoderError
from edge_sdk.home.spaces.files import WHAT
from edge_sdk.home.spaces.installed import InstalledEncoders
from edge_sdk.home.spaces.precision import Choice
from edge_sdk.protocol.plan import Copy, Space
from edge_sdk.store import Store

log = logging.getLogger(__name__)


class DefaultEncoder:
    """The home keeps one copy. If a second provider wants the other, that goes into the cache, so
    that two programs do not keep replacing each other's."""

    def __init__(self, store: Store, encoders: InstalledEncoders) -> None:
        self._cache = encoders.home.cache
        self._store = store
        self._encoders = encoders
        self._choice = Choice(encoders.home, store, encoders.runtime)
        self._settled = False

    def install(self, size: int, progress: Progress) -> Encoder:
        """Hold the encoders' lock. This downloads the checkpoint if the user lacks it."""
        folder = self._encoders.folder
        self._encoders.sweep()
        require_room(folder, making.FILE_BYTES[self._choice.for_the_home() or "int8"], WHAT)
        try:
            with making.checkpoint_file(folder, size, progress) as checkpoint:
                write = partial(write_scratch, self._encoders.folder, checkpoint, size)
                precision = self._choice.for_the_home() or self._choice.decide(write)
                return self._encoders.take(write(precision))
        finally:
            self._encoders.sweep()

    def apply(self, progress: Progress) -> None:
        """Follow a change of the setting at once."""
        with self._encoders.changing():
            if (own := self._own()) and not self._suits(own[0], self._choice.for_the_home()):
                self._encoders.release()
                self.install(own[1], progress)

    def settle(self) -> None:
        """Before a process's first image: follow an upgrade, or a move to other hardware.

        It downloads nothing and waits for nobody. If it fails, the present copy goes on.
        """
        if not self._settled:
            self._settled = True
            try:
                if (own := self._own()) and not self._encoders.is_run_from_elsewhere(own[0]):
                    self._settle(*own)
            except (EdgeError, OSError) as error:
                log.info("Keeping the present copy of the encoder. %s", error)

    def preferred(self, space: Space) -> str | None:
        """The precision to take, of the copies that a fleet offers."""
        if default_size_of(space.id) is None:
            return None
        return self._choice.for_the_home() or ("int8" if self._choice.provider() == "cpu" else None)

    def make(self, copy: Copy, space: Space, target: Path) -> None:
        """Write a fleet's file instead of downloading it, if the checkpoint gives its bytes."""
        size = default_size_of(space.id)
        if size and copy.precision in PRECISIONS and (checkpoint := making.cached_checkpoint()):
            try:
                file = write_scratch(self._encoders.folder, checkpoint, size, copy.precision)
                if has_hash(file, target.stem):
                    move_into_place(file, target)
            finally:
                self._encoders.sweep()

    def _settle(self, name: str, size: int) -> None:
        wanted = self._choice.for_this_process()
        if wanted and wanted != self._choice.for_the_home():
            self._run_beside(name, size, wanted)
        elif not (wanted and self._suits(name, wanted)) and (file := making.cached_checkpoint()):
            with self._encoders.changing(timeout_s=0):
                self._encoders.release()
                self._encoders.sweep()
                try:
                    self._replace(
                        name, size, partial(write_scratch, self._encoders.folder, file, size)
                    )
                finally:
                    self._encoders.sweep()

    def _replace(self, name: str, size: int, write: Callable[[DefaultPrecision], Path]) -> None:
        with self._store.writing():  # A read-only home fails here, before any work.
            if self._own() != (name, size):
                return
        wanted = self._choice.for_this_process() or self._choice.decide(write)
        if wanted != self._choice.for_the_home():
            self._run_beside(name, size, wanted)
        elif not self._suits(name, wanted):
            self._encoders.release()
            self._encoders.take(write(wanted))

    def _run_beside(self, name: str, size: int, precision: DefaultPrecision) -> None:
        file = self._cache / f"default-{size}-{precision}.onnx"
        if not file.exists() and (checkpoint := making.cached_checkpoint()):
            for other in self._cache.glob("default-*.onnx"):
                other.unlink()
            require_room(self._cache, making.FILE_BYTES[precision], WHAT)
            making.write_default(checkpoint, file, size, precision)
        self._encoders.run_from(name, file, self._encoders.path(name))

    def _own(self) -> tuple[str, int] | None:
        """The name and the size of the home's encoder, if it is the default one and not given."""
        with self._store.reading():
            space = self._store.state.get().space
            row = self._store.spaces.get(space) if space else None
        if row and row.encoder and not row.given and (size := default_size_of(row.space.id)):
            return row.encoder, size
        return None

    def _suits(self, name: str, wanted: str | None) -> bool:
        """A fleet's copy of a third kind was made for this hardware, and stays."""
        with suppress(EncoderError):
            precision = self._encoders.use(name).info.precision
            return precision == wanted or precision not in PRECISIONS
        return False


def write_scratch(
    folder: Path, checkpoint: Path, size: int | None, precision: DefaultPrecision
) -> Path:
    """A file that lasts until the folder's next sweep."""
    file = folder / f".{precision}.part.onnx"
    if not file.exists():
        require_room(folder, making.FILE_BYTES[precision], WHAT)
        with noticing_a_full_disk(folder, WHAT):
            making.write_default(checkpoint, file, size, precision)
    return file
