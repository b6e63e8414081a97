"""Who syncs: one thread of one process holds a home's connection, and the others ask it."""

import contextlib
import importlib
import logging
import threading
import time
from collections.abc import Generator
from typing import TYPE_CHECKING

from edge_sdk.base.interrupts import block, ensuring
from edge_sdk.base.progress import Progress
from edge_sdk.errors import EdgeError, Notice, SyncError, notice_of
from edge_sdk.home.answering.snapshots import Snapshots
from edge_sdk.home.ledger import Ledger
from edge_sdk.home.spaces.installed import InstalledEncoders
from edge_sdk.store.layout import Home
from edge_sdk.store.state import State
from edge_sdk.sync.membership import Membership

if TYPE_CHECKING:
    from edge_sdk.sync.loop import SyncLoop

_STANDBY_S = 0.25
_AWAIT_EVERY_S = 0.02
_PAUSE_AFTER_FAULT_S = 2.0
_STOP_TIMEOUT_S = 30.0

log = logging.getLogger(__name__)


class SyncService:
    def __init__(
        self, home: Home, ledger: Ledger, encoders: InstalledEncoders, snapshots: Snapshots
    ) -> None:
        self._home = home
        self._ledger = ledger
        self._store = ledger.store
        self._encoders = encoders
        self._snapshots = snapshots
        self._loop: SyncLoop | None = None
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()
        self._starting = threading.Lock()
        self.fault: Notice | None = None
        """The background thread's failure, kept here since a full disk cannot record it."""

    def sync(self, *, timeout_s: float, patience_s: float, progress: Progress) -> None:
        """Return when an exchange that began after this call has finished, whoever ran it.

        Raises `SyncError` after `timeout_s` in all, or `patience_s` without any progress.
        """
        membership = self._require_membership()
        started = progress_at = time.monotonic()
        with self._store.writing():
            self._store.state.add(syncs_asked=1)
            seen = self._store.state.get()
        ticket = seen.syncs_asked
        self.wake()
        state = seen
        while state.syncs_answered < ticket:
            with contextlib.nullcontext() if self.running else self._holding(membership) as loop:
                while (state := self._state()).syncs_answered < ticket:
                    if state.activity != seen.activity:
                        seen, progress_at = state, time.monotonic()
                    progress_at = max(progress_at, loop.progress_at if loop else 0)
                    deadline = min(started + timeout_s, progress_at + patience_s)
                    if time.monotonic() >= deadline:
                        raise SyncError(self._why_late(loop))
                    if loop is None:
                        time.sleep(_AWAIT_EVERY_S)
                        break  # Whoever holds the connection may have gone.
                    loop.step(deadline, progress)
        if state.last_error:
            raise SyncError(state.last_error)

    @property
    def running(self) -> bool:
        return self._thread is not None

    def start(self) -> None:
        self._require_membership()
        self.resume()

    def resume(self) -> None:
        """As `start`; without a fleet, the thread stands by until the home joins one."""
        # Not in the thread: a fork would leave its child with a module that is locked for good.
        for module in ("filelock", "encodings.idna", "edge_sdk.sync.loop"):
            importlib.import_module(module)
        with self._starting:
            if self._thread is None:
                self._stopping.clear()
                self._thread = threading.Thread(target=self._run, name="edge-sdk sync", daemon=True)
                self._thread.start()

    def stop(self) -> None:
        with self._starting:
            if self._thread:
                self._stopping.set()
                self.wake()
                self._thread.join(_STOP_TIMEOUT_S)
                self._thread = None

    def wake(self) -> None:
        if loop := self._loop:
            loop.wake()

    def _run(self) -> None:
        while not self._stopping.is_set():
            pause_s = _STANDBY_S
            try:
                if membership := Membership.load(self._home):
                    with self._holding(membership) as loop:
                        if loop:
                            self._keep_up(loop)
            except Exception as error:  # Whatever it is, the device must go on syncing.
                expected = isinstance(error, EdgeError | OSError)
                if str(error) != self.fault:
                    log.warning("Sync failed: %s", error, exc_info=not expected)
                self.fault = notice_of(error)
                pause_s = _PAUSE_AFTER_FAULT_S
                with contextlib.suppress(EdgeError), self._store.writing():
                    self._store.state.set(last_error=self.fault)
            self._stopping.wait(pause_s)

    def _keep_up(self, loop: "SyncLoop") -> None:
        """Step until told to stop, or until `join` or `leave` changes the membership."""
        before = self._state()
        if Membership.load(self._home) != loop.membership:
            return
        while not self._stopping.is_set():
            loop.step()
            state = self._state()
            for news in {state.last_error, state.warning} - {
                before.last_error,
                before.warning,
                None,
            }:
                log.warning("%s", news)
            if state.last_sync != before.last_sync:
                self.fault = None
            if state.joins != before.joins:
                return
            before = state

    @block
    def _holding(self, membership: Membership) -> Generator["SyncLoop | None", None, None]:
        """A loop, or None if another thread or process has one."""
        # These would slow the start of every command that does not sync.
        from filelock import FileLock, Timeout

        from edge_sdk.sync.loop import SyncLoop
        from edge_sdk.sync.training_files import TrainingFiles

        lock = FileLock(self._home.sync_lock, timeout=0)
        with ensuring(lambda: lock.release(force=True)):
            try:
                lock.acquire()
            except Timeout:
                yield None
                return
            loop = SyncLoop(
                membership, self._ledger, self._encoders, self._snapshots, TrainingFiles(self._home)
            )
            with ensuring(lambda: setattr(self, "_loop", None)), contextlib.closing(loop):
                self._loop = loop
                yield loop

    def _why_late(self, loop: "SyncLoop | None") -> Notice:
        if loop:
            loop.explain_delay()
        state = self._state()
        unfinished = f"The sync has not finished, and will go on from here. {state.activity or ''}"
        return self.fault or state.last_error or Notice("unfinished", unfinished.strip())

    def _state(self) -> State:
        with self._store.reading():
            return self._store.state.get()

    def _require_membership(self) -> Membership:
        membership = Membership.load(self._home)
        if membership is None:
            cause = "This device has joined no fleet."
            raise SyncError(Notice("no-fleet", cause, "Run `edge-sdk join URL` first."))
        return membership
