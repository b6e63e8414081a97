"""What the table of every kind of item has: bodies that wait for the server's verdict."""

import sqlite3
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

# Spelt as in the migrations' partial indexes, so that SQLite uses them.
OPEN = "verdict IS NOT ''"


@dataclass
class Queue:
    """A verdict is NULL until the server answers, and then '' or the reason for a refusal."""

    _db: sqlite3.Connection
    _table = ""

    def bodies(self, space: str) -> list[bytes]:
        """All that belongs in a pack of this space, oldest first."""
        return self._select("body", "1", [space])

    def unsent(self, spaces: Collection[str], limit: int) -> list[bytes]:
        return self._select("body", f"{OPEN} AND verdict IS NULL AND {self._due}", spaces, limit)

    def waits_for_edits(self, spaces: Collection[str]) -> bool:
        """Whether more will be `unsent` once the edits have their verdicts."""
        waiting = f"{OPEN} AND verdict IS NULL AND NOT ({self._due})"
        return bool(self._select("digest", waiting, spaces, 1))

    def open_verdicts(self, spaces: Collection[str]) -> list[str | None]:
        return self._select("verdict", OPEN, spaces)

    def record(self, verdicts: Mapping[bytes, str]) -> None:
        """Note the server's verdict on each of these digests."""
        self._db.executemany(
            f"UPDATE {self._table} SET verdict = ? WHERE digest = ?",
            ((verdict, item) for item, verdict in verdicts.items()),
        )

    def requeue_all(self) -> None:
        self._db.execute(f"UPDATE {self._table} SET verdict = NULL WHERE verdict IS NOT NULL")

    def requeue_refused(self) -> None:
        self._db.execute(
            f"UPDATE {self._table} SET verdict = NULL WHERE {OPEN} AND verdict IS NOT NULL"
        )

    @property
    def _due(self) -> str:
        """What is suspended goes after its suspension, so that no server ever counts it."""
        unsent = f"SELECT 1 FROM edits e WHERE e.batch = {self._table}.batch AND e.verdict IS NULL"
        return f"NOT (batch IN suspended AND EXISTS ({unsent}))"

    def _scope(self, spaces: Collection[str]) -> tuple[str, Collection[str]]:
        """The condition, and its values, for the rows that concern a fleet with these spaces."""
        return "1", ()

    def _select(
        self, column: str, condition: str, spaces: Collection[str], limit: int = -1
    ) -> list[Any]:
        scope, values = self._scope(spaces)
        query = f"SELECT {column} FROM {self._table} WHERE {condition} AND {scope}"
        order = "" if column == "verdict" else "ORDER BY rowid"
        return [one for (one,) in self._db.execute(f"{query} {order} LIMIT ?", (*values, limit))]
