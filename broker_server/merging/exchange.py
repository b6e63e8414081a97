"""Serves sync requests inside one transaction: takes the uploads, then pages the downloads."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple, cast

from broker_server.database.queries import Transaction
from broker_server.database.rows import DeviceRow, Sender, SpaceRow
from broker_server.merging.arrivals import Arrivals, Origin
from broker_server.merging.authority import admit_edit
from broker_server.merging.merge import Merge
from broker_server.merging.receipts import Receipts
from edge_sdk import FormatError
from edge_sdk.base import printable
from edge_sdk.protocol import (
    DISOWNED,
    EDITS,
    EMPTY_HASH,
    ID_BYTES,
    MAX_MESSAGE_BYTES,
    MAX_METRIC_BYTES,
    Contribution,
    FileRef,
    Kind,
    Page,
    Plan,
    SketchKind,
    SyncReply,
    SyncRequest,
    combine_hashes,
    digest,
    in_order,
    plan_hash,
    shorten,
    sketch_kinds,
)

PAGE_ITEMS = 512
# A worker that had stalled serves a request of a device's last run, and then the new run speaks.
_TURNS_OF_A_LATE_REQUEST = 2
_WIDEST_FILE = FileRef(bytes(32), MAX_METRIC_BYTES)


class Item(NamedTuple):
    kind: Kind[Any]
    body: bytes
    value: Any
    """What the body says, or else the `FormatError` that it caused."""


@dataclass
class Upload:
    """A device's sync request with its items decoded, which is best done outside the lock."""

    device: str
    request: SyncRequest
    items: list[Item] = field(default_factory=list)
    verdicts: list[str] = field(default_factory=list)
    accepted: list[Sender] = field(default_factory=list)
    """A row for each of its contributions and sketches that is stored."""

    def accept(self, item: Item) -> str:
        """Note who sent the item that is next to get its verdict, and give that."""
        taught = len(self.verdicts) not in self.request.handed_on
        self.accepted.append(Sender(self.device, digest(item.body), taught))
        return ""

    def origin(self, place: int, now: float) -> Origin:
        request = self.request
        skew_s = request.clock - now if request.version > 1 else 0
        is_teacher, is_first = (place not in some for some in (request.handed_on, request.again))
        return Origin(self.device, is_teacher, is_first, skew_s)

    @classmethod
    def check(cls, device: str, request: SyncRequest, plan: Plan | None) -> "Upload":
        upload = cls(device, request)
        for kind, body in in_order(request.items):
            try:
                value = kind.read(body, plan.spaces if plan else {})
            except FormatError as error:
                value = error
            upload.items.append(Item(kind, body, value))
        return upload


class Exchange:
    def __init__(
        self,
        transaction: Transaction,
        plan: bytes | None,
        quota_bytes: int,
        chance: random.Random,
        postpone: Callable[[], float],
    ) -> None:
        """`postpone` gives the seconds after which a device should come back for its download."""
        self._postpone = postpone
        self._transaction = transaction
        self._fleet = transaction.identity.id
        self._plan = plan
        self._quota_bytes = quota_bytes
        self._chance = chance
        self._merge = Merge(transaction)
        self._changed: dict[str, int] = {}
        # Devices that were in step ask for the same pages.
        self._edits_after = cache(transaction.edits_after)
        self._prototypes_after = cache(transaction.prototypes_after)

    def serve(self, uploads: Sequence[Upload], now: float) -> list[SyncReply]:
        """The replies, without their files. Send them only after the commit."""
        names = {upload.device for upload in uploads}
        devices = {name: DeviceRow(name) for name in names} | self._transaction.devices(names)
        items = [item for upload in uploads for item in upload.items]
        self._merge.look_up(
            [item.value.batch.id for item in items if isinstance(item.value, Contribution)],
            [digest(item.body) for item in items if item.kind is EDITS],
        )
        arrivals = Arrivals(self._transaction, self._merge, now)
        for upload in uploads:
            self._take(upload, devices[upload.device])
            for place, (item, verdict) in enumerate(
                zip(upload.items, upload.verdicts, strict=True)
            ):
                if not verdict:
                    arrivals.note(item.kind, item.value, upload.origin(place, now))
        arrivals.settle()
        self._changed = self._merge.apply()
        sent = {one[:2]: one for upload in uploads for one in upload.accepted}
        self._transaction.add_senders(sorted(sent.values()))
        spaces = self._transaction.spaces()
        replies = [self._reply(upload, devices[upload.device], spaces, now) for upload in uploads]
        self._transaction.save_devices(devices.values())
        return replies

    def _take(self, upload: Upload, device: DeviceRow) -> None:
        """Give each item its verdict."""
        take = {"contributions": self._contribution, "edits": self._edit, "sketches": self._sketch}
        for item in upload.items:
            bad = isinstance(item.value, FormatError)
            verdict = str(item.value) if bad else take[item.kind.table](item, upload, device)
            upload.verdicts.append(verdict)

    def _contribution(self, item: Item, upload: Upload, device: DeviceRow) -> str:
        merge, batch, id_ = self._merge, item.value.batch.id, digest(item.body)
        if not merge.has_contribution(batch, id_):
            if verdict := self._charge(device, item.body, correcting=merge.has_batch(batch)):
                return verdict
            merge.add_contribution(id_, item.body, item.value)
        return upload.accept(item)

    def _edit(self, item: Item, upload: Upload, device: DeviceRow) -> str:
        merge, (_, body, edit) = self._merge, item
        if merge.has_edit(digest(body)):
            return ""
        sending = {one.digest for one in upload.accepted}
        if not (edits := admit_edit(self._transaction, merge, device.name, body, edit, sending)):
            return DISOWNED
        if not (verdict := self._charge(device, body, correcting=True)):
            merge.add_edits(edits)
        return verdict

    def _sketch(self, item: Item, upload: Upload, device: DeviceRow) -> str:
        kind = cast(SketchKind[Any], item.kind)
        if not self._merge.is_settled(item.body, basis := kind.basis(item.value)):
            if not self._merge.can_take(kind, basis):
                return "The server lacks the examples that this was made from."
            if verdict := self._charge(device, item.body, correcting=False):
                return verdict
            self._merge.add_sketch(kind, item.body, item.value)
        return upload.accept(item)

    def _charge(self, device: DeviceRow, body: bytes, *, correcting: bool) -> str:
        """A device at its quota must still be able to forget, so corrections get as much again."""
        if device.stored_bytes + len(body) > self._quota_bytes * (2 if correcting else 1):
            return (
                f"This device has used its {self._quota_bytes / 1e6:g} MB on the server; "
                "`broker-server run --quota-mb` raises that."
            )
        device.stored_bytes += len(body)
        return ""

    def _reply(
        self, upload: Upload, device: DeviceRow, spaces: dict[str, SpaceRow], now: float
    ) -> SyncReply:
        request, receipts = upload.request, Receipts(device.receipts)
        given = receipts.edits_given(request.receipt)
        reply = SyncReply(
            request.id,
            request.receipt or bytes(ID_BYTES),
            resend=given is None,
            verdicts=[shorten(verdict) or "" for verdict in upload.verdicts],
            plan=self._plan if self._plan and plan_hash(self._plan) != request.plan_hash else None,
            twin=_note_contact(device, request, now),
            fleet=None if request.fleet == self._fleet or request.version == 1 else self._fleet,
        )
        # A device that holds a receipt which is unknown here has more to upload than it knows.
        if not request.more and (given is not None or request.receipt is None):
            wanted = request.space
            space = spaces.get(wanted.id, SpaceRow(wanted.id)) if wanted else None
            reply = self._with_download(reply, request, given or 0, space)
        if given is None or upload.verdicts or reply.edits:
            edits = (given or 0) + len(reply.edits)
            receipt = receipts.issue(edits, self._chance, after=request.receipt)
            reply = replace(reply, receipt=receipt)
        device.receipts = receipts.to_bytes()
        return reply

    def _with_download(
        self, reply: SyncReply, request: SyncRequest, given: int, space: SpaceRow | None
    ) -> SyncReply:
        fleet = self._transaction.fleet
        # It has room for the fields that are filled in last.
        results = {kind.name: _WIDEST_FILE for kind in sketch_kinds()}
        widest = replace(reply, cursor=2**63, hash=EMPTY_HASH, metric=_WIDEST_FILE, results=results)
        page = Page(widest.encode(), limit=request.limit)
        edits = page.take(self._edits_after(given, PAGE_ITEMS)) if given < fleet.edits else {}
        reply = replace(reply, edits=list(edits.values()))
        if given + len(edits) < fleet.edits:
            return reply
        if space is None or request.space is None:
            return replace(reply, hash=fleet.edits_hash)
        cursor = min(request.cursor, space.revision)
        prototypes = {}
        if cursor < space.revision:
            most = min(PAGE_ITEMS, MAX_MESSAGE_BYTES // (2 * request.space.dimensions) + 1)
            # While commits change this much, a download of several pages would not catch up.
            if self._changed.get(space.id, 0) > most / 4 and space.revision - cursor > most:
                return replace(reply, retry_after_s=self._postpone())
            prototypes = page.take(self._prototypes_after(space.id, cursor, most))
            cursor = max(prototypes, default=cursor)
        complete = cursor == space.revision
        return replace(
            reply,
            prototypes=list(prototypes.values()),
            cursor=cursor,
            hash=combine_hashes([fleet.edits_hash, space.prototypes_hash]) if complete else None,
        )


def _note_contact(device: DeviceRow, request: SyncRequest, now: float) -> bool:
    """True if two runs keep taking turns: two devices are using this name."""
    twin = False
    if request.run != device.run:
        device.turns = device.turns + 1 if request.run == device.earlier_run else 0
        device.earlier_run, device.run = device.run, request.run
        twin = device.turns > _TURNS_OF_A_LATE_REQUEST
    if twin:
        device.twin_at = now
    device.last_seen = now
    device.space = request.space.id if request.space else None
    device.ready = request.ready
    device.outlook = None if request.version == 1 else request.outlook or b""
    device.drift = request.drift
    device.trouble = request.trouble and printable(request.trouble)
    return twin
