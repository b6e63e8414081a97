"""The messages between devices and the server. docs/protocol.md describes each field.

Contributions, edits, prototypes and the plan travel inside as the bytes that their authors
wrote, so they keep their hashes, and any fields that this release does not know.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from edge_sdk.errors import FormatError
from edge_sdk.protocol.chunks import CHUNK_BYTES, MAX_FILE_BYTES, FileRef
from edge_sdk.protocol.merging.prototype import HASH_BYTES
from edge_sdk.protocol.metric import MAX_METRIC_BYTES
from edge_sdk.protocol.plan import PLAN_HASH_BYTES, Space
from edge_sdk.protocol.rounds import DIGEST_BYTES
from edge_sdk.protocol.wire import FLEET_ID_BYTES, MAX_MESSAGE_BYTES, Fields, encode

VERSION = 2
"""The newest. A message bears the lowest version whose readers would not get it wrong."""
ID_BYTES = 8
"""The length of a request's id, a run's id and a receipt."""
MAX_ITEMS = 64
"""Contributions and edits in one request: a reply has room for this many verdicts."""
MAX_TEXT_BYTES = 300
MAX_OUTLOOK_BYTES = 2048
MAX_WAIT_S = 3600.0
DISOWNED = (
    "This edit is neither the operator's nor about the device's own examples. The operator can "
    "take it with `edge-sdk pack` on the device and `broker-server unpack`."
)
"""A verdict that devices know by its text."""
_ITEM_OVERHEAD_BYTES = 3
_ENVELOPE_SLACK_BYTES = 64

T = TypeVar("T")


@dataclass(frozen=True)
class Hello:
    """Before joining, a device asks whose server this is. The server stores nothing of it."""

    id: bytes
    fleet: bytes | None = None
    receipt: bytes | None = None

    def encode(self) -> bytes:
        return encode(VERSION, type="hello", id=self.id, fleet=self.fleet, receipt=self.receipt)

    @classmethod
    def read(cls, fields: Fields) -> "Hello":
        receipt = fields.optional_token("receipt", ID_BYTES)
        return cls(fields.token("id", ID_BYTES), _fleet(fields), receipt)


@dataclass(frozen=True)
class Welcome:
    id: bytes
    fleet: bytes
    known: bool
    """The device's fleet is this one, or one that this continues; or else its receipt is known."""

    def encode(self) -> bytes:
        return encode(
            VERSION, type="welcome", id=self.id, fleet=self.fleet, known=self.known or None
        )

    @classmethod
    def read(cls, fields: Fields) -> "Welcome":
        fleet, known = fields.token("fleet", FLEET_ID_BYTES), fields.get("known", bool, False)
        return cls(fields.token("id", ID_BYTES), fleet, known)


@dataclass(frozen=True)
class SyncRequest:
    id: bytes
    run: bytes
    """Random for each connection holder, which lets the server notice two devices of one name."""
    receipt: bytes | None = None
    space: Space | None = None
    cursor: int = 0
    plan_hash: bytes | None = None
    contributions: Sequence[bytes] = ()
    edits: Sequence[bytes] = ()
    more: bool = False
    """The upload goes on, so the server holds back the download."""
    ready: str | None = None
    """A space that the device has prepared for."""
    trouble: str | None = None
    """Why it cannot prepare for one."""
    limit: int = MAX_MESSAGE_BYTES
    """The size of reply that suits the device's link."""
    outlook: bytes | None = None
    """What a change of encoder would cost the device: an encoded `Outlook`."""
    fleet: bytes | None = None
    """The id of the fleet that the home belongs to, once it knows it."""
    handed_on: Sequence[int] = ()
    """The places of the contributions that were taught under another device's name."""
    version: int = VERSION

    def encode(self) -> bytes:
        return encode(
            self.version,
            type="sync",
            id=self.id,
            run=self.run,
            receipt=self.receipt,
            **(self.space.fields() if self.space else {}),
            cursor=self.cursor or None,
            plan_hash=self.plan_hash,
            contributions=self.contributions or None,
            edits=self.edits or None,
            more=self.more or None,
            ready=self.ready,
            trouble=shorten(self.trouble),
            limit=_unless_most(self.limit),
            outlook=self.outlook,
            fleet=self.fleet,
            handed_on=bytes(self.handed_on) or None,
        )

    @classmethod
    def read(cls, fields: Fields) -> "SyncRequest":
        contributions, edits = fields.items("contributions", bytes), fields.items("edits", bytes)
        if len(contributions) + len(edits) > MAX_ITEMS:
            raise FormatError(f"The request holds over {MAX_ITEMS} contributions and edits.")
        return cls(
            fields.token("id", ID_BYTES),
            fields.token("run", ID_BYTES),
            fields.optional_token("receipt", ID_BYTES),
            Space.read(fields) if "space" in fields else None,
            fields.integer("cursor", default=0),
            fields.optional_token("plan_hash", PLAN_HASH_BYTES),
            contributions,
            edits,
            fields.get("more", bool, False),
            fields.space("ready") if "ready" in fields else None,
            shorten(fields.get("trouble", str, "")),
            _limit(fields),
            fields.get("outlook", bytes, b"")[:MAX_OUTLOOK_BYTES] or None,
            _fleet(fields),
            tuple(fields.get("handed_on", bytes, b"")),
            fields.get("v", int),
        )


@dataclass(frozen=True)
class SyncReply:
    id: bytes
    receipt: bytes
    resend: bool = False
    """The receipt that the device showed is missing or unknown."""
    verdicts: Sequence[str] = ()
    """For each contribution and then each edit: "" if it is stored, or else why not."""
    plan: bytes | None = None
    edits: Sequence[bytes] = ()
    prototypes: Sequence[bytes] = ()
    cursor: int = 0
    hash: bytes | None = None
    """The merged set's hash; present when the download is complete."""
    metric: FileRef | None = None
    twin: bool = False
    """Another running device uses the same name."""
    retry_after_s: float = 0.0
    """Above 0 when the server holds back the download, until then."""
    fleet: bytes | None = None
    """The fleet's id, unless the request had it."""

    def encode(self) -> bytes:
        return encode(
            type="synced",
            id=self.id,
            receipt=self.receipt,
            resend=self.resend or None,
            verdicts=self.verdicts or None,
            plan=self.plan,
            edits=self.edits or None,
            prototypes=self.prototypes or None,
            cursor=self.cursor or None,
            hash=self.hash,
            metric=self.metric and self.metric.fields(),
            twin=self.twin or None,
            retry_after=self.retry_after_s or None,
            fleet=self.fleet,
        )

    @classmethod
    def read(cls, fields: Fields) -> "SyncReply":
        return cls(
            fields.token("id", ID_BYTES),
            fields.token("receipt", ID_BYTES),
            fields.get("resend", bool, False),
            fields.items("verdicts", str),
            fields.get("plan", bytes, b"") or None,
            fields.items("edits", bytes),
            fields.items("prototypes", bytes),
            fields.integer("cursor", default=0),
            fields.optional_token("hash", HASH_BYTES),
            _metric(fields),
            fields.get("twin", bool, False),
            fields.number("retry_after", 0, MAX_WAIT_S, default=0.0),
            _fleet(fields),
        )


@dataclass(frozen=True)
class FetchRequest:
    id: bytes
    sha256: bytes
    offset: int
    limit: int = MAX_MESSAGE_BYTES
    """The most bytes of the file to send."""

    def encode(self) -> bytes:
        limit = _unless_most(self.limit)
        return encode(type="fetch", id=self.id, sha256=self.sha256, offset=self.offset, limit=limit)

    @classmethod
    def read(cls, fields: Fields) -> "FetchRequest":
        return cls(
            fields.token("id", ID_BYTES),
            fields.token("sha256", 32),
            fields.integer("offset", high=MAX_FILE_BYTES),
            _limit(fields),
        )


@dataclass(frozen=True)
class Chunk:
    id: bytes
    data: bytes

    def encode(self) -> bytes:
        return encode(type="chunk", id=self.id, data=self.data)

    @classmethod
    def read(cls, fields: Fields) -> "Chunk":
        data = fields.get("data", bytes)
        if not 1 <= len(data) <= CHUNK_BYTES:
            raise fields.wrong("data", f"is not 1 to {CHUNK_BYTES:,} bytes")
        return cls(fields.token("id", ID_BYTES), data)


@dataclass(frozen=True)
class RoundRequest:
    """A participant in federated training says that it is there, and asks what to do."""

    id: bytes
    offer_hash: bytes
    offer: bytes | None = None
    """Present when the server has asked for it."""
    task_hash: bytes | None = None
    """The task that the participant holds."""
    trouble: str | None = None
    """Why it cannot do that task."""

    def encode(self) -> bytes:
        return encode(
            type="round",
            id=self.id,
            offer_hash=self.offer_hash,
            offer=self.offer,
            task_hash=self.task_hash,
            trouble=shorten(self.trouble),
        )

    @classmethod
    def read(cls, fields: Fields) -> "RoundRequest":
        return cls(
            fields.token("id", ID_BYTES),
            fields.token("offer_hash", DIGEST_BYTES),
            fields.get("offer", bytes, b"") or None,
            fields.optional_token("task_hash", DIGEST_BYTES),
            shorten(fields.get("trouble", str, "")),
        )


@dataclass(frozen=True)
class RoundReply:
    id: bytes
    standing: bytes
    task: bytes | None = None
    """Left out if the participant holds it."""
    introduce: bool = False
    """The server does not know the offer of that hash."""

    def encode(self) -> bytes:
        return encode(
            type="standing",
            id=self.id,
            standing=self.standing,
            task=self.task,
            introduce=self.introduce or None,
        )

    @classmethod
    def read(cls, fields: Fields) -> "RoundReply":
        return cls(
            fields.token("id", ID_BYTES),
            fields.get("standing", bytes),
            fields.get("task", bytes, b"") or None,
            fields.get("introduce", bool, False),
        )


@dataclass(frozen=True)
class PutRequest:
    """A chunk of an update's file."""

    id: bytes
    update: bytes
    offset: int
    data: bytes

    def encode(self) -> bytes:
        return encode(
            type="put", id=self.id, update=self.update, offset=self.offset, data=self.data
        )

    @classmethod
    def read(cls, fields: Fields) -> "PutRequest":
        chunk, offset = Chunk.read(fields), fields.integer("offset", high=MAX_FILE_BYTES)
        return cls(chunk.id, fields.get("update", bytes), offset, chunk.data)


@dataclass(frozen=True)
class Stored:
    id: bytes
    offset: int
    """How much of the file the server has, which is where the next chunk starts."""

    def encode(self) -> bytes:
        return encode(type="stored", id=self.id, offset=self.offset)

    @classmethod
    def read(cls, fields: Fields) -> "Stored":
        return cls(fields.token("id", ID_BYTES), fields.integer("offset", high=MAX_FILE_BYTES))


@dataclass(frozen=True)
class Refusal:
    """The server did nothing with a request."""

    id: bytes
    reason: str
    retry_after_s: float = 0.0
    """Above 0 when the same request will do later."""
    plan: bytes | None = None

    @property
    def is_of_version(self) -> bool:
        """The server is of an earlier release. They all say so in these words."""
        return self.reason.startswith("The request has format version")

    def encode(self) -> bytes:
        return encode(
            type="refused",
            id=self.id,
            reason=shorten(self.reason),
            retry_after=self.retry_after_s or None,
            plan=self.plan,
        )

    @classmethod
    def read(cls, fields: Fields) -> "Refusal":
        return cls(
            fields.token("id", ID_BYTES),
            fields.get("reason", str),
            fields.number("retry_after", 0, MAX_WAIT_S, default=0.0),
            fields.get("plan", bytes, b"") or None,
        )


@dataclass(frozen=True)
class Head:
    """The server's announcement, to all, of where a space's merged set stands."""

    space: str
    hash: bytes
    cursor: int
    plan_hash: bytes
    prototypes: Sequence[bytes] = ()
    metric: FileRef | None = None
    jitter_s: float = 0.0
    """Devices that must ask spread their requests over this long."""

    def encode(self) -> bytes:
        return encode(
            type="head",
            space=self.space,
            hash=self.hash,
            cursor=self.cursor,
            plan_hash=self.plan_hash,
            prototypes=self.prototypes or None,
            metric=self.metric and self.metric.fields(),
            jitter=self.jitter_s,
        )

    @classmethod
    def read(cls, fields: Fields) -> "Head":
        return cls(
            fields.space("space"),
            fields.token("hash", HASH_BYTES),
            fields.integer("cursor"),
            fields.token("plan_hash", PLAN_HASH_BYTES),
            fields.items("prototypes", bytes),
            _metric(fields),
            fields.number("jitter", 0, MAX_WAIT_S, default=0.0),
        )


Request = Hello | SyncRequest | FetchRequest | RoundRequest | PutRequest
Reply = Welcome | SyncReply | Chunk | RoundReply | Stored | Refusal


def decode_request(payload: bytes) -> Request:
    fields = Fields.decode(payload, "request", newest=VERSION)
    match fields.get("type", str):
        case "hello":
            return Hello.read(fields)
        case "sync":
            return SyncRequest.read(fields)
        case "fetch":
            return FetchRequest.read(fields)
        case "round":
            return RoundRequest.read(fields)
        case "put":
            return PutRequest.read(fields)
    raise fields.wrong("type", "is not a known kind of request")


def decode_from_server(payload: bytes) -> Reply | Head:
    fields = Fields.decode(payload, "server's message", newest=VERSION)
    match fields.get("type", str):
        case "welcome":
            return Welcome.read(fields)
        case "synced":
            return SyncReply.read(fields)
        case "chunk":
            return Chunk.read(fields)
        case "standing":
            return RoundReply.read(fields)
        case "stored":
            return Stored.read(fields)
        case "refused":
            return Refusal.read(fields)
        case "head":
            return Head.read(fields)
    raise fields.wrong("type", "is not a known kind of message")


def salvage_id(payload: bytes) -> bytes:
    """The id of a request that cannot be served, so that its sender can be told why."""
    try:
        return Fields.unpack(payload, "request", limit=4 * MAX_MESSAGE_BYTES).token("id", ID_BYTES)
    except FormatError:
        return bytes(ID_BYTES)


def shorten(text: str | None, limit: int = MAX_TEXT_BYTES) -> str | None:
    return text.encode(errors="replace")[:limit].decode(errors="ignore") if text else None


class Page:
    """The room that is left in a message for items. Only the first may take it past `limit`."""

    def __init__(
        self, envelope: bytes, *, most: int = MAX_MESSAGE_BYTES, limit: int = MAX_MESSAGE_BYTES
    ) -> None:
        self._bytes = len(envelope) + _ENVELOPE_SLACK_BYTES
        self._room, self._limit = MAX_MESSAGE_BYTES, limit
        self._items = most
        self.overflowed = False

    def take(self, rows: Iterable[tuple[T, bytes]]) -> dict[T, bytes]:
        """The first rows, each a name and a body, that fit. Nothing fits after one that did not."""
        taken = {}
        for name, body in rows:
            self._bytes += len(body) + _ITEM_OVERHEAD_BYTES
            self._items -= 1
            if self._bytes > self._room or self._items < 0:
                self.overflowed = True
                break
            taken[name] = body
            self._room = self._limit
        return taken


def _limit(fields: Fields) -> int:
    return min(fields.integer("limit", default=0) or MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES)


def _unless_most(limit: int) -> int | None:
    return limit if limit < MAX_MESSAGE_BYTES else None


def _fleet(fields: Fields) -> bytes | None:
    return fields.optional_token("fleet", FLEET_ID_BYTES)


def _metric(fields: Fields) -> FileRef | None:
    if "metric" not in fields:
        return None
    return FileRef.read(fields.child("metric"), limit=MAX_METRIC_BYTES)
