"""What this device owes the server, and keeps as its backup: contributions and edits."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from edge_sdk.protocol.contribution import Contribution
from edge_sdk.protocol.edits import Edit, Renames, Withdrawal, decode_edit
from edge_sdk.protocol.wire import digest

# Spelt as in the partial indexes of schema.sql, so that SQLite uses them.
_OPEN = "verdict IS NOT ''"
_JOINED = "contributions c JOIN batches b ON b.id = c.batch"

Term = tuple[str, str, int, bytes, bool]
"""A label, a variant, a count that may be negative, a float16 mean, and whether it is local."""


@dataclass
class _Queue:
    _db: sqlite3.Connection
    _table = ""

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
            f"UPDATE {self._table} SET verdict = NULL WHERE {_OPEN} AND verdict IS NOT NULL"
        )


class Contributions(_Queue):
    """For each batch and space, the one contribution that this device would count."""

    _table = "contributions"

    def put(self, contribution: Contribution, body: bytes) -> None:
        self.delete(contribution.batch.id, contribution.space)
        self._db.execute(
            "INSERT INTO contributions (batch, space, digest, count, mean, body)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            (
                contribution.batch.id,
                contribution.space,
                digest(body),
                contribution.count,
                contribution.mean.tobytes(),
                body,
            ),
        )

    def delete(self, batch: bytes, space: str) -> None:
        self.retract(batch, space)
        self._db.execute("DELETE FROM contributions WHERE batch = ? AND space = ?", (batch, space))

    def retract(self, batch: bytes, space: str | None = None) -> None:
        """Note that the merged layer holds a form of this batch that is out of date."""
        chosen = "c.batch = :batch AND c.covered AND (:space IS NULL OR c.space = :space)"
        values = {"batch": batch, "space": space}
        self._db.execute(
            "INSERT INTO retractions SELECT c.space, b.label, b.variant, c.count, c.mean"
            f" FROM {_JOINED} WHERE {chosen}",
            values,
        )
        self._db.execute(f"UPDATE contributions AS c SET covered = 0 WHERE {chosen}", values)

    def of_batch(self, batch: bytes) -> dict[str, Contribution]:
        rows = self._db.execute("SELECT space, body FROM contributions WHERE batch = ?", (batch,))
        return {space: Contribution.decode(body) for space, body in rows}

    def bodies(self, space: str) -> list[bytes]:
        query = "SELECT body FROM contributions WHERE space = ? ORDER BY rowid"
        return [body for (body,) in self._db.execute(query, (space,))]

    def sample(self, space: str, limit: int) -> list[tuple[str, Contribution]]:
        """The contributions with the lowest batch ids, each with its class."""
        rows = self._db.execute(
            f"SELECT b.label, c.body FROM {_JOINED} WHERE c.space = ? ORDER BY c.batch LIMIT ?",
            (space, limit),
        )
        return [(label, Contribution.decode(body)) for label, body in rows]

    def sample_digests(self, space: str, limit: int) -> list[tuple[str, bytes]]:
        """As `sample`, with each contribution's digest in its place."""
        return self._db.execute(
            f"SELECT b.label, c.digest FROM {_JOINED} WHERE c.space = ? ORDER BY c.batch LIMIT ?",
            (space, limit),
        ).fetchall()

    def unsent(self, spaces: Collection[str], limit: int) -> list[tuple[bytes, bytes]]:
        """Batch ids and bodies, oldest first."""
        return self._db.execute(
            f"SELECT batch, body FROM contributions WHERE {_OPEN} AND verdict IS NULL"
            f" AND space IN ({_marks(spaces)}) ORDER BY rowid LIMIT ?",
            (*spaces, limit),
        ).fetchall()

    def open_verdicts(self, spaces: Collection[str]) -> Iterator[str | None]:
        """None for each unsent contribution, and the reason for each refused one."""
        query = f"SELECT verdict FROM contributions WHERE {_OPEN} AND space IN ({_marks(spaces)})"
        return (verdict for (verdict,) in self._db.execute(query, (*spaces,)).fetchall())

    def cover(self, space: str) -> bool:
        """Note that the merged layer now holds just what was accepted. True if that is news."""
        before = self._db.total_changes
        for statement in (
            "UPDATE contributions SET covered = 1 WHERE space = ? AND NOT covered AND verdict = ''",
            f"UPDATE contributions SET covered = 0 WHERE space = ? AND covered AND {_OPEN}",
            "DELETE FROM retractions WHERE space = ?",
        ):
            self._db.execute(statement, (space,))
        return self._db.total_changes > before

    def terms(self, space: str) -> Iterator[Term]:
        """The merged layer, what to add to it and what to take from it, by label and variant."""
        return self._db.execute(
            "SELECT label, variant, count, mean, 0 FROM prototypes"
            " WHERE space = :space AND layer = 'merged'"
            f" UNION ALL SELECT b.label, b.variant, c.count, c.mean, 1 FROM {_JOINED}"
            " WHERE c.space = :space AND NOT covered"
            " UNION ALL SELECT label, variant, -count, mean, 1 FROM retractions"
            " WHERE space = :space ORDER BY 1, 2",
            {"space": space},
        )


class Edits(_Queue):
    _table = "edits"

    def add(self, body: bytes, edit: Edit | None, *, private: bool) -> bool:
        """False if it is here already. `edit` is None for a kind that this release cannot read."""
        added = self._db.execute(
            "INSERT OR IGNORE INTO edits (digest, kind, batch, private, body)"
            " VALUES (?, ?, ?, ?, ?)",
            (
                digest(body),
                edit and type(edit).__name__.lower(),
                edit.batch if isinstance(edit, Withdrawal) else None,
                private,
                body,
            ),
        )
        return added.rowcount > 0

    def mark_given(self, body: bytes) -> None:
        self._db.execute(
            "UPDATE edits SET verdict = '', given = 1, heard = coalesce(heard, ?) WHERE digest = ?",
            (self.last_heard() + 1, digest(body)),
        )

    def requeue_all(self) -> None:
        self._db.execute("UPDATE edits SET verdict = NULL, given = 0")

    def given_digests(self) -> list[bytes]:
        return [item for (item,) in self._db.execute("SELECT digest FROM edits WHERE given")]

    def last_heard(self) -> int:
        return self._db.execute("SELECT max(heard) FROM edits").fetchone()[0] or 0

    def of_batch(self, batch: bytes) -> list[Edit]:
        return self._where("batch = ?", batch)

    def renames(self) -> Renames:
        return Renames(self._where("kind = ?", "rename"))

    def unsettled(self, settled: int) -> list[Edit]:
        """The edits that a merged layer does not reflect, if it reflects those up to `settled`."""
        return self._where("(heard > ? OR heard IS NULL)", settled)

    def readable(self, *, private: bool = True) -> dict[bytes, Edit]:
        """By their bodies. An edit stops being private when the fleet has it."""
        rows = self._db.execute(
            "SELECT body FROM edits WHERE kind IS NOT NULL AND (? OR NOT private OR heard)",
            (private,),
        )
        return {body: decode_edit(body) for (body,) in rows}

    def unsent(self, limit: int) -> list[tuple[bytes, bytes]]:
        """Digests and bodies, oldest first."""
        return self._db.execute(
            f"SELECT digest, body FROM edits WHERE {_OPEN} AND verdict IS NULL"
            " ORDER BY rowid LIMIT ?",
            (limit,),
        ).fetchall()

    def open_verdicts(self) -> Iterator[str | None]:
        rows = self._db.execute(f"SELECT verdict FROM edits WHERE {_OPEN}").fetchall()
        return (verdict for (verdict,) in rows)

    def _where(self, condition: str, value: object) -> list[Edit]:
        query = f"SELECT body FROM edits WHERE {condition} AND kind IS NOT NULL"
        return [decode_edit(body) for (body,) in self._db.execute(query, (value,))]


def _marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))
