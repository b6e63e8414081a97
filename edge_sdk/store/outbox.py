"""What this device owes the server, and keeps as its backup: contributions and edits."""

from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from edge_sdk.protocol.items.contribution import Contribution
from edge_sdk.protocol.items.edits import OWN, Edit, OfBatch, Rename, decode_edit
from edge_sdk.protocol.merging.prototype import Key, Prototype, decode_roster
from edge_sdk.protocol.merging.renames import Renames
from edge_sdk.protocol.wire import digest
from edge_sdk.store.lessons import counts, is_held
from edge_sdk.store.queue import OPEN, Queue

_JOINED = "contributions c JOIN batches b ON b.id = c.batch"
_BY_LABEL = "batches b CROSS JOIN contributions c ON c.batch = b.id"


class Source(IntEnum):
    MERGED = 0
    RETRACTED = 1
    """A contribution that the merged layer includes, but this device has replaced or moved."""
    UNCOVERED = 2


class Term(NamedTuple):
    """A part of what the device knows, still as the database has it."""

    label: str
    source: int
    variant: str
    size: int
    mean: bytes
    origin: bytes | None
    """A merged prototype's roster, or else a batch's id."""
    variance: float

    def prototype(self) -> Prototype:
        if self.source == Source.MERGED:
            roster = decode_roster(self.origin or b"")
        else:
            roster = {self.origin: self.size} if self.origin else {}
        return Prototype(
            self.label, self.variant, self.size, np.frombuffer(self.mean, "<f2"), roster
        )


class Prospect(NamedTuple):
    """A batch's examples in one space, and those that have or can get a vector in another."""

    key: Key
    batch: bytes
    here: int
    there: int
    taught: bool
    acknowledged: bool


@dataclass
class Contributions(Queue):
    """For each batch and space, the one contribution that this device would count."""

    _without_held: bool
    _table = "contributions"

    def put(self, contribution: Contribution, body: bytes) -> None:
        self.delete(contribution.batch.id, contribution.space)
        self._db.execute(
            "INSERT INTO contributions (batch, space, digest, count, mean, variance, body)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                contribution.batch.id,
                contribution.space,
                digest(body),
                contribution.count,
                contribution.mean.tobytes(),
                contribution.spread.variance,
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
            "INSERT INTO retractions (space, label, variant, count, mean, batch)"
            " SELECT c.space, b.label, b.variant, c.count, c.mean, c.batch"
            f" FROM {_JOINED} WHERE {chosen}",
            values,
        )
        self._db.execute(f"UPDATE contributions AS c SET covered = 0 WHERE {chosen}", values)

    def of_batch(self, batch: bytes) -> dict[str, Contribution]:
        rows = self._db.execute("SELECT space, body FROM contributions WHERE batch = ?", (batch,))
        return {space: Contribution.decode(body) for space, body in rows}

    def batches_of(self, bodies: Iterable[bytes]) -> list[bytes]:
        query = "SELECT batch FROM contributions WHERE digest = ?"
        return [self._db.execute(query, (digest(body),)).fetchone()[0] for body in bodies]

    def sample(self, space: str, limit: int) -> list[tuple[str, bytes]]:
        """The bodies of the contributions with the lowest batch ids, each after its class."""
        return self._db.execute(
            "SELECT b.label, c.body FROM contributions c CROSS JOIN batches b ON b.id = c.batch"
            f" WHERE c.space = ? AND {self._counts} ORDER BY c.batch LIMIT ?",
            (space, limit),
        ).fetchall()

    def prospects(self, source: str, target: str) -> list[Prospect]:
        rows = self._db.execute(
            "SELECT b.label, b.variant, b.id, coalesce(s.count, 0), max(coalesce(t.count, 0),"
            " CASE WHEN t.count >= s.count THEN 0 ELSE (SELECT count(*) FROM examples e"
            "  WHERE e.batch = b.id AND (EXISTS (SELECT 1 FROM pictures WHERE example = e.id)"
            "  OR EXISTS (SELECT 1 FROM vectors WHERE example = e.id AND space = :target))) END),"
            " EXISTS (SELECT 1 FROM examples WHERE batch = b.id), s.verdict IS '' FROM batches b"
            " LEFT JOIN contributions s ON s.batch = b.id AND s.space = :source"
            " LEFT JOIN contributions t ON t.batch = b.id AND t.space = :target",
            {"source": source, "target": target},
        )
        return [Prospect((label, variant), *rest) for label, variant, *rest in rows]

    def cover(self, space: str) -> bool:
        """Note that the merged layer now holds just what was accepted. True if that is news."""
        before = self._db.total_changes
        for statement in (
            "UPDATE contributions SET covered = 1 WHERE space = ? AND NOT covered AND verdict = ''"
            " AND batch NOT IN suspended",
            f"UPDATE contributions SET covered = 0 WHERE space = ? AND covered AND {OPEN}",
            "DELETE FROM retractions WHERE space = ?",
        ):
            self._db.execute(statement, (space,))
        return self._db.total_changes > before

    def uncover(self, space: str, label: str | None = None) -> None:
        """Note that the merged layer holds nothing of a class, or of any."""
        chosen, values = "label = :label" if label else "1", {"space": space, "label": label}
        self._db.execute(
            "UPDATE contributions SET covered = 0 WHERE space = :space AND covered"
            f" AND batch IN (SELECT id FROM batches WHERE {chosen})",
            values,
        )
        self._db.execute(f"DELETE FROM retractions WHERE space = :space AND {chosen}", values)

    def covered(self, space: str, label: str) -> list[Prototype]:
        rows = self._db.execute(
            f"SELECT b.label, {Source.UNCOVERED:d}, b.variant, c.count, c.mean, c.batch, 0"
            f" FROM {_BY_LABEL} WHERE b.label = ? AND c.space = ? AND covered",
            (label, space),
        )
        return [Term(*row).prototype() for row in rows]

    def terms(self, space: str, label: str | None = None) -> Iterator[Term]:
        """Of one class or of all: by label, then by source, then in the order taught."""
        chosen = "space = :space" if label is None else "space = :space AND label = :label"
        rows = self._db.execute(
            f"SELECT label, {Source.MERGED:d}, variant, count, mean, roster, 0, variant"
            f" FROM prototypes WHERE {chosen} AND layer = 'merged'"
            f" UNION ALL SELECT label, {Source.RETRACTED:d}, variant, count, mean, batch, 0, rowid"
            f" FROM retractions WHERE {chosen}"
            f" UNION ALL SELECT label, {Source.UNCOVERED:d}, variant, count, mean, batch, variance,"
            f" b.rowid FROM {_JOINED if label is None else _BY_LABEL}"
            f" WHERE {chosen} AND NOT covered AND {self._counts} ORDER BY 1, 2, 8",
            {"space": space, "label": label},
        )
        return (Term._make(row[:-1]) for row in rows)

    @property
    def _counts(self) -> str:
        return counts("c.batch", without_held=self._without_held)

    def _scope(self, spaces: Collection[str]) -> tuple[str, Collection[str]]:
        return f"space IN ({', '.join('?' * len(spaces))}) AND NOT {is_held('batch')}", spaces


def kind_of(edit: Edit) -> str:
    return type(edit).__name__.lower()


@dataclass
class Edits(Queue):
    _table = "edits"
    _renames: tuple[object, Renames] = (None, Renames(()))
    """As of the latest one's row."""

    def add(self, body: bytes, edit: Edit | None) -> bool:
        """False if it is here already. `edit` is None for a kind that this release cannot read."""
        added = self._db.execute(
            "INSERT OR IGNORE INTO edits (digest, kind, batch, body, private)"
            " VALUES (?, ?, ?, ?, ?)",
            (
                digest(body),
                edit and kind_of(edit),
                edit.batch if isinstance(edit, OfBatch) else None,
                body,
                edit is not None and edit.seal == OWN,
            ),
        )
        return added.rowcount > 0

    def bodies(self, space: str) -> list[bytes]:
        """Rulings concern one server's devices, so no pack holds them."""
        query = "SELECT body FROM edits WHERE kind != 'ruling' ORDER BY rowid"
        return [body for (body,) in self._db.execute(query)]

    def unfiled(self) -> dict[bytes, Edit]:
        """The suspensions that an earlier version kept unread, by their bodies."""
        query = "SELECT body FROM edits WHERE kind = 'suspension' AND batch IS NULL ORDER BY rowid"
        return {body: decode_edit(body) for (body,) in self._db.execute(query)}

    def file(self, body: bytes, batch: bytes) -> None:
        self._db.execute("UPDATE edits SET batch = ? WHERE digest = ?", (batch, digest(body)))

    def own(self) -> list[bytes]:
        """Those that were made without a fleet."""
        return [body for (body,) in self._db.execute("SELECT body FROM edits WHERE private")]

    def has(self, body: bytes, *, heard: bool = False) -> bool:
        """With `heard`, only if a server has given it."""
        query = "SELECT 1 FROM edits WHERE digest = ? AND (heard IS NOT NULL OR NOT ?)"
        return self._db.execute(query, (digest(body), heard)).fetchone() is not None

    def delete(self, bodies: Iterable[bytes] | None = None) -> None:
        """These, or all."""
        if bodies is None:
            self._db.execute("DELETE FROM edits")
        else:
            self._db.executemany("DELETE FROM edits WHERE digest = ?", zip(map(digest, bodies)))
        self._db.execute("UPDATE spaces SET settled = min(settled, ?)", (self.last_heard(),))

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

    def of_kind(self, kind: type[Edit]) -> list[Edit]:
        return self._where("kind = ?", kind.__name__.lower())

    def renames(self) -> Renames:
        """Read again only when one has come or gone."""
        query = (
            "SELECT rowid, digest, (SELECT count(*) FROM edits WHERE kind = 'rename') FROM edits"
            " WHERE kind = 'rename' ORDER BY rowid DESC LIMIT 1"
        )
        if (last := self._db.execute(query).fetchone()) != self._renames[0]:
            self._renames = last, Renames(self.of_kind(Rename))
        return self._renames[1]

    def unsettled(self, settled: int) -> list[Edit]:
        """The edits that a merged layer does not reflect, if it reflects those up to `settled`."""
        return self._where("(heard > ? OR heard IS NULL)", settled, "heard IS NULL, heard, rowid")

    def readable(self, *, unless: Container[bytes] = ()) -> dict[bytes, Edit]:
        """By their bodies, in the order in which they came."""
        rows = self._db.execute("SELECT body FROM edits WHERE kind IS NOT NULL ORDER BY rowid")
        return {body: decode_edit(body) for (body,) in rows if body not in unless}

    @property
    def _due(self) -> str:
        return "1"

    def _scope(self, spaces: Collection[str]) -> tuple[str, Collection[str]]:
        return "NOT private", ()

    def _where(self, condition: str, value: object, order: str = "rowid") -> list[Edit]:
        query = f"SELECT body FROM edits WHERE {condition} AND kind IS NOT NULL ORDER BY {order}"
        return [decode_edit(body) for (body,) in self._db.execute(query, (value,))]
