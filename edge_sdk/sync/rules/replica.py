"""The sync rules that touch the disk: what to send, and what to make of the answer."""

import time
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from edge_sdk.errors import FormatError
from edge_sdk.home import belonging, sparing
from edge_sdk.home.ledger import Ledger
from edge_sdk.home.spaces import active
from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.drift_report import DriftReport
from edge_sdk.protocol.items.contribution import check_mean
from edge_sdk.protocol.items.registry import (
    CONTRIBUTIONS,
    EDITS,
    by_kind,
    check_result,
    in_order,
    sketch_kinds,
)
from edge_sdk.protocol.merging.prototype import Prototype, combine_hashes
from edge_sdk.protocol.messages import (
    DISOWNED,
    ID_BYTES,
    MAX_ITEMS,
    Head,
    Page,
    SyncReply,
    SyncRequest,
)
from edge_sdk.protocol.metric import Metric, best_founded
from edge_sdk.protocol.plan import Plan, Space, plan_hash
from edge_sdk.protocol.wire import MAX_MESSAGE_BYTES, digest
from edge_sdk.store import Store


class Outcome(Enum):
    GO_ON = auto()
    FINISHED = auto()
    MISMATCH = auto()
    """The download is complete, yet the hashes differ. The next one starts from nothing."""


class Slot(NamedTuple):
    """Where a published file belongs: it is a space's metric, or else a result by its name."""

    space: str | None = None
    kind: str = ""


def fleet_spaces(store: Store) -> list[str]:
    """The spaces whose contributions the server is believed to want."""
    state = store.state.get()
    if state.plan:
        return list(Plan.decode(state.plan).spaces)
    return [state.space] if state.space else []


def open_verdicts(store: Store) -> list[str | None]:
    """None for each item that is queued, and the reason for each that the server refused."""
    with store.reading():
        spaces = {*fleet_spaces(store), store.state.get().space or ""}
        return [one for queue in store.queues().values() for one in queue.open_verdicts(spaces)]


class Replica:
    """A home's copy of the merged set. Each method is one transaction."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.store = ledger.store
        self._run = ledger.chance.randbytes(ID_BYTES)

    def space(self) -> str | None:
        """The space whose merged set the device wants."""
        with self.store.reading():
            state = self.store.state.get()
        return state.next_space or state.space

    def space_is_wanted(self) -> bool:
        with self.store.reading():
            return not self.store.state.get().plan or self.space() in fleet_spaces(self.store)

    def has_unsent(self) -> bool:
        with self.store.reading():
            spaces = fleet_spaces(self.store)
            return any(queue.unsent(spaces, 1) for queue in self.store.queues().values())

    def refusals(self) -> list[str]:
        """The server's reason for each item that it has refused."""
        return list(filter(None, open_verdicts(self.store)))

    def requeue_refused(self) -> None:
        with self.store.writing():
            for queue in self.store.queues().values():
                queue.requeue_refused()

    def request(
        self,
        *,
        ready: str | None = None,
        trouble: str | None = None,
        outlook: bytes | None = None,
        size: int = MAX_MESSAGE_BYTES,
    ) -> SyncRequest:
        """The next request, of at most `size` bytes unless its one item is larger."""
        store = self.store
        with store.writing():
            state, space = store.state.get(), self.space()
            row = store.spaces.get(space) if space else None
            empty = SyncRequest(
                id=self._ledger.chance.randbytes(ID_BYTES),
                run=self._run,
                receipt=state.receipt,
                space=row.space if row else None,
                cursor=row.cursor if row else 0,
                plan_hash=plan_hash(state.plan) if state.plan else None,
                ready=ready,
                trouble=trouble,
                outlook=outlook,
                fleet=state.fleet or None,
                drift=self._drift(state.drift),
            )
            if empty.fleet and not empty.receipt and self.has_unsent():
                return replace(empty, more=True)  # The server may be another fleet's.
            widest = replace(empty, handed_on=bytes(MAX_ITEMS), again=bytes(MAX_ITEMS), clock=2**40)
            page = Page(widest.encode(), most=MAX_ITEMS, limit=size)
            spaces = fleet_spaces(store)
            items = {
                kind: [*page.take(enumerate(queue.unsent(spaces, MAX_ITEMS + 1))).values()]
                for kind, queue in store.queues().items()
            }
            waiting = (queue.waits_for_edits(spaces) for queue in store.queues().values())
            more = page.overflowed or any(waiting)
            batches = store.contributions.batches_of(items[CONTRIBUTIONS.name])
            store.examples.mark_shared(batches)
            teachers = list(map(store.examples.teacher, batches))
            teachers += [state.name] * len(items[EDITS.name])
            again = [*map(store.lessons.is_stored, batches)] + [False] * len(items[EDITS.name])
            for kind in sketch_kinds():
                sketched = store.sketches(kind).batches_of(items[kind.name])
                again += map(store.lessons.is_stored, sketched)
                teachers += map(
                    (store.frames if kind.of_frames else store.examples).teacher, sketched
                )
        return replace(
            empty,
            items=by_kind(items),
            more=more,
            handed_on=bytes(at for at, teacher in enumerate(teachers) if teacher != state.name),
            again=bytes(at for at, is_stored in enumerate(again) if is_stored),
            clock=max(int(time.time()), 0) if again else 0,
        )

    def _drift(self, stored: bytes | None) -> bytes | None:
        if stored and not self.store.settings.get().share_counts:
            stored = replace(DriftReport.of(stored), answers={}).encode()
        return stored or None

    def take_reply(self, request: SyncRequest, reply: SyncReply) -> Outcome:
        """Raises `FormatError` for a bad download, after noting the verdicts that came with it."""
        sent = [digest(body) for _, body in in_order(request.items)]
        if len(reply.verdicts) != len(sent):
            raise FormatError(
                f"The reply has {len(reply.verdicts)} verdicts for {len(sent)} items."
            )
        verdicts = dict(zip(sent, reply.verdicts, strict=True))
        store = self.store
        with store.writing():
            if (store.state.get().fleet or None) != request.fleet:  # It has changed meanwhile.
                return Outcome.GO_ON
            for queue in store.queues().values():
                if reply.resend:
                    queue.requeue_all()
                queue.record(verdicts)
            for kind in sketch_kinds() if reply.resend else ():  # Their examples are yet to come.
                store.sketches(kind).requeue_refused()
            store.state.set(receipt=reply.receipt, fleet=reply.fleet or request.fleet)
            edits = request.items.get(EDITS.name, ())
            belonging.disown(store, [one for one in edits if verdicts[digest(one)] == DISOWNED])
            self._ledger.add_edits(reply.edits)
            for body in reply.edits:
                store.edits.mark_given(body)
            try:
                if reply.plan:
                    self.take_plan(reply.plan)
                if reply.resend and request.space and request.cursor:
                    self._download_afresh(request.space.id)  # The cursor was another database's.
                    return Outcome.GO_ON
                return self._download(request.space, reply)
            except FormatError as error:
                problem = error  # Raised after the commit, so that the verdicts are kept.
        raise problem

    def take_plan(self, body: bytes) -> bool:
        """True if the plan has no place for the device's space."""
        plan = Plan.decode(body)
        with self.store.writing():
            if body != self.store.state.get().plan:
                active.take_plan(self.store, body)
                self.requeue_refused()
            return self.space() not in plan.spaces

    def take_head(self, head: Head) -> bool:
        """Apply an announcement if it leads to the announced hash. False if the device must ask."""
        store = self.store
        with store.writing():
            state = store.state.get()
            if not state.plan or head.plan_hash != plan_hash(state.plan):
                return False
            if head.space != self.space():
                return True
            row = store.spaces.get(head.space)
            changed = _read_prototypes(head.prototypes, row.space)
            digests = store.prototypes.digests(head.space)
            for prototype, item in changed.items():
                held = store.prototypes.merged(head.space, prototype.label)
                # Only a lost database shrinks a class without an edit, and then it needs help.
                if any(one.key == prototype.key and one.count > prototype.count for one in held):
                    return False
                digests[prototype.key] = item
            if self._hash(list(digests.values())) != head.hash or self.has_unsent():
                return False
            if changed:
                for prototype, item in changed.items():
                    store.prototypes.expect(head.space, prototype, item)
                store.spaces.set(head.space, cursor=head.cursor)
                self._finish(head.space)
        return True

    def lacking(self, space: str, news: SyncReply | Head) -> dict[Slot, FileRef]:
        """The named files to fetch. Where the server names none, the device keeps what it has."""
        with self.store.reading():
            held, results = self.store.spaces.get(space).metric, self.store.results
            files = dict[Slot, FileRef]()
            for kind, file in news.results.items():
                named = {kind: file} if results.lacks(kind, file) else results.lacking_parts(kind)
                files |= {Slot(kind=name): one for name, one in named.items()}
        if news.metric and (held is None or FileRef.of(held) != news.metric):
            return {Slot(space): news.metric, **files}
        return files

    def take_file(self, slot: Slot, content: bytes) -> None:
        store = self.store
        with store.writing():
            if slot.space:
                Metric.decode(content, dimensions=store.spaces.get(slot.space).space.dimensions)
                store.spaces.set(slot.space, metric=content)
            else:
                check_result(slot.kind, content)
                store.results.put(slot.kind, content)
            store.state.touch()

    def distrust_receipt(self) -> None:
        """Make the next exchange resend and download every edit."""
        with self.store.writing():
            self.store.state.set(receipt=None)

    def _download(self, space: Space | None, reply: SyncReply) -> Outcome:
        store = self.store
        digests: list[bytes] = []
        if space:
            for prototype, item in _read_prototypes(reply.prototypes, space).items():
                store.prototypes.expect(space.id, prototype, item)
            if reply.prototypes or reply.hash:
                store.spaces.set(space.id, cursor=reply.cursor)
        if reply.hash is None or self.has_unsent() or self.space() != (space and space.id):
            return Outcome.GO_ON
        if space:
            digests = list(store.prototypes.digests(space.id).values())
        if self._hash(digests) != reply.hash:
            if space:
                self._download_afresh(space.id)
            return Outcome.MISMATCH
        if space:
            if belonging.take_fleets_labels(store, space.id):
                return Outcome.GO_ON
            self._finish(space.id)
        return Outcome.FINISHED

    def _download_afresh(self, space: str) -> None:
        self.store.prototypes.expect_everything(space)
        self.store.spaces.set(space, cursor=0)

    def _hash(self, prototypes: Sequence[bytes]) -> bytes:
        return combine_hashes([*prototypes, *self.store.edits.given_digests()])

    def _finish(self, space: str) -> None:
        """Swap in the downloaded set, and spare what it lacks."""
        store, row = self.store, self.store.spaces.get(space)
        incoming = list(store.prototypes.all(space, "incoming"))
        spares = sparing.take_download(store, space, incoming)
        if (heard := store.edits.last_heard()) != row.settled:
            store.spaces.set(space, settled=heard)
            store.state.add(erasures=1)  # The prototypes that went may have held what is withdrawn.
        switching = store.state.get().space != space
        if store.contributions.cover(space) or incoming or switching:
            metric = best_founded(row.spare_metric, row.metric) if spares else None
            sparing.keep_with_metric(store, space, spares, metric, {one.label for one in incoming})
            active.arrive(store, space)
            store.state.touch()


def _read_prototypes(bodies: Sequence[bytes], space: Space) -> dict[Prototype, bytes]:
    """Each prototype with its digest."""
    prototypes = {Prototype.decode(body): digest(body) for body in bodies}
    for prototype in prototypes:
        if prototype.count:
            check_mean(prototype.mean, prototype.count, space)
    return prototypes
