"""Every statement that the server runs. Each is built once: building costs more than running."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from itertools import count
from typing import Any

from sqlalchemy import (
    Connection,
    Executable,
    Table,
    bindparam,
    delete,
    exists,
    func,
    select,
    update,
)

from broker_server.database import tables as t
from broker_server.database.identity import KEY_BYTES, Identity
from broker_server.database.rows import (
    AnnouncementRow,
    ContributionRow,
    DeviceRow,
    EditRow,
    FleetRow,
    MetricRow,
    PrototypeRow,
    Rest,
    Sender,
    SpaceRow,
    SpareRow,
    Verdict,
)
from broker_server.database.upserts import upsert
from edge_sdk.protocol import (
    FLEET_ID_BYTES,
    Configuration,
    FileRef,
    Prototype,
    decode_edit,
    variant_of,
)

_MOST_KEYS = 500
_READS_BYTES = {"reads_bytes": True}

_c, _p, _e, _m = t.contributions.c, t.prototypes.c, t.edits.c, t.metrics.c
_keys: Any = bindparam("keys", expanding=True)
_space: Any = bindparam("space")
_limit: Any = bindparam("limit")

_FLEET = select(*(column for column in t.fleet.c if not column.primary_key))
_LOCK_FLEET = _FLEET.with_for_update()
_SET_FLEET = update(t.fleet)
_SPACES = select(t.spaces)
_DEVICES = select(t.devices).where(t.devices.c.name.in_(_keys))
_ALL_DEVICES = select(t.devices).order_by(t.devices.c.name)
_RECEIPTS = select(t.devices.c.receipts)
_ONE_TOLD = select(t.devices.c.name).where(t.devices.c.outlook.is_not(None)).limit(1)
_DEVICE_COUNT = select(func.count()).select_from(t.devices)
_OF_BATCHES = select(t.contributions).where(_c.batch.in_(_keys))
_BATCHES_OF_LABELS = select(_c.batch).where(_c.label.in_(_keys)).distinct()
_SENT = t.senders.join(t.contributions, t.senders.c.digest == _c.digest)
_of_device = t.senders.c.device == bindparam("sender")
_SENT_BY = select(t.contributions).select_from(_SENT).where(_of_device)
_SENDERS = select(t.senders).where(t.senders.c.digest.in_(_keys))
_DISCLAIM = update(t.senders).where(_of_device).values(taught=False)
_SAMPLE = (
    select(_c.label, _c.body).where(_c.counted, _c.space == _space).order_by(_c.batch).limit(_limit)
)
_is_suspended = (_c.examples > 0) & _c.batch.in_(select(t.suspended.c.batch))
_KEPT = (
    select(_c.body)
    .where(_c.counted | _is_suspended, _c.space == _space)
    .order_by(_c.label, _c.variant, _c.batch)
)
_ROSTER = select(_c.batch, _c.examples).where(
    _c.label == bindparam("label"),
    _c.variant == bindparam("variant"),
    _c.space == _space,
    _c.counted,
)
_s = t.spares.c
_SPARED_SPACES = select(t.spaces.c.id).where(exists().where(_s.space == t.spaces.c.id))
_SPARES = (
    select(t.spares).where(_s.space == _space, _s.label.in_(_keys)).order_by(_s.label, _s.number)
)
_SPARE_TERMS = select(_s.space, _s.counted)
_SPARED_LABELS = select(t.spared_batches.c.label).where(t.spared_batches.c.batch.in_(_keys))
_DELETE_SPARES = [
    delete(table).where(table.c.space == _space, table.c.label == bindparam("key"))
    for table in (t.spares, t.spared_batches)
]
_SPARE_METRIC = select(t.spare_metrics.c.content).where(t.spare_metrics.c.space == _space)
_RECOUNT = update(t.contributions).where(_c.digest == bindparam("key"))
_VACATE = (
    update(t.contributions)
    .where(_c.label == bindparam("key"), _c.variant == bindparam("look"), _c.keeps_look)
    .where(_c.space == bindparam("at"))
    .values(keeps_look=False)
)
_KNOWN_EDITS = select(_e.digest).where(_e.digest.in_(_keys))
_EDIT_DIGESTS = select(_e.digest)
_VOUCHED = select(t.vouched)
_VOUCHED_AMONG = _VOUCHED.where(t.vouched.c.digest.in_(_keys))
_EDITS_OF_BATCHES = select(_e.body).where(_e.batch.in_(_keys))
_RENAMES = select(_e.body).where(_e.is_rename == True)  # noqa: E712 (so that the index is used)
_OF_NO_BATCH = select(_e.body).where(_e.batch.is_(None))
_EDITS_AFTER = (
    select(_e.number, _e.body)
    .where(_e.number > bindparam("after"))
    .order_by(_e.number)
    .limit(_limit)
)
_PROTOTYPES = select(t.prototypes).where(_p.space == _space, _p.label.in_(_keys))
_PROTOTYPES_AFTER = (
    select(_p.revision, _p.body)
    .where(_p.space == _space, _p.revision > bindparam("after"))
    .order_by(_p.revision)
    .limit(_limit)
)
_CLASSES = select(_p.label, _p.variant, _p.examples).where(_p.space == _space, _p.examples > 0)
_METRICS = select(_m.space, _m.revision, _m.edits, _m.sha256, _m.size, _m.sent_at, _m.rest_s)
_METRIC = select(_m.content).where(_m.sha256 == bindparam("sha256"))
_ANNOUNCEMENTS = select(t.announcements)
_f = t.files.c
_FILES = select(_f.sha256).distinct()
_PIECE = select(_f.piece).where(_f.sha256 == bindparam("sha256"), _f.number == bindparam("number"))
_DELETE_FILES = delete(t.files).where(_f.sha256.in_(_keys))
_VERDICTS = select(t.revocations)
_VERDICTS_AMONG = _VERDICTS.where(t.revocations.c.name.in_(_keys))


class Transaction:
    """`Database.reading` and `Database.writing` make these."""

    def __init__(self, connection: Connection, *, lock: bool) -> None:
        self.connection = connection
        self.fleet = FleetRow(*connection.execute(_LOCK_FLEET if lock else _FLEET).one())
        self.has_erased = False

    def save_fleet(self) -> None:
        self.connection.execute(_SET_FLEET, vars(self.fleet))

    @property
    def identity(self) -> Identity:
        fleet = self.fleet
        return Identity(_split(fleet.keys, KEY_BYTES), _split(fleet.forebears, FLEET_ID_BYTES))

    @property
    def configuration(self) -> Configuration:
        body = self.fleet.configuration
        return Configuration.among([decode_edit(body)] if body else [])

    def save_identity(self, identity: Identity) -> None:
        self.fleet.keys, self.fleet.forebears = map(b"".join, (identity.keys, identity.forebears))
        self.save_fleet()

    def is_blank(self) -> bool:
        """Whether no class has ever been here."""
        return not (self.spaces() or self.fleet.renames)

    def spaces(self) -> dict[str, SpaceRow]:
        return {row.id: SpaceRow(*row) for row in self.all(_SPACES)}

    def save_spaces(self, rows: Iterable[SpaceRow]) -> None:
        self.save(t.spaces, map(vars, rows))

    # Devices

    def devices(self, names: Collection[str] | None = None) -> dict[str, DeviceRow]:
        rows = self.all(_ALL_DEVICES) if names is None else self.among(_DEVICES, names)
        return {row.name: DeviceRow(*row) for row in rows}

    def receipts(self) -> list[bytes]:
        return [receipts for (receipts,) in self.all(_RECEIPTS)]

    def has_told_id(self) -> bool:
        """Only a device of version 0.1.0 is not told the fleet's id, and has a null outlook."""
        return bool(self.all(_ONE_TOLD))

    def device_count(self) -> int:
        return self.connection.execute(_DEVICE_COUNT).scalar_one()

    def save_devices(self, rows: Iterable[DeviceRow]) -> None:
        self.save(t.devices, map(vars, rows))

    def add_senders(self, senders: Iterable[Sender]) -> None:
        self.save(t.senders, map(Sender._asdict, senders))

    def senders(self, digests: Collection[bytes]) -> list[Sender]:
        return list(map(Sender._make, self.among(_SENDERS, digests)))

    def disclaim(self, device: str) -> None:
        """From here on, it has only handed on what it sent."""
        self.connection.execute(_DISCLAIM, {"sender": device})

    # Contributions

    def contributions_of(self, batches: Collection[bytes]) -> list[ContributionRow]:
        return [ContributionRow(*row) for row in self.among(_OF_BATCHES, batches)]

    def batches_of(self, labels: Collection[str]) -> set[bytes]:
        return {batch for (batch,) in self.among(_BATCHES_OF_LABELS, labels)}

    def sent_by(self, device: str) -> list[ContributionRow]:
        return [ContributionRow(*row) for row in self.all(_SENT_BY, sender=device)]

    def sample(self, space: str, limit: int) -> list[tuple[str, bytes]]:
        """The labels and bodies of the counted contributions with the lowest batch ids."""
        return [(label, body) for label, body in self.all(_SAMPLE, space=space, limit=limit)]

    def kept(self, space: str) -> list[bytes]:
        """The bodies of the contributions that count or are suspended, first looks first."""
        return [body for (body,) in self.all(_KEPT, space=space)]

    def add_contributions(self, rows: Iterable[ContributionRow]) -> None:
        self.save(t.contributions, map(vars, rows))

    def recount(self, rows: Iterable[ContributionRow]) -> None:
        columns = "label", "variant", "counted", "keeps_look"
        if changes := [{"key": row.digest, **{c: vars(row)[c] for c in columns}} for row in rows]:
            self.connection.execute(_RECOUNT, changes)

    def vacate_look(self, space: str, label: str, variant: str) -> None:
        """What is suspended from it will have to choose a look anew."""
        self.connection.execute(_VACATE, {"at": space, "key": label, "look": variant})

    def erase(self, rows: Collection[ContributionRow]) -> None:
        """Overwrite the bodies."""
        if rows:
            changes = [{"key": row.digest, "body": row.body, "examples": 0} for row in rows]
            self.connection.execute(_RECOUNT, changes)
            self.has_erased = True

    def roster(self, space: str, label: str, variant: str) -> dict[bytes, int]:
        """The contributions that count in a prototype."""
        return dict(map(tuple, self.all(_ROSTER, space=space, label=label, variant=variant)))

    # Spares

    def spared_spaces(self) -> set[str]:
        return {space for (space,) in self.all(_SPARED_SPACES)}

    def spares(self, space: str, labels: Collection[str]) -> list[SpareRow]:
        return [SpareRow(*row) for row in self.among(_SPARES, sorted(labels), space=space)]

    def spare_terms(self, label: str | None = None) -> list[tuple[str, Prototype]]:
        """What the spares of one class, or of all, count for. Each comes after its space."""
        query = _SPARE_TERMS if label is None else _SPARE_TERMS.where(_s.label == label)
        return [(space, Prototype.decode(body)) for space, body in self.all(query)]

    def spared_labels(self, batches: Set[bytes]) -> set[str]:
        """The classes in which a spare counts for one of these batches."""
        return {label for (label,) in self.among(_SPARED_LABELS, batches)}

    def replace_spares(
        self,
        space: str,
        labels: Collection[str],
        rows: Iterable[SpareRow],
        terms: Iterable[Prototype],
    ) -> None:
        """`terms` are what the rows count for."""
        for statement in _DELETE_SPARES if labels else ():
            self.connection.execute(statement, [{"space": space, "key": one} for one in labels])
        self.save(t.spares, map(vars, rows))
        listed = {(term.label, batch) for term in terms for batch in term.roster}
        self.save(t.spared_batches, ({"space": space, "label": a, "batch": b} for a, b in listed))

    def spare_metric(self, space: str) -> bytes | None:
        return self.connection.execute(_SPARE_METRIC, {"space": space}).scalar()

    def save_spare_metric(self, space: str, content: bytes) -> None:
        self.save(t.spare_metrics, [{"space": space, "content": content}])

    # Edits

    def known_edits(self, digests: Collection[bytes]) -> set[bytes]:
        return {item for (item,) in self.among(_KNOWN_EDITS, digests)}

    def edit_digests(self) -> frozenset[bytes]:
        return frozenset(item for (item,) in self.all(_EDIT_DIGESTS))

    def vouched(self, digests: Collection[bytes] | None = None) -> frozenset[bytes]:
        """Of these edits, or of all, those that are the operator's without this fleet's seal."""
        rows = self.all(_VOUCHED) if digests is None else self.among(_VOUCHED_AMONG, digests)
        return frozenset(item for (item,) in rows)

    def vouch(self, digests: Iterable[bytes]) -> None:
        self.save(t.vouched, ({"digest": item} for item in digests))

    def edits_of(self, batches: Collection[bytes]) -> list[bytes]:
        rows = self.among(_EDITS_OF_BATCHES, batches) if self.fleet.edits else ()
        return [body for (body,) in rows]

    def renames(self) -> list[bytes]:
        return [body for (body,) in self.all(_RENAMES)] if self.fleet.renames else []

    def edits_of_no_batch(self) -> list[bytes]:
        """All but the withdrawals and suspensions."""
        return [body for (body,) in self.all(_OF_NO_BATCH)] if self.fleet.edits else []

    def edits_after(self, number: int, limit: int) -> list[tuple[int, bytes]]:
        return [(at, body) for at, body in self.all(_EDITS_AFTER, after=number, limit=limit)]

    def add_edits(self, rows: Iterable[EditRow]) -> None:
        self.save(t.edits, map(vars, rows))

    # Prototypes

    def prototypes(self, space: str, labels: Collection[str]) -> list[PrototypeRow]:
        return [PrototypeRow(*row) for row in self.among(_PROTOTYPES, labels, space=space)]

    def prototypes_after(self, space: str, revision: int, limit: int) -> list[tuple[int, bytes]]:
        rows = self.all(_PROTOTYPES_AFTER, space=space, after=revision, limit=limit)
        return [(at, body) for at, body in rows]

    def classes(self, space: str) -> dict[str, dict[str, int]]:
        """The number of examples by label and variant, sorted. Looks count for their variant."""
        classes: dict[str, dict[str, int]] = {}
        for label, variant, examples in sorted(map(tuple, self.all(_CLASSES, space=space))):
            classes.setdefault(label, Counter())[variant_of(variant)] += examples
        return classes

    def save_prototypes(self, rows: Iterable[PrototypeRow]) -> None:
        self.save(t.prototypes, map(vars, rows))

    # What has been published

    def metrics(self) -> dict[str, MetricRow]:
        return {
            space: MetricRow(revision, edits, sha256, size, Rest(*rest))
            for space, revision, edits, sha256, size, *rest in self.all(_METRICS)
        }

    def metric(self, sha256: bytes) -> bytes | None:
        return self.connection.execute(_METRIC, {"sha256": sha256}).scalar()

    def save_metric(
        self, space: str, revision: int, edits: int, content: bytes, rest: Rest
    ) -> None:
        row = {"space": space, "revision": revision, "edits": edits, "content": content}
        self.save(t.metrics, [{**row, **FileRef.of(content).fields(), **rest._asdict()}])

    def announcements(self) -> dict[str, AnnouncementRow]:
        return {
            space: AnnouncementRow(revision, item, Rest(*rest))
            for space, revision, item, *rest in self.all(_ANNOUNCEMENTS)
        }

    def save_announcement(self, space: str, said: AnnouncementRow) -> None:
        row = {"space": space, "revision": said.revision, "digest": said.digest}
        self.save(t.announcements, [{**row, **said.rest._asdict()}])

    # Copies of the operator's files

    def files(self) -> set[bytes]:
        return {sha256 for (sha256,) in self.all(_FILES)}

    def file_pieces(self, sha256: bytes) -> Iterator[bytes]:
        for number in count():
            if not (rows := self.all(_PIECE, sha256=sha256, number=number)):
                return
            yield rows[0].piece

    def add_file(self, sha256: bytes, pieces: Iterable[bytes]) -> None:
        for number, piece in enumerate(pieces):
            self.save(t.files, [{"sha256": sha256, "number": number, "piece": piece}])

    def delete_files(self, hashes: Collection[bytes]) -> None:
        self.connection.execute(_DELETE_FILES, {"keys": list(hashes)})

    def verdicts(self, names: Collection[str] | None = None) -> dict[str, Verdict]:
        rows = self.all(_VERDICTS) if names is None else self.among(_VERDICTS_AMONG, names)
        return {name: Verdict(*rest) for name, *rest in rows}

    def save_verdicts(self, verdicts: Mapping[str, Verdict]) -> None:
        self.save(
            t.revocations, ({"name": name, **one._asdict()} for name, one in verdicts.items())
        )

    def all(self, statement: Executable, **values: object) -> Sequence[Any]:
        return self.connection.execute(statement, values, execution_options=_READS_BYTES).all()

    def among(
        self, statement: Executable, keys: Collection[object], **values: object
    ) -> Iterator[Any]:
        listed = list(keys)
        for start in range(0, len(listed), _MOST_KEYS):
            yield from self.all(statement, keys=listed[start : start + _MOST_KEYS], **values)

    def save(self, table: Table, rows: Iterable[Mapping[str, object]]) -> None:
        upsert(self.connection, table, list(rows))


def _split(joined: bytes | None, size: int) -> tuple[bytes, ...]:
    return tuple(joined[at : at + size] for at in range(0, len(joined), size)) if joined else ()
