"""The statements that describe the fleet to its operator. They only read."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, exists, func, select, true

from broker_server.database import tables as t
from broker_server.database.queries import Transaction

_c, _d, _p, _s = t.contributions.c, t.devices.c, t.prototypes.c, t.senders.c
_SENT = t.senders.join(t.contributions, _s.digest == _c.digest)


class Contact(NamedTuple):
    """What a device said of itself when it last spoke."""

    name: str
    last_seen: float = 0.0
    space: str | None = None
    ready: str | None = None
    trouble: str | None = None
    stored_bytes: int = 0
    twin_at: float | None = None
    outlook: bytes | None = None
    drift: bytes | None = None


class Tally(NamedTuple):
    label: str
    variant: str
    examples: int


class Placement(NamedTuple):
    """A counted contribution, once for each device that sent it; or a batch in a spare."""

    batch: bytes
    variant: str
    examples: int
    device: str | None


class Foremost(NamedTuple):
    """The names with the most examples, and how many names there are in all."""

    first: list[tuple[str, int]]
    total: int


class Teaching(NamedTuple):
    device: str
    label: str
    examples: int


class Effort(NamedTuple):
    """What a device has taught."""

    classes: int
    examples: int


class Survey:
    """Collections of names and labels may hold a few hundred at most."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._execute = transaction.connection.execute

    def contacts(self, name: str | None = None) -> list[Contact]:
        """Of all devices, or of one."""
        query = select(*(_d[column] for column in Contact._fields))
        query = query if name is None else query.where(_d.name == name)
        return list(map(Contact._make, self._execute(query).all()))

    def tallies(self, space: str, label: str | None = None) -> list[Tally]:
        """Of all prototypes, or of one class's."""
        query = select(*(_p[column] for column in Tally._fields))
        query = query.where(_p.space == space, _p.examples > 0)
        query = query if label is None else query.where(_p.label == label)
        return list(map(Tally._make, self._execute(query).all()))

    def largest_prototypes(self, space: str, limit: int) -> list[tuple[Tally, bytes]]:
        """Each with its body."""
        query = (
            select(_p.label, _p.variant, _p.examples, _p.body)
            .where(_p.space == space, _p.examples > 0)
            .order_by(_p.examples.desc(), _p.revision)
            .limit(limit)
        )
        return [(Tally(*tally), body) for *tally, body in self._execute(query).all()]

    def placements(self, space: str, label: str) -> list[Placement]:
        query = (
            select(_c.batch, _c.variant, _c.examples, _s.device)
            .select_from(t.contributions.outerjoin(t.senders, _s.digest == _c.digest))
            .where(_c.label == label, _c.counted, _c.space == space)
            .order_by(_c.batch, _s.device)
        )
        spared = [
            Placement(batch, term.variant, examples, None)
            for where, term in self._transaction.spare_terms(label)
            for batch, examples in term.roster.items()
            if where == space
        ]
        return [*map(Placement._make, self._execute(query).all()), *spared]

    def teachings(self, space: str) -> list[Teaching]:
        rows: Sequence[Any] = self._execute(_teachings(space, true())).all()
        return sorted(Teaching(device, label, int(examples)) for device, label, examples in rows)

    def teachers(self, space: str, label: str) -> dict[str, int]:
        """The examples that each device sent of a class."""
        rows: Sequence[Any] = self._execute(_teachings(space, _c.label == label)).all()
        return dict(sorted((device, int(examples)) for device, _, examples in rows))

    def taught(self, space: str, name: str) -> dict[str, int]:
        """The examples that a device sent of each class."""
        rows: Sequence[Any] = self._execute(_teachings(space, _s.device == name)).all()
        return dict(sorted((label, int(examples)) for _, label, examples in rows))

    def chief_teachers(self, space: str, labels: Collection[str], most: int) -> dict[str, Foremost]:
        each = _teachings(space, _c.label.in_(labels)).subquery()
        order = each.c.examples.desc(), each.c.device
        ranked = select(
            each,
            func.row_number().over(partition_by=each.c.label, order_by=order).label("place"),
            func.count().over(partition_by=each.c.label),
        ).subquery()
        query = select(ranked).where(ranked.c.place <= most).order_by(ranked.c.place)
        found = {label: Foremost([], 0) for label in labels}
        for device, label, examples, _, total in self._execute(query).all():
            found[label] = Foremost([*found[label].first, (device, int(examples))], total)
        return found

    def efforts(self, space: str, names: Collection[str]) -> dict[str, Effort]:
        each = _teachings(space, _s.device.in_(names)).subquery()
        query = select(each.c.device, func.count(), func.sum(each.c.examples))
        found = dict.fromkeys(names, Effort(0, 0))
        for name, classes, examples in self._execute(query.group_by(each.c.device)).all():
            found[name] = Effort(classes, int(examples))
        return found


def _teachings(space: str, which: ColumnElement[bool]) -> Select[Any]:
    """Of two teachers of one lesson, only one's contribution counts, yet both have taught it."""
    batches = (
        select(_s.device, _c.label, func.max(_c.examples).label("examples"))
        .select_from(_SENT)
        .where(which, _c.space == space, _c.examples > 0)
        .where(~exists().where(t.suspended.c.batch == _c.batch))
        .group_by(_s.device, _c.label, _c.batch)
        .subquery()
    )
    device, label = batches.c.device, batches.c.label
    total = func.sum(batches.c.examples).label("examples")
    return select(device, label, total).group_by(device, label)
