"""Sketches of every kind, and the results that the server has merged them into."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.items.contribution import EXAMPLE_ID_BYTES
from edge_sdk.protocol.items.edits import Edit
from edge_sdk.protocol.items.index import part_name, read_index, split_name
from edge_sdk.protocol.items.kinds import Basis
from edge_sdk.protocol.items.registry import is_index, sketch_kinds
from edge_sdk.protocol.wire import digest
from edge_sdk.store.lessons import counts, is_held
from edge_sdk.store.queue import Queue

_BATCHES = "batch", "coalesce(cause, batch)"
_MAY_LEAVE = "NOT EXISTS (SELECT 1 FROM settings WHERE name = 'share_sketches' AND value = 'false')"


@dataclass
class Sketches(Queue):
    """Those of one kind."""

    _kind: str
    _without_held: bool
    _table = "sketches"

    def add(self, body: bytes, basis: Basis, cause: bytes | None = None) -> bool:
        """False if it is here already."""
        added = self._db.execute(
            "INSERT OR IGNORE INTO sketches (digest, kind, batch, ids, body, cause)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            (digest(body), self._kind, basis.batch, b"".join(basis.ids), body, cause),
        )
        return added.rowcount > 0

    def digests(self) -> list[bytes]:
        """Of all that count, whether or not they may leave the device."""
        query = f"SELECT digest FROM sketches WHERE kind = ? AND {self._counts} ORDER BY digest"
        return [item for (item,) in self._db.execute(query, (self._kind,))]

    def counting(self) -> Iterator[bytes]:
        query = f"SELECT body FROM sketches WHERE kind = ? AND {self._counts}"
        return (body for (body,) in self._db.execute(query, (self._kind,)))

    def of_class(self, label: str) -> dict[bytes, bool]:
        """The digests of those that rest on a class's examples, and whether it has them here."""
        rows = self._db.execute(
            "SELECT s.digest, substr(s.ids, 1, ?) IN (SELECT id FROM examples)"
            " FROM batches b CROSS JOIN sketches s ON s.batch = b.id"
            f" WHERE b.label = ? AND s.kind = ? AND {self._counts}",
            (EXAMPLE_ID_BYTES, label, self._kind),
        )
        return {item: bool(is_own) for item, is_own in rows}

    def labels(self) -> set[str]:
        query = (
            "SELECT DISTINCT label FROM sketches s JOIN batches b ON b.id = batch WHERE kind = ?"
        )
        return {label for (label,) in self._db.execute(query, (self._kind,))}

    def has(self, item: bytes) -> bool:
        query = "SELECT 1 FROM sketches WHERE digest = ?"
        return self._db.execute(query, (item,)).fetchone() is not None

    def body(self, item: bytes) -> bytes:
        query = "SELECT body FROM sketches WHERE digest = ?"
        body: bytes = self._db.execute(query, (item,)).fetchone()[0]
        return body

    def batches_of(self, bodies: Iterable[bytes]) -> list[bytes]:
        query = "SELECT batch FROM sketches WHERE digest = ?"
        return [self._db.execute(query, (digest(body),)).fetchone()[0] for body in bodies]

    def drop_withdrawn(self, batch: bytes, edits: Callable[[], Sequence[Edit]]) -> None:
        """`edits` gives the batch's. Most batches have no sketch, and need not read them."""
        query = "SELECT digest, ids FROM sketches WHERE batch = ? AND kind = ?"
        for item, ids in self._db.execute(query, (batch, self._kind)).fetchall():
            if Basis.of(batch, ids).is_withdrawn(edits()):
                self._db.execute("DELETE FROM sketches WHERE digest = ?", (item,))

    def drop(self, batch: bytes) -> None:
        self._db.execute("DELETE FROM sketches WHERE batch = ? AND kind = ?", (batch, self._kind))

    @property
    def _counts(self) -> str:
        return " AND ".join(counts(one, without_held=self._without_held) for one in _BATCHES)

    def _scope(self, spaces: Collection[str]) -> tuple[str, Collection[str]]:
        held = " OR ".join(map(is_held, _BATCHES))
        return f"kind = ? AND {_MAY_LEAVE} AND NOT ({held})", [self._kind]


@dataclass
class Results:
    """A device downloads a kind's result only once it has asked for it."""

    _db: sqlite3.Connection

    def want(self, name: str) -> None:
        """A class's result needs its kind's index too."""
        query = "INSERT OR IGNORE INTO results (kind) VALUES (?), (?)"
        self._db.execute(query, (name, split_name(name)[0]))

    def parts(self, kind: str) -> dict[str, bytes | None]:
        """The classes whose results are wanted, each with the hash of the one that is held."""
        query = "SELECT kind, sha256 FROM results WHERE kind GLOB ?"
        rows = self._db.execute(query, (part_name(kind, "*"),))
        return {split_name(name)[1]: sha256 for name, sha256 in rows}

    def lacking_parts(self, kind: str) -> dict[str, FileRef]:
        """By name, what the held index lists for the wanted classes, if that is not held."""
        wanted = self.parts(kind)
        files = read_index(index) if wanted and (index := self.get(kind)) else {}
        return {
            part_name(kind, label): files[label]
            for label, held in wanted.items()
            if label in files and files[label].sha256 != held
        }

    def rename_part(self, kind: str, label: str, to: str) -> None:
        """The old name stays wanted, since it may be taught anew."""
        if self.is_wanted(old := part_name(kind, label)):
            self.want(new := part_name(kind, to))
            if (content := self.get(old)) and not self.get(new):
                self.put(new, content)
            self._empty(old)

    def drop_part(self, kind: str, label: str) -> None:
        self._empty(part_name(kind, label))

    def drop_withdrawn(
        self, labels: Collection[str], edits_of: Callable[[bytes], Sequence[Edit]]
    ) -> bool:
        """Those of which nothing is left, for a rebuilt database may never replace them."""
        dropped = False
        for kind in sketch_kinds():
            names = (part_name(kind.name, one) for one in labels) if kind.by_class else [kind.name]
            for name in names:
                members = kind.members(content) if (content := self.get(name)) else ()
                if members and all(one.is_withdrawn(edits_of(one.batch)) for one in members):
                    self._empty(name)
                    dropped = True
        return dropped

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
        if is_index(kind):
            for label in self.parts(kind).keys() - read_index(content).keys():
                self._empty(part_name(kind, label))

    def clear(self) -> None:
        """They are still wanted."""
        self._db.execute("UPDATE results SET sha256 = NULL, content = NULL")

    def _empty(self, name: str) -> None:
        self._db.execute("UPDATE results SET sha256 = NULL, content = NULL WHERE kind = ?", (name,))
