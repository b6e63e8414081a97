"""Follows the fleet's plan: fetches its encoders, probes them, and re-embeds what was taught."""

import logging

from edge_sdk.encoder.providers import copy_rank
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.encoders import Encoders
from edge_sdk.errors import EncoderError, FormatError
from edge_sdk.ledger import Ledger
from edge_sdk.protocol.plan import Copy, Plan, Space
from edge_sdk.reembedding import Reembedding
from edge_sdk.sync.downloads import FileDownload

_MOST_DAMAGED_DOWNLOADS = 2

log = logging.getLogger(__name__)


class Follower:
    """Call `step` often; each call does a little. The device predicts as before meanwhile."""

    def __init__(self, ledger: Ledger, encoders: Encoders) -> None:
        self._ledger = ledger
        self._store = ledger.store
        self._encoders = encoders
        self._looked_at: int | None = None
        self._plan: Plan | None = None
        self._work: Reembedding | None = None
        self._session: Encoder | None = None
        self._unusable: dict[Copy, str] = {}
        self._damaged: list[Copy] = []
        self._unembeddable: set[bytes] = set()
        self.download: FileDownload | None = None
        self.ready: str | None = None
        """The staged space, once this device has prepared for it."""
        self.trouble: str | None = None
        """Why it cannot prepare for a space."""
        self.stranded = False
        """The trouble is with the active space."""

    @property
    def computing(self) -> bool:
        return self._work is not None

    @property
    def activity(self) -> tuple[str, int, int] | None:
        """What is under way: its name, the amount done and the total."""
        if self.download:
            return "Downloading the fleet's encoder", self.download.offset, self.download.file.size
        return ("Re-embedding", self._work.done, self._work.total) if self._work else None

    def step(self) -> None:
        with self._store.reading():
            state = self._store.state.get()
        plan = Plan.decode(state.plan) if state.plan else None
        if plan != self._plan:
            self._plan, self._work, self._looked_at = plan, None, None
        if self._work:
            self._work.step()
            if not self._work.finished:
                return
            self._unembeddable |= self._work.failed
            self._work = self._looked_at = None
        arrived = self.download and self.download.offset >= self.download.file.size
        if plan and (arrived or self._looked_at != state.generation):
            self._look(plan, state.space)
            self._looked_at = state.generation

    def _look(self, plan: Plan, in_use: str | None) -> None:
        """Find the next thing to do: for the active space first, then for the staged one."""
        self.download = self.ready = self.trouble = None
        self.stranded = False
        copies = [copy.file.sha256.hex() for space in plan.spaces.values() for copy in space.copies]
        self._encoders.keep_only({*plan.spaces, in_use or ""}, copies)
        # A device that has never had an encoder can still hold the merged set.
        needs_encoder = plan.active.copies or self._encoders.name_for(in_use)
        if needs_encoder and not self._prepare(plan.active):
            self.stranded = self.trouble is not None
        elif in_use != plan.active.id:
            with self._store.writing():
                self._store.state.set(next_space=plan.active.id)
        elif plan.staged is None or self._prepare(plan.staged):
            self.ready = plan.staged.id if plan.staged else None
            self._session = None

    def _prepare(self, space: Space) -> bool:
        """True once the device has the space's encoder, and every picture's vector in it.

        Until then, this sets the next thing to do: a download or a re-embedding, or else `trouble`.
        """
        name = self._encoders.name_for(space.id)
        if name and space.copies and self._encoders.info_for(space.id) is None:
            self._encoders.path(name).unlink(
                missing_ok=True
            )  # Damaged, and the server has another.
            name = None
        name = name or self._obtain(space)
        if name is None:
            return False
        with self._store.reading():
            awaiting = self._store.examples.awaiting(space.id)
        batches = [[id_ for id_ in batch if id_ not in self._unembeddable] for batch in awaiting]
        if any(batches):
            self._session = self._encoders.load(name)
            self._work = Reembedding(self._ledger, self._session, batches)
        return self._work is None

    def _obtain(self, space: Space) -> str | None:
        """The name of a probed encoder file; or else set `download` or `trouble`."""
        for copy in self._suitable(space):
            name = copy.file.sha256.hex()
            download = FileDownload(copy.file, self._encoders.path(name))
            try:
                if not self._encoders.path(name).exists():
                    if download.offset < copy.file.size:
                        self.download = download
                        return None
                    download.finish()
                self._session = self._encoders.accept(name)
                if self._session.info.space == space.id:
                    return name
                self._unusable[copy] = f"It is space {self._session.info.space}."
            except FormatError as error:
                log.warning("%s", error)
                self._damaged.append(copy)
                if self._damaged.count(copy) < _MOST_DAMAGED_DOWNLOADS:
                    self.download = download
                    return None
                self._unusable[copy] = "It keeps arriving damaged."
            except EncoderError as error:
                log.warning("The fleet's %s encoder does not work here. %s", copy.precision, error)
                self._unusable[copy] = str(error)
                download.set_aside()
        self.trouble = self._explain(space)
        return None

    def _suitable(self, space: Space) -> list[Copy]:
        ranks = {
            copy: copy_rank(copy.precision, copy.target, self._encoders.best_provider())
            for copy in space.copies
            if copy not in self._unusable
        }
        usable = {copy: rank for copy, rank in ranks.items() if rank is not None}
        return sorted(usable, key=usable.__getitem__)

    def _explain(self, space: Space) -> str:
        if not space.copies:
            with self._store.reading():
                own = self._store.state.get().space
            return (
                f"The fleet works in space {space.id}, but this device's encoder is space {own}. "
                "Give the server the fleet's encoder with `broker-server rollout stage FILE`, "
                "or give it to this device with `edge-sdk switch-encoder FILE`."
            )
        reasons = [self._unusable[copy] for copy in space.copies if copy in self._unusable]
        return (
            f"No copy of the encoder for space {space.id} works on this device. "
            f"{reasons[0] if reasons else 'They are made for other hardware.'}"
        )
