"""Edits: the only way in which a class shrinks, or is named or described. All are kept."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from edge_sdk.protocol.items.contribution import (
    BATCH_ID_BYTES,
    EXAMPLE_ID_BYTES,
    MAX_BATCH_EXAMPLES,
    MAX_RENAMES,
    example_id,
    is_keyed,
    read_ids,
)
from edge_sdk.protocol.items.details import Amendment
from edge_sdk.protocol.topics import is_name
from edge_sdk.protocol.wire import Fields, encode

MAX_EDIT_BYTES = 16 * 1024
NONCE_BYTES = 8
EVERY_EXAMPLE = bytes(EXAMPLE_ID_BYTES)
"""Stands for the ids of a batch that the server knows only from a spare."""
UNNAMED = "\N{DOUBLE DAGGER}"
"""Stands for the label in a withdrawal that must not give it away."""
EVERY_DEVICE = ("*",)
OWN = b"own"
"""The seal on what a device without a fleet has decided for itself. No server gets it."""


@dataclass(frozen=True)
class Withdrawal:
    """These examples of a batch no longer count, in any space."""

    batch: bytes
    label: str
    """The batch's label as taught."""
    ids: tuple[bytes, ...]
    aside: bool = False
    """They were never shared, or they stood apart, so a spare without a roster is not affected."""
    keys: tuple[bytes, ...] = ()
    """One for each id, if it is their teacher who forgets them.

    An example from version 0.1.0 has none. Its id, which no download shows, stands in.
    """
    teacher: str = ""
    """The device whose teaching the operator withdraws. Another teacher of them keeps them."""
    seal: bytes = b""

    @property
    def is_proved(self) -> bool:
        if len(self.keys) != len(self.ids) or EVERY_EXAMPLE in self.ids:
            return False
        return all(
            id_ == example_id(self.batch, key) or (id_ == key and not is_keyed(self.batch))
            for id_, key in zip(self.ids, self.keys, strict=True)
        )

    def set_aside(self) -> "Withdrawal":
        return replace(self, aside=True)

    def unnamed(self) -> "Withdrawal":
        return replace(self, label=UNNAMED, aside=True)

    def encode(self) -> bytes:
        return encode(
            type="withdraw",
            batch=self.batch,
            label=self.label,
            ids=b"".join(self.ids),
            aside=self.aside or None,
            keys=b"".join(self.keys) or None,
            teacher=self.teacher or None,
            seal=self.seal or None,
        )


@dataclass(frozen=True)
class Suspension:
    """A batch stops counting, and nothing of it is deleted. Of a batch's, the latest holds."""

    batch: bytes
    stamp: int
    is_lifted: bool = False
    label: str = UNNAMED
    """The batch's label as taught. This and `count` are for spares without a roster."""
    count: int = 0
    is_waiting: bool = False
    """It has never counted, since the fleet's lessons need the operator's approval."""
    seal: bytes = b""

    def set_aside(self) -> "Suspension":
        return replace(self, count=0)

    def encode(self) -> bytes:
        return encode(
            type="resume" if self.is_lifted else "suspend",
            batch=self.batch,
            stamp=self.stamp,
            label=None if self.label == UNNAMED else self.label,
            count=self.count or None,
            waiting=self.is_waiting or None,
            seal=self.seal or None,
        )

    @classmethod
    def latest(cls, edits: Iterable["Edit"]) -> dict[bytes, "Suspension"]:
        """By batch. At a tie, a batch stays out."""
        offered = (edit for edit in edits if isinstance(edit, cls))
        ranked = sorted(offered, key=lambda one: (one.stamp, not one.is_lifted, one.encode()))
        return {one.batch: one for one in ranked}


@dataclass(frozen=True, order=True)
class Rename:
    """Whatever was taught as `label` by a device that had not heard this counts as `to`."""

    counter: int
    label: str
    to: str
    seal: bytes = b""

    def encode(self) -> bytes:
        seal = self.seal or None
        return encode(type="rename", counter=self.counter, label=self.label, to=self.to, seal=seal)


@dataclass(frozen=True)
class Removal:
    """The operator removed this class, so devices drop their spares of it."""

    label: str
    nonce: bytes
    """Makes a second removal of the same label a new edit."""
    seal: bytes = b""

    def encode(self) -> bytes:
        return encode(type="remove", label=self.label, nonce=self.nonce, seal=self.seal or None)


@dataclass(frozen=True)
class Ruling:
    """A device was revoked, or got a new secret. Devices only keep it, for a restored server."""

    name: str
    stamp: int
    revoked: bool
    seal: bytes = b""

    def encode(self) -> bytes:
        seal, revoked = self.seal or None, self.revoked or None
        return encode(type="ruling", name=self.name, stamp=self.stamp, revoked=revoked, seal=seal)


@dataclass(frozen=True)
class Description:
    """Changes the details of some classes, or retires them."""

    renames: int
    """The counter of the latest rename. Later ones take along what this says."""
    stamp: int
    amendments: tuple[Amendment, ...]
    seal: bytes = b""

    def encode(self) -> bytes:
        return encode(
            type="describe",
            renames=self.renames,
            stamp=self.stamp,
            classes=[one.fields() for one in self.amendments],
            seal=self.seal or None,
        )


@dataclass(frozen=True)
class Configuration:
    """The fleet's settings. The one with the highest stamp counts, and None is the default."""

    stamp: int = 0
    threshold: float | None = None
    min_probability: float | None = None
    approve: tuple[str, ...] = ()
    """The devices whose lessons wait for the operator, or `EVERY_DEVICE`."""
    seal: bytes = b""

    def must_approve(self, device: str) -> bool:
        return device in self.approve or self.approve == EVERY_DEVICE

    def encode(self) -> bytes:
        return encode(
            type="configure",
            stamp=self.stamp,
            threshold=self.threshold,
            min_probability=self.min_probability,
            approve=self.approve or None,
            seal=self.seal or None,
        )

    @classmethod
    def among(cls, edits: Iterable["Edit"]) -> "Configuration":
        offered = (edit for edit in edits if isinstance(edit, cls))
        return max(offered, key=lambda one: (one.stamp, one.encode()), default=cls())


Edit = Withdrawal | Suspension | Rename | Removal | Ruling | Description | Configuration
"""By its `seal`, a server knows those that its own operator made."""
OfBatch = Withdrawal | Suspension


def decode_edit(body: bytes) -> Edit:
    fields = Fields.decode(body, "edit", limit=MAX_EDIT_BYTES)
    seal = fields.get("seal", bytes, b"")
    match fields.get("type", str):
        case "withdraw":
            return Withdrawal(
                fields.token("batch", BATCH_ID_BYTES),
                fields.label("label"),
                read_ids(fields),
                fields.get("aside", bool, False),
                fields.tokens("keys", EXAMPLE_ID_BYTES),
                fields.get("teacher", str, ""),
                seal,
            )
        case "suspend" | "resume" as kind:
            return Suspension(
                fields.token("batch", BATCH_ID_BYTES),
                fields.integer("stamp"),
                kind == "resume",
                fields.label("label", optional=True) or UNNAMED,
                fields.integer("count", high=MAX_BATCH_EXAMPLES, default=0),
                fields.get("waiting", bool, False),
                seal,
            )
        case "rename":
            counter = fields.integer("counter", 1, MAX_RENAMES)
            return Rename(counter, fields.label("label"), fields.label("to"), seal)
        case "remove":
            return Removal(fields.label("label"), fields.token("nonce", NONCE_BYTES), seal)
        case "ruling":
            if not is_name(name := fields.get("name", str)):
                raise fields.wrong("name", "is not a device's name")
            return Ruling(name, fields.integer("stamp"), fields.get("revoked", bool, False), seal)
        case "describe":
            renames = fields.integer("renames", high=MAX_RENAMES)
            amendments = tuple(map(Amendment.read, fields.children("classes")))
            return Description(renames, fields.integer("stamp"), amendments, seal)
        case "configure":
            threshold, least = (
                fields.number(name, 0, 1) if name in fields else None
                for name in ("threshold", "min_probability")
            )
            approve = tuple(fields.items("approve", str))
            return Configuration(fields.integer("stamp"), threshold, least, approve, seal)
    raise fields.wrong("type", "is not a known kind of edit")


def unnamed_batches(edits: Iterable[Edit]) -> set[bytes]:
    """The batches of the edits whose classes only a roster can show."""
    return {edit.batch for edit in edits if isinstance(edit, OfBatch) and edit.label == UNNAMED}


def batches_of(edits: Iterable[Edit]) -> set[bytes]:
    return {edit.batch for edit in edits if isinstance(edit, OfBatch)}


def suspended_batches(edits: Iterable[Edit]) -> set[bytes]:
    return {batch for batch, one in Suspension.latest(edits).items() if not one.is_lifted}


def withdrawn_ids(edits: Iterable[Edit]) -> set[bytes]:
    return {id_ for edit in edits if isinstance(edit, Withdrawal) for id_ in edit.ids}


def without_repeats(news: Sequence[Edit], others: Iterable[Edit]) -> list[Edit]:
    """The news, with each example withdrawn once, and not at all if another edit did that.

    Of a batch's suspensions, one is left if the batch is out after them all.
    """
    listed = set(news)
    earlier = [edit for edit in others if edit not in listed]
    seen = withdrawn_ids(earlier) - {EVERY_EXAMPLE}
    leaving = suspended_batches([*earlier, *news]) - suspended_batches(earlier)
    latest, trimmed = Suspension.latest(news), list[Edit]()
    for edit in news:
        if isinstance(edit, Suspension):
            trimmed += [edit] if edit.batch in leaving and latest[edit.batch] is edit else []
        elif not isinstance(edit, Withdrawal):
            trimmed.append(edit)
        elif ids := tuple(id_ for id_ in edit.ids if id_ not in seen):
            seen.update({*ids} - {EVERY_EXAMPLE})
            trimmed.append(replace(edit, ids=ids))
    return trimmed


def labels_of(edits: Iterable[Edit]) -> set[str]:
    """The classes whose examples these edits concern by name."""
    labels = set()
    for edit in edits:
        if isinstance(edit, OfBatch | Rename | Removal):
            labels |= {edit.label, edit.to} if isinstance(edit, Rename) else {edit.label}
    return labels
