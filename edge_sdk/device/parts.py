"""The parts of a device that belong to one process. A forked child makes its own."""

import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from edge_sdk.base.interrupts import Turns
from edge_sdk.home.answering.figures import RunningFigures
from edge_sdk.home.answering.snapshots import Snapshots
from edge_sdk.home.ledger import Ledger
from edge_sdk.home.renewal import Renewal
from edge_sdk.home.spaces.default import DefaultEncoder
from edge_sdk.home.spaces.installed import InstalledEncoders
from edge_sdk.store import Store
from edge_sdk.store.disk.forks import keep_for_ever
from edge_sdk.sync.service import SyncService

if TYPE_CHECKING:
    from edge_sdk.device.finding import Finding
    from edge_sdk.device.inspecting import Inspecting
    from edge_sdk.device.keeping import Keeper
    from edge_sdk.home.spaces.patch_encoder import PatchEncoder


@dataclass(frozen=True)
class Parts:
    """A parent's are of no use to a child: their threads, onnxruntime's too, do not come along,
    their locks may be held for good, and the two would add to the same batch."""

    encoders: InstalledEncoders
    default: DefaultEncoder
    ledger: Ledger
    snapshots: Snapshots
    sync_service: SyncService
    renewal: Renewal
    reader: Store
    figures: RunningFigures

    # These are imported late, since they would slow every start.

    @cached_property
    def patch_encoder(self) -> "PatchEncoder":
        from edge_sdk.home.spaces.patch_encoder import PatchEncoder

        home, runtime = self.encoders.home, self.encoders.runtime
        return PatchEncoder(home, self.ledger.store, runtime, self.reader)

    @cached_property
    def finding(self) -> "Finding":
        from edge_sdk.device.finding import Finding

        return Finding(self.ledger, self.reader, self.patch_encoder)

    @cached_property
    def inspecting(self) -> "Inspecting":
        from edge_sdk.device.inspecting import Inspecting

        return Inspecting(self.ledger, self.reader, self.patch_encoder)

    @cached_property
    def keeper(self) -> "Keeper":
        from edge_sdk.device.keeping import Keeper

        return Keeper(self)

    def release_patch_encoder(self) -> None:
        if "patch_encoder" in vars(self):
            self.patch_encoder.release()


class PartsOfProcess:
    """Makes a child's parts at its first call, so a child that ignores the device pays nothing."""

    def __init__(self, make: Callable[[], Parts]) -> None:
        self._make = make
        self._renewing = Turns()
        self._parts, self._process = make(), os.getpid()
        _all.add(self)

    def get(self) -> Parts:
        if self._process != os.getpid():
            with self._renewing.take():
                if self._process != os.getpid():
                    self._renew()
        return self._parts

    def stop_sync(self) -> None:
        """Does not first start what a child has yet to resume."""
        with self._renewing.take():
            if self._process != os.getpid():
                self._renew(resume=False)
        self._parts.sync_service.stop()

    def _renew(self, *, resume: bool = True) -> None:
        inherited, parts = self._parts, self._make()
        keep_for_ever(inherited)
        if resume and inherited.sync_service.running:
            parts.sync_service.resume()
        self._parts, self._process = parts, os.getpid()

    def _after_fork(self) -> None:
        self._renewing.forget_other_threads()
        keep_for_ever(self._parts)  # A session's destructor waits for its threads.


_all: "weakref.WeakSet[PartsOfProcess]" = weakref.WeakSet()


def _in_child() -> None:
    for each in _all:
        each._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
