"""The statements that describe the fleet to its operator. They only read."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, func, select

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


class Tally(NamedTuple):
    label: str
    variant: str
    examples: int


class Survey:
    """Collections of names and labels may hold a few hundred at most."""

    def __init__(self, transaction: Transaction) -> None:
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

    def largest_prototypes(self, space: str, limit: int) -> list[bytes]:
        query = (
            select(_p.body)
            .where(_p.space == space, _p.examples > 0)
            .order_by(_p.examples.desc(), _p.revision)
            .limit(limit)
        )
        return list(self._execute(query).scalars().all())

    def teachers(self, space: str, labels: Collection[str]) -> dict[str, dict[str, int]]:
        """The examples by label and device."""
        found: dict[str, dict[str, int]] = {label: {} for label in labels}
        for device, label, examples in self._teachings(space, _c.label.in_(labels)):
            found[label][device] = examples
        return found

    def taught(self, space: str, names: Collection[str]) -> dict[str, dict[str, int]]:
        """The examples by device and label."""
        found: dict[str, dict[str, int]] = {name: {} for name in names}
        for device, label, examples in self._teachings(space, _s.device.in_(names)):
            found[device][label] = examples
        return found

    def _teachings(self, space: str, which: ColumnElement[bool]) -> list[tuple[str, str, int]]:
        query = (
            select(_s.device, _c.label, func.sum(_c.examples))
            .select_from(_SENT)
            .where(which, _c.counted, _c.space == space)
            .group_by(_s.device, _c.label)
        )
        rows = self._execute(query).all()
        return sorted((device, label, int(examples)) for device, label, examples in rows)
