"""Follows the fleet's plan: fetches its encoders, probes them, and re-embeds what was taught."""

import logging
import math
import time
from contextlib import suppress
from pathlib import Path

from edge_sdk.base.files import BusyError, has_hash, partial_of
from edge_sdk.base.room import NoRoomError, has_room
from edge_sdk.encoder.providers import copy_rank
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EncoderError, FormatError, Notice, notice_of
from edge_sdk.home.ledger import Ledger
from edge_sdk.home.spaces import active, crossing
from edge_sdk.home.spaces.default import DefaultEncoder
from edge_sdk.home.spaces.installed import InstalledEncoders
from edge_sdk.home.spaces.reembedding import Reembedding
from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.plan import Copy, Plan, Space
from edge_sdk.protocol.transfers import FileDownload
from edge_sdk.sync.setbacks import Setbacks

_WATCH_EVERY_S = 1.0
# A copy that failed its probe may only have been short of memory, or of a driver.
_PROBE_AGAIN_S = 3600.0
_DAMAGED = "It keeps arriving damaged."

log = logging.getLogger(__name__)


class _Fetch(FileDownload):
    """Keeps a lack of room for the roll-out to find, since classes must go on syncing."""

    def __init__(self, file: FileRef, target: Path) -> None:
        super().__init__(file, target, "the fleet's encoder")
        self.failure: NoRoomError | None = None

    def add(self, data: bytes) -> None:
        try:
            if not self.failure:
                super().add(data)
        except NoRoomError as error:
            self.failure = error


class Rollout:
    """Call `step` often; each call does a little. The device predicts as before meanwhile."""

    def __init__(self, ledger: Ledger, encoders: InstalledEncoders) -> None:
        self._ledger = ledger
        self._store = ledger.store
        self._encoders = encoders
        self._default = DefaultEncoder(ledger.store, encoders)
        self._made: set[Copy] = set()
        self._plan: Plan | None = None
        self._work: Reembedding | None = None
        self._session: Encoder | None = None
        self._setbacks = Setbacks()
        self._failed_probes: dict[Copy, tuple[str, float]] = {}
        self._unembeddable: set[bytes] = set()
        self._waiting = False
        # What the last look saw, and what would make another one worth while.
        self._generation: int | None = None
        self._files: set[tuple[str, int, int]] = set()
        self._short_of: int | None = None
        self._retry_at = math.inf
        self._watch_at, self._syncs_asked = -math.inf, 0
        self.download: _Fetch | None = None
        self.ready: str | None = None
        """The staged space, once this device has prepared for it."""
        self.trouble: Notice | None = None
        """Why it cannot prepare for a space."""
        self.stranded = False
        """The trouble is with the active space."""
        self.outlook: bytes | None = None
        """What a change of encoder would cost this device, for the server."""
        self._outlook_of: object = None

    @property
    def computing(self) -> bool:
        return self._work is not None

    @property
    def activity(self) -> tuple[str, int, int] | None:
        """What is under way: its name, the amount done and the total."""
        if self.download:
            return "Downloading the fleet's encoder", self.download.offset, self.download.file.size
        if self._waiting:
            return "Waiting for a command that changes the encoder", 0, 1
        return ("Re-embedding", self._work.done, self._work.total) if self._work else None

    def step(self) -> None:
        self._advance()
        with self._store.reading():
            state = self._store.state.get()
            seen = state.generation, state.next_space
            if seen != self._outlook_of:
                self._outlook_of, self.outlook = seen, crossing.outlook(self._store).encode()

    def _advance(self) -> None:
        with self._store.reading():
            state = self._store.state.get()
        plan = Plan.decode(state.plan) if state.plan else None
        if plan != self._plan:
            self._plan, self._work, self._generation = plan, None, None
            self.download, self._waiting = None, False
            self._failed_probes.clear()
            self._made.clear()
        if plan is None or (self._work and self._reembed(self._work)):
            return
        if (download := self.download) and (download.failure or download.complete):
            if download.failure:
                self._note_loss(download.file, str(download.failure))
            self.download = self._generation = None
        if self._has_news(state.syncs_asked) or self._generation != state.generation:
            self._generation = None
            try:
                with self._encoders.changing(timeout_s=0):
                    self._waiting = False
                    self._look(plan)
            except BusyError:
                self._waiting = True
                return
            self._generation, self._files = state.generation, self._list_files()

    def _reembed(self, work: Reembedding) -> bool:
        """Do a picture. False once the work has ended, or has run out of room."""
        if has_room(self._encoders.folder, work.bytes_to_come):
            work.step()
            if not work.finished:
                return True
        self._unembeddable |= work.failed
        self._work = self._generation = None
        return False

    def _has_news(self, syncs_asked: int) -> bool:
        """Whether a pause has ended, room has appeared, or a file was damaged or repaired."""
        now = time.monotonic()
        if now < self._watch_at and syncs_asked == self._syncs_asked:
            return False
        self._watch_at, self._syncs_asked = now + _WATCH_EVERY_S, syncs_asked
        self._encoders.make_room()
        return (
            now >= self._retry_at
            or (self._short_of is not None and has_room(self._encoders.folder, self._short_of))
            or self._list_files() != self._files
        )

    def _list_files(self) -> set[tuple[str, int, int]]:
        files = set()
        for file in self._encoders.folder.glob("[!.]*"):
            if not (self.download and file.suffix == ".partial"):
                with suppress(OSError):
                    found = file.stat()
                    files.add((file.name, found.st_size, found.st_ctime_ns))
        return files

    def _look(self, plan: Plan) -> None:
        """Find the next thing to do: for the active space first, then for the staged one."""
        self.download = self.ready = self.trouble = self._short_of = None
        self.stranded, self._retry_at = False, math.inf
        self._encoders.tidy()
        with self._store.reading():
            in_use = self._store.state.get().space
        # A device that has never had an encoder can still hold the merged set.
        needs_encoder = plan.active.copies or self._encoders.name_for(in_use)
        if needs_encoder and not self._prepare(plan.active):
            self.stranded = self.trouble is not None
        elif in_use != plan.active.id:
            with self._store.writing():
                active.prepare_for(self._store, plan.active.id)
        elif plan.staged is None or self._prepare(plan.staged):
            self.ready = plan.staged.id if plan.staged else None
            self._session = None

    def _prepare(self, space: Space) -> bool:
        """True once the device has the space's encoder, and every picture's vector in it.

        Until then, this sets the next thing to do: a download or a re-embedding, or else `trouble`.
        """
        with self._store.reading():
            awaiting = self._store.examples.awaiting(space.id)
        batches = [[id_ for id_ in batch if id_ not in self._unembeddable] for batch in awaiting]
        name = self._held(space, start=any(batches)) or self._obtain(space)
        if name is None:
            return False
        if any(batches):
            try:
                work = Reembedding(self._ledger, self._encoders.load(name), batches)
                self._short_of = work.bytes_to_come
                work.require_room(self._encoders.folder.parent)
                self._work, self._session, self._short_of = work, work.encoder, None
            except (EncoderError, NoRoomError) as error:
                self.trouble, self._session = notice_of(error), None
        return not any(batches)

    def _held(self, space: Space, *, start: bool) -> str | None:
        """The name of the space's encoder, unless it is damaged and the server has another."""
        name = self._encoders.name_for(space.id)
        if not (name and space.copies):
            return name
        if start:
            with suppress(EncoderError):  # This shows damage that lies among the weights.
                self._session = self._encoders.load(name)
        if self._encoders.info_for(space.id):
            return name
        self._encoders.discard(name)
        return None

    def _obtain(self, space: Space) -> str | None:
        """The name of a probed encoder file; or else set `download` or `trouble`."""
        obstacles = []
        for copy in self._suitable(space):
            try:
                return self._take(copy, space)
            except NoRoomError as error:
                self._short_of = min(copy.file.size, self._short_of or copy.file.size)
                obstacles.append(str(error))
            except EncoderError as error:
                obstacles.append(str(error))
        self.trouble = self._explain(space, obstacles)
        return None

    def _take(self, copy: Copy, space: Space) -> str | None:
        """The copy's name once it has passed its probe, or None while it is being fetched."""
        name = copy.file.sha256.hex()
        file = self._encoders.path(name)
        if file.exists() and not has_hash(file, name):
            self._encoders.discard(name)
        if not file.exists() and copy not in self._made:
            self._default.make(copy, space, file)
            self._made.add(copy)
        while not file.exists():
            self._check_pauses(copy)
            download = _Fetch(copy.file, file)
            if not download.complete:
                self.download, self._short_of = download, None
                return None
            try:
                download.finish()
            except FormatError as error:
                log.warning("%s", error)
                self._note_loss(copy.file, _DAMAGED)
        try:
            self._session = self._encoders.load(name)
            if self._session.info.space != space.id:
                raise EncoderError(f"It is space {self._session.info.space}.")
        except EncoderError as error:
            log.warning("The fleet's %s encoder does not work here. %s", copy.precision, error)
            self._failed_probes[copy] = str(error), time.monotonic() + _PROBE_AGAIN_S
            self._retry_at = min(self._retry_at, self._failed_probes[copy][1])
            file.replace(partial_of(file))  # To be tried again without being fetched again.
            raise
        self._encoders.accept(name)
        self._encoders.tidy()
        return name

    def _check_pauses(self, copy: Copy) -> None:
        """Raises `EncoderError` while it is too early to try the copy again."""
        now = time.monotonic()
        reason, until = self._failed_probes.get(copy, ("", now))
        setback = self._setbacks.latest(self._file_of(copy.file), self._serial)
        if setback and (left_s := setback.pause_left_s()):
            until = now + left_s
            reason = (
                f"Its download was lost {setback.losses} times, so the next waits for a while, "
                f"or until it is staged again. {setback.reason}"
            )
        if now < until:
            self._retry_at = min(self._retry_at, until)
            raise EncoderError(reason)

    def _note_loss(self, file: FileRef, reason: str) -> None:
        self._setbacks.add(self._file_of(file), self._serial, reason)

    @property
    def _serial(self) -> int:
        return self._plan.serial if self._plan else 0

    def _file_of(self, file: FileRef) -> Path:
        return self._encoders.path(file.sha256.hex())

    def _suitable(self, space: Space) -> list[Copy]:
        """The best first, except that a copy which has begun to arrive goes before the others."""
        provider = self._encoders.best_provider() if space.copies else ""
        preferred = self._default.preferred(space) if space.copies else None
        order = {
            copy: (
                not partial_of(self._file_of(copy.file)).exists(),
                copy.precision != preferred,
                rank,
            )
            for copy in space.copies
            if (rank := copy_rank(copy.precision, copy.target, provider)) is not None
        }
        return sorted(order, key=order.__getitem__)

    def _explain(self, space: Space, obstacles: list[str]) -> Notice:
        if not space.copies:
            with self._store.reading():
                own = self._store.state.get().space
            return Notice(
                "stranded",
                f"The fleet works in space {space.id}, but this device's encoder is space {own}.",
                "Give the server the fleet's encoder with `broker-server rollout stage FILE`, "
                "or give it to this device with `edge-sdk switch-encoder FILE`.",
            )
        return Notice(
            "stranded",
            f"No copy of the encoder for space {space.id} can be used on this device.",
            obstacles[0] if obstacles else "They are made for other hardware.",
        )
