"""Prototypes of examples whose contributions this device does not hold."""

import sqlite3
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from edge_sdk.protocol.merging.prototype import decode_roster, encode_roster
from edge_sdk.protocol.merging.spares import Spare
from edge_sdk.store.prototypes import COLUMNS, prototype_of, row_of

_SELECT = (
    f"SELECT s.rowid, gone, normalised, {COLUMNS} FROM spares s JOIN spaces ON spaces.id = space"
    " WHERE space = ?"
)


@dataclass
class Spares:
    _db: sqlite3.Connection

    def spaces(self) -> list[str]:
        """Those that have any."""
        query = "SELECT id FROM spaces WHERE EXISTS (SELECT 1 FROM spares WHERE space = id)"
        return [space for (space,) in self._db.execute(query)]

    def of(self, space: str, labels: Collection[str] | None = None) -> dict[Spare, int]:
        """Those of some classes, or of all, each with the number that `replace` takes."""
        if labels is None:
            rows = self._db.execute(_SELECT, (space,)).fetchall()
        else:
            query = f"{_SELECT} AND label = ?"
            rows = [row for one in sorted(labels) for row in self._db.execute(query, (space, one))]
        return {
            Spare(prototype_of(rest), bool(normalised), decode_roster(gone)): number
            for number, gone, normalised, *rest in rows
        }

    def replace(self, space: str, old: dict[Spare, int], new: Iterable[Spare]) -> bool:
        """Write only what differs from a result of `of`. True if anything does."""
        kept = dict.fromkeys(new)
        leaving = [(old[spare],) for spare in old if spare not in kept]
        coming = [
            (space, encode_roster(spare.gone), *row_of(spare.prototype))
            for spare in kept
            if spare not in old
        ]
        self._db.executemany("DELETE FROM spares WHERE rowid = ?", leaving)
        self._db.executemany(
            f"INSERT INTO spares (space, gone, {COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)", coming
        )
        return bool(leaving or coming)
