"""The statements on who taught each batch, whether it is suspended, and when it counted."""

from collections.abc import Collection, Iterable, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, bindparam, delete, exists, func, select

from broker_server.database import tables as t
from broker_server.database.queries import Transaction
from broker_server.database.rows import BatchRow, SpaceRow
from edge_sdk.protocol import EXAMPLE_ID_BYTES, Suspension, classes_id

_b, _c, _k, _n = t.batches.c, t.contributions.c, t.sketches.c, t.countings.c
_keys: Any = bindparam("keys", expanding=True)

_OF_LESSONS = select(t.batches).where(_b.lesson.in_(_keys))
_TEACHERS = select(_b.id, _b.device).where(_b.id.in_(_keys), _b.device.is_not(None))
_RECEIVED_AFTER = select(t.batches).where(_b.received_at > bindparam("after"))
_SUSPENDED = select(t.suspended).where(t.suspended.c.batch.in_(_keys))
_WAITING = (
    select(func.count(_b.lesson.distinct()))
    .join_from(t.suspended, t.batches, _b.id == t.suspended.c.batch)
    .where(t.suspended.c.is_waiting)
    .where(exists().where(_c.batch == _b.id, _c.examples > 0) | exists().where(_k.batch == _b.id))
)
_LIFT = delete(t.suspended).where(t.suspended.c.batch == bindparam("key"))
_EXAMPLES = (
    select(_c.batch, _c.label, _c.examples)
    .where(_c.batch.in_(_keys))
    .order_by(_c.examples, _c.counted)
)
_FRAMES = select(_k.batch, func.max(func.length(_k.ids))).where(_k.batch.in_(_keys))
_FRAMES = _FRAMES.group_by(_k.batch)
_STATES = (
    select(_n.space, _n.revision).where(_n.classes_id == bindparam("key")).order_by(_n.revision)
)
_COUNTINGS = (
    select(_n.revision, _n.batch, _n.label, _n.examples)
    .where(_n.space == bindparam("space"), _n.revision <= bindparam("revision"))
    .order_by(_n.revision)
)


class Size(NamedTuple):
    """What a batch holds. Frames have no label."""

    label: str | None = None
    number: int = 0


class Filters(NamedTuple):
    """Times are in milliseconds."""

    device: str | None = None
    label: str | None = None
    since: int | None = None
    until: int | None = None
    only_suspended: bool = False

    def conditions(self) -> Iterable[ColumnElement[bool]]:
        if self.device is not None:
            yield _b.device == self.device
        if self.label is not None:
            yield _b.id.in_(select(_c.batch).where(_c.label == self.label))
        if self.since is not None:
            yield _b.taught_at >= self.since
        if self.until is not None:
            yield _b.taught_at < self.until
        if self.only_suspended:
            yield _b.id.in_(select(t.suspended.c.batch))


class Batches:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def of_lessons(self, lessons: Collection[bytes]) -> list[BatchRow]:
        return [BatchRow(*row) for row in self._transaction.among(_OF_LESSONS, lessons)]

    def matching(self, filters: Filters, latest: int | None = None) -> list[BatchRow]:
        """All, or so many of the latest."""
        query = select(t.batches).where(*filters.conditions())
        if latest is None:
            return self._rows(query)
        timed = query.where(_b.taught_at.is_not(None)).order_by(_b.taught_at.desc())
        rows = self._rows(timed.limit(latest))
        return rows + self._rows(query.where(_b.taught_at.is_(None)).limit(latest - len(rows)))

    def taught_with(self, row: BatchRow) -> list[BatchRow]:
        """The batches that the same call taught."""
        if not row.stamp:
            return []
        timely = [_b.taught_at == row.taught_at] if row.clock == "device" else []
        chosen = _b.device == row.device, _b.stamp == row.stamp, *timely
        return self._rows(select(t.batches).where(*chosen))

    def received_after(self, time_ms: int) -> list[BatchRow]:
        return [BatchRow(*row) for row in self._transaction.all(_RECEIVED_AFTER, after=time_ms)]

    def teachers(self, batches: Collection[bytes]) -> dict[bytes, str]:
        return dict(map(tuple, self._transaction.among(_TEACHERS, batches)))

    def save(self, rows: Iterable[BatchRow]) -> None:
        self._transaction.save(t.batches, map(vars, rows))

    def sizes(self, rows: Collection[BatchRow]) -> dict[bytes, Size]:
        """What is not withdrawn, in the space that has most of it."""
        examples, frames = ([r.id for r in rows if r.of_frames == kind] for kind in (False, True))
        sizes = {row.id: Size() for row in rows}
        for batch, label, number in self._transaction.among(_EXAMPLES, examples):
            sizes[batch] = Size(label, number)
        for batch, length in self._transaction.among(_FRAMES, frames):
            sizes[batch] = Size(None, length // EXAMPLE_ID_BYTES)
        return sizes

    def suspended(self, batches: Collection[bytes]) -> dict[bytes, bool]:
        """Those among these, each with whether it waits for approval."""
        rows = self._transaction.among(_SUSPENDED, batches) if self._transaction.fleet.edits else ()
        return dict(map(tuple, rows))

    def waiting(self) -> int:
        """How many lessons wait for approval, and have not been withdrawn."""
        return int(self._transaction.all(_WAITING)[0][0])

    def follow(self, latest: Collection[Suspension]) -> None:
        out = (one for one in latest if not one.is_lifted)
        self._transaction.save(
            t.suspended, ({"batch": one.batch, "is_waiting": one.is_waiting} for one in out)
        )
        if lifted := [{"key": one.batch} for one in latest if one.is_lifted]:
            self._transaction.connection.execute(_LIFT, lifted)

    def log(self, space: SpaceRow, changes: Mapping[bytes, Size]) -> None:
        """A commit has brought the space to its revision. Spares change it without any batch."""
        id_ = classes_id(space.id, int.from_bytes(space.fingerprints, "big"))
        rows = [
            {"batch": batch, "label": label or "", "examples": n, "classes_id": None if at else id_}
            for at, (batch, (label, n)) in enumerate((changes or {b"": Size()}).items())
        ]
        key = {"space": space.id, "revision": space.revision}
        self._transaction.save(t.countings, ({**key, **row} for row in rows))

    def counted_in(self, classes: bytes) -> dict[bytes, Size] | None:
        """The batches that made up the classes whenever they had this id. None if never."""
        if not (states := self._transaction.all(_STATES, key=classes)):
            return None
        rows = self._transaction.all(_COUNTINGS, **states[-1]._asdict())
        revisions = {state.revision for state in states}
        changed, found = dict[bytes, Size](), dict[bytes, Size]()
        for revision, some in groupby(rows, itemgetter(0)):
            changed |= {batch: Size(label, number) for _, batch, label, number in some}
            if revision in revisions:
                found |= {batch: size for batch, size in changed.items() if size.number}
                changed = {}
        return found

    def _rows(self, query: Any) -> list[BatchRow]:
        return [BatchRow(*row) for row in self._transaction.all(query)]
