"""Sketches of every kind, and the results that the server has merged them into."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.items.edits import Edit
from edge_sdk.protocol.items.kinds import Basis
from edge_sdk.protocol.wire import digest
from edge_sdk.store.queue import Queue

_MAY_LEAVE = "NOT EXISTS (SELECT 1 FROM settings WHERE name = 'share_sketches' AND value = 'false')"


@dataclass
class Sketches(Queue):
    """Those of one kind."""

    _kind: str
    _table = "sketches"

    def add(self, body: bytes, basis: Basis) -> bool:
        """False if it is here already."""
        added = self._db.execute(
            "INSERT OR IGNORE INTO sketches (digest, kind, batch, ids, body)"
            " VALUES (?, ?, ?, ?, ?)",
            (digest(body), self._kind, basis.batch, b"".join(basis.ids), body),
        )
        return added.rowcount > 0

    def digests(self) -> list[bytes]:
        """Of all that are held, whether or not they may leave the device."""
        query = "SELECT digest FROM sketches WHERE kind = ? ORDER BY digest"
        return [item for (item,) in self._db.execute(query, (self._kind,))]

    def held(self) -> Iterator[bytes]:
        query = "SELECT body FROM sketches WHERE kind = ?"
        return (body for (body,) in self._db.execute(query, (self._kind,)))

    def batches_of(self, bodies: Iterable[bytes]) -> list[bytes]:
        query = "SELECT batch FROM sketches WHERE digest = ?"
        return [self._db.execute(query, (digest(body),)).fetchone()[0] for body in bodies]

    def drop_withdrawn(self, batch: bytes, edits: Callable[[], Sequence[Edit]]) -> None:
        """`edits` gives the batch's. Most batches have no sketch, and need not read them."""
        query = "SELECT digest, ids FROM sketches WHERE batch = ? AND kind = ?"
        for item, ids in self._db.execute(query, (batch, self._kind)).fetchall():
            if Basis.of(batch, ids).is_withdrawn(edits()):
                self._db.execute("DELETE FROM sketches WHERE digest = ?", (item,))

    def _scope(self, spaces: Collection[str]) -> tuple[str, Collection[str]]:
        return f"kind = ? AND {_MAY_LEAVE}", [self._kind]


@dataclass
class Results:
    """A device downloads a kind's result only once it has asked for it."""

    _db: sqlite3.Connection

    def want(self, kind: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO results (kind) VALUES (?)", (kind,))

    def is_wanted(self, kind: str) -> bool:
        query = "SELECT 1 FROM results WHERE kind = ?"
        return self._db.execute(query, (kind,)).fetchone() is not None

    def all(self) -> dict[str, bytes]:
        return dict(self._db.execute("SELECT kind, content FROM results WHERE content NOT NULL"))

    def lacks(self, kind: str, file: FileRef) -> bool:
        query = "SELECT 1 FROM results WHERE kind = ? AND sha256 IS NOT ?"
        return self._db.execute(query, (kind, file.sha256)).fetchone() is not None

    def get(self, kind: str) -> bytes | None:
        row = self._db.execute("SELECT content FROM results WHERE kind = ?", (kind,)).fetchone()
        return row[0] if row else None

    def put(self, kind: str, content: bytes) -> None:
        self._db.execute(
            "UPDATE results SET sha256 = ?, content = ? WHERE kind = ?",
            (FileRef.of(content).sha256, content, kind),
        )

    def clear(self) -> None:
        """They are still wanted."""
        self._db.execute("UPDATE results SET sha256 = NULL, content = NULL")
