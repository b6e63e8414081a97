"""Which examples show good items, and how each class's threshold is set on this device."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

_GOODS = "goods g JOIN examples e ON e.id = g.example JOIN batches b ON b.id = e.batch"
_UNSKETCHED = "(g.sketch IS NULL OR g.space != ?)"
_HAS_PICTURE = "g.example IN (SELECT example FROM pictures)"


class Calibration(NamedTuple):
    false_rejects: float | None = None
    threshold: float | None = None
    space: str | None = None
    """That of the patch encoder for which the threshold was chosen."""


class GoodRow(NamedTuple):
    batch: bytes
    label: str
    pixel_hash: bytes
    is_correction: bool


@dataclass
class Goods:
    _db: sqlite3.Connection

    def add(self, example: bytes, thumbnail: bytes | None, *, correction: bool) -> None:
        """Unless the example has gone meanwhile."""
        self._db.execute(
            "INSERT INTO goods (example, correction, thumbnail)"
            " SELECT id, ?, ? FROM examples WHERE id = ? ON CONFLICT (example) DO UPDATE"
            " SET correction = correction OR excluded.correction, thumbnail = excluded.thumbnail",
            (correction, thumbnail, example),
        )

    def get(self, example: bytes) -> GoodRow | None:
        query = f"SELECT b.id, b.label, e.pixel_hash, g.correction FROM {_GOODS} WHERE e.id = ?"
        row = self._db.execute(query, (example,)).fetchone()
        return GoodRow(*row) if row else None

    def any(self) -> bool:
        return self._db.execute("SELECT 1 FROM goods").fetchone() is not None

    def is_sketched(self, example: bytes, space: str) -> bool:
        query = f"SELECT 1 FROM goods g WHERE example = ? AND NOT {_UNSKETCHED}"
        return self._db.execute(query, (example, space)).fetchone() is not None

    def mark_sketched(self, examples: Iterable[bytes], sketch: bytes, space: str) -> None:
        query = "UPDATE goods SET sketch = ?, space = ? WHERE example = ?"
        self._db.executemany(query, ((sketch, space, example) for example in examples))

    def unsketched(self, space: str) -> list[bytes]:
        """Those that have a picture to be sketched from, batch by batch."""
        query = f"SELECT e.id FROM {_GOODS} WHERE {_UNSKETCHED} AND {_HAS_PICTURE} ORDER BY b.rowid"
        return [id_ for (id_,) in self._db.execute(query, (space,))]

    def left_out(self, space: str) -> int:
        query = f"SELECT count(*) FROM goods g WHERE {_UNSKETCHED} AND NOT {_HAS_PICTURE}"
        count: int = self._db.execute(query, (space,)).fetchone()[0]
        return count

    def thumbnails(self, label: str, space: str, most: int) -> list[bytes]:
        """Of a class's latest pictures that are in a sketch."""
        rows = self._db.execute(
            f"SELECT g.thumbnail FROM {_GOODS} WHERE b.label = ? AND NOT {_UNSKETCHED}"
            " AND g.thumbnail NOT NULL ORDER BY g.rowid DESC LIMIT ?",
            (label, space, most),
        )
        return [thumbnail for (thumbnail,) in rows]

    def delete_thumbnails(self) -> None:
        self._db.execute("UPDATE goods SET thumbnail = NULL")

    def calibration(self, label: str) -> Calibration:
        query = "SELECT false_rejects, threshold, space FROM calibrations WHERE label = ?"
        return Calibration(*(self._db.execute(query, (label,)).fetchone() or ()))

    def calibrate(self, label: str, calibration: Calibration) -> None:
        query = "INSERT OR REPLACE INTO calibrations VALUES (?, ?, ?, ?)"
        self._db.execute(query, (label, *calibration))

    def rename_calibration(self, label: str, to: str) -> None:
        """One that the new name has already stays."""
        self._db.execute("UPDATE OR IGNORE calibrations SET label = ? WHERE label = ?", (to, label))
        self.delete_calibration(label)

    def delete_calibration(self, label: str) -> None:
        self._db.execute("DELETE FROM calibrations WHERE label = ?", (label,))
