"""What this device was taught: batches, their examples, and each example's vectors and picture."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from datetime import datetime, timezone
from typing import Any, NamedTuple

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.protocol.items.contribution import Batch, lesson_of
from edge_sdk.results import Example
from edge_sdk.store.lessons import counts

_BATCH = "b.id, b.taught_label, b.variant, b.renames, b.revision, b.is_foreign"
_EXAMPLES = "examples e JOIN batches b ON b.id = e.batch"

VectorRow = tuple[int, bytes, str, bytes]
"""An example's place in the order taught, its id, its class and its float32 vector."""


@dataclass(frozen=True, eq=False)
class Lesson:
    """One embedded image, on its way to becoming an example."""

    vector: Floats
    pixel_hash: bytes
    file_hash: bytes | None = None
    source: str | None = None
    picture: bytes | None = None


class Twin(NamedTuple):
    """An example of the same image as another."""

    id: bytes
    label: str
    variant: str
    batch: bytes

    def fits(self, label: str, variant: str) -> bool:
        """Whether teaching the image under these names would leave it where it is."""
        return self.label == label and variant in ("", self.variant)


@dataclass
class Examples:
    _db: sqlite3.Connection
    _without_held: bool

    def add_batch(self, batch: Batch, label: str, *, taught: bool) -> None:
        """One that is not `taught` here has come in a pack, and so has been shared."""
        self._db.execute(
            "INSERT OR IGNORE INTO batches"
            " (id, taught_label, variant, renames, revision, is_foreign, label, shared, teacher)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, '')",
            (*astuple(batch), label, not taught),
        )
        if taught:
            query = "UPDATE batches SET teacher = (SELECT name FROM state) WHERE id = ?"
            self._db.execute(query, (batch.id,))

    def name_teacher(self, name: str) -> None:
        """Put this name to what was taught while the home had none."""
        self._db.execute("UPDATE batches SET teacher = ? WHERE teacher IS NULL", (name,))

    def unname_teacher(self) -> None:
        self._db.execute("UPDATE batches SET teacher = NULL WHERE teacher != ''")

    def teacher(self, batch: bytes) -> str | None:
        row = self._db.execute("SELECT teacher FROM batches WHERE id = ?", (batch,)).fetchone()
        return row[0] if row else ""

    def revise(self, batch: Batch) -> None:
        self._db.execute(
            "UPDATE batches SET taught_label = ?, renames = ?, revision = ?, is_foreign = ?"
            " WHERE id = ?",
            (batch.label, batch.renames, batch.revision, batch.foreign, batch.id),
        )

    def all_batches(self) -> dict[Batch, str]:
        """Each with its class."""
        rows = self._db.execute(f"SELECT b.label, {_BATCH} FROM batches b")
        return {_batch(row): label for label, *row in rows}

    def foreign_batches(self) -> dict[bytes, Batch]:
        rows = self._db.execute(f"SELECT {_BATCH} FROM batches b WHERE is_foreign")
        return {row[0]: _batch(row) for row in rows}

    def batch(self, id_: bytes) -> Batch | None:
        row = self._db.execute(f"SELECT {_BATCH} FROM batches b WHERE id = ?", (id_,)).fetchone()
        return _batch(row) if row else None

    def batches(self, label: str) -> list[Batch]:
        """Those that count for a class."""
        rows = self._db.execute(f"SELECT {_BATCH} FROM batches b WHERE label = ?", (label,))
        return [_batch(row) for row in rows]

    def label_of(self, batch: bytes) -> str:
        label: str = self._db.execute(
            "SELECT label FROM batches WHERE id = ?", (batch,)
        ).fetchone()[0]
        return label

    def unshared_batches(self) -> list[Batch]:
        rows = self._db.execute(f"SELECT {_BATCH} FROM batches b WHERE NOT shared")
        return [_batch(row) for row in rows]

    def size_if_unshared(self, batch: bytes) -> int | None:
        row = self._db.execute(
            "SELECT (SELECT count(*) FROM examples WHERE batch = b.id) FROM batches b"
            " WHERE id = ? AND NOT shared",
            (batch,),
        ).fetchone()
        return row[0] if row else None

    def mark_shared(self, batches: Iterable[bytes]) -> None:
        self._db.executemany(
            "UPDATE batches SET shared = 1 WHERE id = ? AND NOT shared", ((b,) for b in batches)
        )

    def relabel(self, batch: bytes, label: str) -> None:
        self._db.execute("UPDATE batches SET label = ? WHERE id = ?", (label, batch))

    def add(self, id_: bytes, key: bytes, batch: bytes, lesson: Lesson, taught_at: float) -> None:
        source = None if lesson.source is None else os.fsencode(lesson.source)
        self._db.execute(
            "INSERT INTO examples (id, key, batch, pixel_hash, file_hash, source, taught_at)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (id_, key, batch, lesson.pixel_hash, lesson.file_hash, source, taught_at),
        )

    def copy(self, example: bytes, id_: bytes, key: bytes) -> None:
        """With its vectors and its picture, under another id."""
        for table, owner, columns in (
            ("examples", "id", "batch, pixel_hash, file_hash, source, taught_at"),
            ("vectors", "example", "space, vector, outdated"),
            ("pictures", "example", "content"),
            ("goods", "example", "correction, thumbnail"),
        ):
            self._db.execute(
                f"INSERT INTO {table} ({owner}, {columns})"
                f" SELECT ?, {columns} FROM {table} WHERE {owner} = ?",
                (id_, example),
            )
        self._db.execute("UPDATE examples SET key = ? WHERE id = ?", (key, id_))

    def lessons(self, example: bytes) -> dict[str, Lesson]:
        """What teaches it again, for each space in which it has a vector."""
        rows = self._db.execute(
            "SELECT v.space, v.vector, e.pixel_hash, e.file_hash, e.source FROM examples e"
            " JOIN vectors v ON v.example = e.id WHERE e.id = ?",
            (example,),
        )
        return {
            space: Lesson(
                np.frombuffer(vector, "<f4"), pixels, file, source and os.fsdecode(source)
            )
            for space, vector, pixels, file, source in rows
        }

    def keys(self, batch: bytes) -> dict[bytes, bytes | None]:
        """Of a batch's examples, by their ids. Those from version 0.1.0 have none."""
        return dict(self._db.execute("SELECT id, key FROM examples WHERE batch = ?", (batch,)))

    def delete(self, ids: Iterable[bytes], batch: bytes) -> None:
        self._db.executemany(
            "DELETE FROM examples WHERE id = ? AND batch = ?", ((id_, batch) for id_ in ids)
        )

    def twins(self, pixel_hash: bytes, file_hash: bytes | None) -> list[Twin]:
        rows = self._db.execute(
            "SELECT e.id, b.label, b.variant, b.id"
            " FROM examples e CROSS JOIN batches b ON b.id = e.batch"
            " WHERE pixel_hash = ? OR file_hash = ?",
            (pixel_hash, file_hash),
        )
        return list(map(Twin._make, rows))

    def batch_of(self, example: bytes) -> Batch | None:
        row = self._db.execute(
            f"SELECT {_BATCH} FROM {_EXAMPLES} WHERE e.id = ?", (example,)
        ).fetchone()
        return _batch(row) if row else None

    def of_class(self, label: str) -> list[bytes]:
        query = f"SELECT e.id FROM {_EXAMPLES} WHERE b.label = ? ORDER BY e.rowid"
        return [id_ for (id_,) in self._db.execute(query, (label,))]

    def counts(self) -> dict[str, int]:
        """Without those that are suspended."""
        query = f"SELECT b.label, count(*) FROM {_EXAMPLES} WHERE {self._counts} GROUP BY 1"
        return dict(self._db.execute(query))

    def counts_without(self, space: str) -> dict[str, int]:
        """By label, the examples that have neither a vector in a space nor a picture to embed."""
        rows = self._db.execute(
            f"SELECT b.label, count(*) FROM {_EXAMPLES}"
            " WHERE NOT EXISTS (SELECT 1 FROM vectors v WHERE v.example = e.id AND v.space = ?)"
            " AND e.id NOT IN (SELECT example FROM pictures) GROUP BY 1 ORDER BY 1",
            (space,),
        )
        return dict(rows)

    def listing(self, label: str | None) -> list[Example]:
        rows = self._db.execute(
            "SELECT e.id, b.label, b.variant, e.source, e.taught_at,"
            f" e.id IN (SELECT example FROM goods), e.batch FROM {_EXAMPLES}"
            " WHERE :label IS NULL OR b.label = :label ORDER BY b.label, e.rowid",
            {"label": label},
        )
        return [
            Example(
                id_.hex(),
                owner,
                variant or None,
                None if source is None else os.fsdecode(source),
                datetime.fromtimestamp(taught_at, timezone.utc),
                bool(good),
                lesson_of(batch).hex(),
            )
            for id_, owner, variant, source, taught_at, good, batch in rows
        ]

    def add_vector(self, example: bytes, space: str, vector: Floats) -> bool:
        """False if the example is gone, or has a vector in this space already."""
        added = self._db.execute(
            "INSERT OR IGNORE INTO vectors (example, space, vector, outdated)"
            " SELECT id, ?, ?, 0 FROM examples WHERE id = ?",
            (space, vector.astype("<f4").tobytes(), example),
        )
        return added.rowcount > 0

    def renew_vector(self, example: bytes, space: str, vector: Floats | None) -> bool:
        """Replace an outdated vector, or confirm it with None. False if there is no such one."""
        chosen = "WHERE example = :example AND space = :space AND outdated"
        content = None if vector is None else vector.astype("<f4").tobytes()
        change = "" if vector is None else ", vector = :content"
        values = {"example": example, "space": space, "content": content}
        renewed = self._db.execute(f"UPDATE vectors SET outdated = 0{change} {chosen}", values)
        return renewed.rowcount > 0

    def has_vector(self, example: bytes, space: str) -> bool:
        """An outdated one does not count."""
        query = "SELECT 1 FROM vectors WHERE example = ? AND space = ? AND NOT outdated"
        return self._db.execute(query, (example, space)).fetchone() is not None

    def vectors_of(self, batch: bytes) -> dict[str, dict[bytes, Floats]]:
        """A batch's vectors by space and example, in the order taught."""
        vectors: dict[str, dict[bytes, Floats]] = {}
        for space, id_, vector in self._db.execute(
            "SELECT v.space, e.id, v.vector FROM examples e JOIN vectors v ON v.example = e.id"
            " WHERE e.batch = ? ORDER BY e.rowid",
            (batch,),
        ):
            vectors.setdefault(space, {})[id_] = np.frombuffer(vector, "<f4")
        return vectors

    def total(self) -> int:
        count: int = self._db.execute("SELECT count(*) FROM examples").fetchone()[0]
        return count

    def vectors(self, space: str, ids: Iterable[bytes] | None = None) -> Iterator[VectorRow]:
        """Of all examples that count, in the order taught, or of those among these."""
        # Joined in this order, the rows need no sorting, which would hold them all in memory.
        query = (
            "SELECT e.rowid, e.id, b.label, v.vector FROM examples e"
            " CROSS JOIN vectors v ON v.example = e.id CROSS JOIN batches b ON b.id = e.batch"
            f" WHERE v.space = ? AND {self._counts}"
        )
        if ids is None:
            return self._db.execute(f"{query} ORDER BY e.rowid", (space,))
        rows = (self._db.execute(f"{query} AND e.id = ?", (space, id_)).fetchone() for id_ in ids)
        return iter(sorted(filter(None, rows)))

    def add_picture(self, example: bytes, content: bytes) -> None:
        query = "INSERT OR IGNORE INTO pictures (example, content) VALUES (?, ?)"
        self._db.execute(query, (example, content))

    def picture(self, example: bytes) -> bytes | None:
        query = "SELECT content FROM pictures WHERE example = ?"
        row = self._db.execute(query, (example,)).fetchone()
        return row[0] if row else None

    def pictured(self) -> set[bytes]:
        return {example for (example,) in self._db.execute("SELECT example FROM pictures")}

    def delete_pictures(self, example: bytes | None = None) -> None:
        """All, or one example's."""
        self._db.execute("DELETE FROM pictures WHERE :id IS NULL OR example = :id", {"id": example})

    def awaiting(self, space: str) -> list[list[bytes]]:
        """The examples that have a picture but no vector in a space, grouped by batch."""
        return self._by_batch(
            "SELECT e.batch, e.id FROM examples e JOIN pictures p ON p.example = e.id"
            " WHERE NOT EXISTS (SELECT 1 FROM vectors v WHERE v.example = e.id AND v.space = ?)",
            space,
        )

    def outdated(self, space: str) -> list[list[bytes]]:
        """The examples that have a picture and an outdated vector in a space, grouped by batch."""
        return self._by_batch(
            "SELECT e.batch, e.id FROM vectors v CROSS JOIN examples e ON e.id = v.example"
            " WHERE v.space = ? AND outdated AND e.id IN (SELECT example FROM pictures)",
            space,
        )

    @property
    def _counts(self) -> str:
        return counts("e.batch", without_held=self._without_held)

    def _by_batch(self, query: str, space: str) -> list[list[bytes]]:
        batches: dict[bytes, list[bytes]] = {}
        for batch, id_ in self._db.execute(query, (space,)):
            batches.setdefault(batch, []).append(id_)
        return list(batches.values())


def _batch(row: Sequence[Any]) -> Batch:
    id_, label, variant, renames, revision, foreign = row
    return Batch(id_, label, variant, renames, revision, bool(foreign))
