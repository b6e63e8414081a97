"""The messages between devices and the server. docs/internals/protocol.md describes each field.

Items, prototypes and the plan travel inside as the bytes that their authors wrote, so they keep
their hashes, and any fields that this release does not know.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, TypeVar, cast, get_args

from msgspec import Meta

from edge_sdk.errors import FormatError
from edge_sdk.protocol.chunks import CHUNK_BYTES, MAX_FILE_BYTES, SHA256_BYTES, FileRef
from edge_sdk.protocol.items.kinds import MAX_RESULT_BYTES
from edge_sdk.protocol.items.registry import by_kind, read_items
from edge_sdk.protocol.metric import MAX_METRIC_BYTES
from edge_sdk.protocol.plan import PLAN_HASH_BYTES, Space
from edge_sdk.protocol.schema import Count, Digest, SpaceId, between, convert, plain, sized
from edge_sdk.protocol.wire import FLEET_ID_BYTES, MAX_MESSAGE_BYTES, Fields, encode

VERSION = 2
"""The newest. A message bears the lowest version whose readers would not get it wrong."""
ID_BYTES = 8
"""The length of a request's id, a run's id and a receipt."""
MAX_ITEMS = 64
"""Items in one request: a reply has room for this many verdicts."""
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
_ON_THE_WIRE = {"retry_after_s": "retry_after", "jitter_s": "jitter", "version": "v"}

T = TypeVar("T")
_Id = Annotated[bytes, sized(ID_BYTES)]
_FleetId = Annotated[bytes, sized(FLEET_ID_BYTES)]
_PlanHash = Annotated[bytes, sized(PLAN_HASH_BYTES)]
_Offset = Annotated[int, between(0, MAX_FILE_BYTES)]
_Data = Annotated[bytes, Meta(min_length=1, max_length=CHUNK_BYTES)]
_Wait = Annotated[float, between(0, MAX_WAIT_S)]


class _Message:
    """A map of the dataclass's fields, without those that have their default."""

    TYPE: ClassVar[str]
    SINCE: ClassVar[int] = 1

    def encode(self) -> bytes:
        fields: dict[str, Any] = {
            _ON_THE_WIRE.get(name, name): shorten(value) if isinstance(value, str) else value
            for name, value in self._fields().items()
        }
        return encode(fields.pop("v", self.SINCE), type=self.TYPE, **fields)

    def _fields(self) -> dict[str, Any]:
        return plain(self, defaults=False)

    @classmethod
    def read(cls: type[T], fields: Fields, **instead: object) -> T:
        values = fields.values
        texts = {name: shorten(text) for name, text in values.items() if type(text) is str}
        renamed = {name: values.get(alias) for name, alias in _ON_THE_WIRE.items()}
        limit = min(fields.integer("limit", default=0), MAX_MESSAGE_BYTES) or None
        return convert(fields, cls, {**texts, **renamed, "limit": limit, **instead})


@dataclass(frozen=True)
class Hello(_Message):
    """Before joining, a device asks whose server this is. The server stores nothing of it."""

    TYPE, SINCE = "hello", 2
    id: _Id
    fleet: _FleetId | None = None
    receipt: _Id | None = None


@dataclass(frozen=True)
class Welcome(_Message):
    TYPE, SINCE = "welcome", 2
    id: _Id
    fleet: _FleetId
    known: bool = False
    """The device's fleet is this one, or one that this continues; or else its receipt is known."""


@dataclass(frozen=True)
class SyncRequest(_Message):
    TYPE, SINCE = "sync", 2
    id: _Id
    run: _Id
    """Random for each connection holder, which lets the server notice two devices of one name."""
    receipt: _Id | None = None
    space: Space | None = None
    cursor: Count = 0
    plan_hash: _PlanHash | None = None
    items: Mapping[str, Sequence[bytes]] = field(default_factory=dict)
    """The bodies of each kind. The reply's verdicts follow the order of `registry.KINDS`."""
    more: bool = False
    """The upload goes on, so the server holds back the download."""
    ready: SpaceId | None = None
    """A space that the device has prepared for."""
    trouble: str | None = None
    """Why it cannot prepare for one."""
    limit: int = MAX_MESSAGE_BYTES
    """The size of reply that suits the device's link."""
    outlook: bytes | None = None
    """What a change of encoder would cost the device: an encoded `Outlook`."""
    fleet: _FleetId | None = None
    """The id of the fleet that the home belongs to, once it knows it."""
    handed_on: bytes = b""
    """The places of the items that were taught under another device's name."""
    again: bytes = b""
    """The places of the items whose lessons a server of this fleet has stored before."""
    clock: Count = 0
    """The device's time in seconds, if there are items."""
    drift: bytes | None = None
    """An encoded `DriftReport`, if the device has anything to report."""
    version: int = VERSION

    def _fields(self) -> dict[str, Any]:
        """The space's fields and the kinds stand in the message itself."""
        within = {"space": self.space and self.space.fields(), "items": by_kind(self.items)}
        flat: dict[str, Any] = {}
        for name, value in super()._fields().items():
            flat |= (within[name] or {}) if name in within else {name: value}
        return flat

    @classmethod
    def read(cls, fields: Fields, **instead: object) -> "SyncRequest":
        items = read_items(fields)
        if sum(map(len, items.values())) > MAX_ITEMS:
            raise FormatError(f"The request holds over {MAX_ITEMS} items.")
        outlook = fields.get("outlook", bytes, b"")[:MAX_OUTLOOK_BYTES] or None
        drift = fields.get("drift", bytes, b"")[:MAX_OUTLOOK_BYTES] or None
        request = super().read(fields, space=None, items=items, outlook=outlook, drift=drift)
        return replace(request, space=Space.read(fields)) if "space" in fields else request


class _Publishing(_Message):
    """It names the files that the server has derived from the merged set."""

    metric: FileRef | None
    results: Mapping[str, FileRef]

    def __post_init__(self) -> None:
        if self.metric:
            self.metric.check(MAX_METRIC_BYTES)
        for file in self.results.values():
            file.check(MAX_RESULT_BYTES)

    def _fields(self) -> dict[str, Any]:
        results = {kind: file.fields() for kind, file in self.results.items()}
        return {**super()._fields(), "results": results or None}


@dataclass(frozen=True)
class SyncReply(_Publishing):
    TYPE = "synced"
    id: _Id
    receipt: _Id
    resend: bool = False
    """The receipt that the device showed is missing or unknown."""
    verdicts: Sequence[str] = ()
    """For each item: "" if it is stored, or else why not."""
    plan: bytes | None = None
    edits: Sequence[bytes] = ()
    prototypes: Sequence[bytes] = ()
    cursor: Count = 0
    hash: Digest | None = None
    """The merged set's hash; present when the download is complete."""
    metric: FileRef | None = None
    twin: bool = False
    """Another running device uses the same name."""
    retry_after_s: _Wait = 0.0
    """Above 0 when the server holds back the download, until then."""
    fleet: _FleetId | None = None
    """The fleet's id, unless the request had it."""
    results: Mapping[str, FileRef] = field(default_factory=dict)
    """What each kind of summary has been merged into."""


@dataclass(frozen=True)
class FetchRequest(_Message):
    TYPE = "fetch"
    id: _Id
    sha256: Annotated[bytes, sized(SHA256_BYTES)]
    offset: _Offset
    limit: int = MAX_MESSAGE_BYTES
    """The most bytes of the file to send."""


@dataclass(frozen=True)
class Chunk(_Message):
    TYPE = "chunk"
    id: _Id
    data: _Data


@dataclass(frozen=True)
class RoundRequest(_Message):
    """A participant in federated training says that it is there, and asks what to do."""

    TYPE = "round"
    id: _Id
    offer_hash: Digest
    offer: bytes | None = None
    """Present when the server has asked for it."""
    task_hash: Digest | None = None
    """The task that the participant holds."""
    trouble: str | None = None
    """Why it cannot do that task."""


@dataclass(frozen=True)
class RoundReply(_Message):
    TYPE = "standing"
    id: _Id
    standing: bytes
    task: bytes | None = None
    """Left out if the participant holds it."""
    introduce: bool = False
    """The server does not know the offer of that hash."""


@dataclass(frozen=True)
class PutRequest(_Message):
    """A chunk of an update's file."""

    TYPE = "put"
    id: _Id
    update: bytes
    offset: _Offset
    data: _Data


@dataclass(frozen=True)
class Stored(_Message):
    TYPE = "stored"
    id: _Id
    offset: _Offset
    """How much of the file the server has, which is where the next chunk starts."""


@dataclass(frozen=True)
class Refusal(_Message):
    """The server did nothing with a request."""

    TYPE = "refused"
    id: _Id
    reason: str
    retry_after_s: _Wait = 0.0
    """Above 0 when the same request will do later."""
    plan: bytes | None = None

    @property
    def is_of_version(self) -> bool:
        """The server is of an earlier release. They all say so in these words."""
        return self.reason.startswith("The request has format version")


@dataclass(frozen=True)
class Head(_Publishing):
    """The server's announcement, to all, of where a space's merged set stands."""

    TYPE = "head"
    space: SpaceId
    hash: Digest
    cursor: Count
    plan_hash: _PlanHash
    prototypes: Sequence[bytes] = ()
    metric: FileRef | None = None
    jitter_s: _Wait = 0.0
    """Devices that must ask spread their requests over this long."""
    results: Mapping[str, FileRef] = field(default_factory=dict)


Request = Hello | SyncRequest | FetchRequest | RoundRequest | PutRequest
Reply = Welcome | SyncReply | Chunk | RoundReply | Stored | Refusal


def decode_request(payload: bytes) -> Request:
    return cast(Request, _decode(payload, "request", get_args(Request)))


def decode_from_server(payload: bytes) -> Reply | Head:
    return cast(Reply | Head, _decode(payload, "server's message", (*get_args(Reply), Head)))


def _decode(payload: bytes, what: str, shapes: Iterable[type[_Message]]) -> _Message:
    fields = Fields.decode(payload, what, newest=VERSION)
    for shape in shapes:
        if fields.get("type", str) == shape.TYPE:
            return shape.read(fields)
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
