"""The frames that this device was taught, with their boxes and kept pictures."""

import os
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import NamedTuple

from edge_sdk.results import TaughtFrame

Share = tuple[float, float, float, float]
"""A box's x, y, width and height, in shares of its frame's sides."""
_CROP_IS_HERE = "EXISTS (SELECT 1 FROM examples WHERE pixel_hash = boxes.crop)"


class Shot(NamedTuple):
    """What is stored of a frame."""

    pixel_hash: bytes
    boxes: list[tuple[bytes, Share, float]]
    """Each between the pixel hash of its crop and its rarity, in order."""
    tiles: int
    source: str | None = None
    picture: bytes | None = None


@dataclass
class Frames:
    _db: sqlite3.Connection

    def add(self, id_: bytes, key: bytes, batch: bytes, shot: Shot, taught_at: float) -> None:
        source = None if shot.source is None else os.fsencode(shot.source)
        self._db.execute(
            "INSERT INTO frames (id, key, batch, pixel_hash, source, taught_at, tiles, picture,"
            " teacher) SELECT ?, ?, ?, ?, ?, ?, ?, ?, name FROM state",
            (id_, key, batch, shot.pixel_hash, source, taught_at, shot.tiles, shot.picture),
        )
        rows = ((id_, crop, *box, rarity) for crop, box, rarity in shot.boxes)
        self._db.executemany("INSERT INTO boxes VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def get(self, id_: bytes) -> Shot | None:
        query = "SELECT pixel_hash, tiles, picture FROM frames WHERE id = ?"
        if (row := self._db.execute(query, (id_,)).fetchone()) is None:
            return None
        query = "SELECT crop, x, y, width, height, rarity FROM boxes WHERE frame = ? ORDER BY rowid"
        boxes = [(box[0], box[1:5], box[5]) for box in self._db.execute(query, (id_,))]
        return Shot(row[0], boxes, row[1], picture=row[2])

    def twins(self, pixel_hash: bytes) -> list[bytes]:
        query = "SELECT id FROM frames WHERE pixel_hash = ?"
        return [id_ for (id_,) in self._db.execute(query, (pixel_hash,))]

    def batch_of(self, id_: bytes) -> bytes | None:
        row = self._db.execute("SELECT batch FROM frames WHERE id = ?", (id_,)).fetchone()
        return row[0] if row else None

    def keys(self, batch: bytes) -> dict[bytes, bytes]:
        """Of a batch's frames, by their ids."""
        query = "SELECT id, key FROM frames WHERE batch = ? ORDER BY rowid"
        return dict(self._db.execute(query, (batch,)))

    def teacher(self, batch: bytes) -> str | None:
        row = self._db.execute("SELECT teacher FROM frames WHERE batch = ?", (batch,)).fetchone()
        return row[0] if row else ""

    def name_teacher(self, name: str, *, of_all: bool) -> None:
        """Put this name to what was taught while the home had none."""
        self._db.execute("UPDATE frames SET teacher = ? WHERE teacher IS NULL OR ?", (name, of_all))

    def renumber(self, old: bytes, id_: bytes, key: bytes) -> None:
        query = "UPDATE frames SET id = ?, key = ?, sketched = NULL WHERE id = ?"
        self._db.execute(query, (id_, key, old))

    def delete(self, ids: Iterable[bytes], batch: bytes) -> None:
        """The rest of the batch then has no sketch."""
        query = "DELETE FROM frames WHERE id = ? AND batch = ?"
        if self._db.executemany(query, ((id_, batch) for id_ in ids)).rowcount > 0:
            self._db.execute("UPDATE frames SET sketched = NULL WHERE batch = ?", (batch,))

    def mark_sketched(self, ids: Iterable[bytes], space: str) -> None:
        query = "UPDATE frames SET sketched = ? WHERE id = ?"
        self._db.executemany(query, ((space, id_) for id_ in ids))

    def unsketched(self, space: str) -> list[bytes]:
        """The batches with a frame that has a picture, and no sketch in this space."""
        query = "SELECT DISTINCT batch FROM frames WHERE sketched IS NOT ? AND picture NOT NULL"
        return [batch for (batch,) in self._db.execute(query, (space,))]

    def is_complete(self, id_: bytes, space: str, *, with_picture: bool) -> bool:
        query = "SELECT 1 FROM frames WHERE id = ? AND sketched = ? AND (picture NOT NULL OR NOT ?)"
        return self._db.execute(query, (id_, space, with_picture)).fetchone() is not None

    def left_out(self, space: str) -> int:
        """How many have neither a sketch in this space, nor a picture to make one from."""
        query = "SELECT count(*) FROM frames WHERE sketched IS NOT ? AND picture IS NULL"
        count: int = self._db.execute(query, (space,)).fetchone()[0]
        return count

    def bare(self) -> list[bytes]:
        """The frames of each batch that had boxes, none of which is an example any more."""
        rows = self._db.execute(
            "SELECT id FROM frames WHERE batch IN (SELECT batch FROM frames"
            f" JOIN boxes ON frame = frames.id GROUP BY batch HAVING NOT max({_CROP_IS_HERE}))"
        )
        return [id_ for (id_,) in rows]

    def loose_examples(self, crops: Iterable[bytes]) -> list[bytes]:
        """The examples of these crops that are no frame's box."""
        query = (
            "SELECT id FROM examples WHERE pixel_hash = :crop"
            " AND NOT EXISTS (SELECT 1 FROM boxes WHERE crop = :crop)"
        )
        return [id_ for crop in crops for (id_,) in self._db.execute(query, {"crop": crop})]

    def total(self) -> int:
        count: int = self._db.execute("SELECT count(*) FROM frames").fetchone()[0]
        return count

    def listing(self) -> list[TaughtFrame]:
        rows = self._db.execute(
            "SELECT id, (SELECT count(*) FROM boxes WHERE frame = frames.id), source, taught_at"
            " FROM frames ORDER BY rowid"
        )
        return [
            TaughtFrame(
                id_.hex(),
                boxes,
                None if source is None else os.fsdecode(source),
                datetime.fromtimestamp(taught_at, timezone.utc),
            )
            for id_, boxes, source, taught_at in rows
        ]

    def delete_pictures(self, id_: bytes | None = None) -> None:
        """That of one frame, or all."""
        query = "UPDATE frames SET picture = NULL WHERE picture NOT NULL AND id = coalesce(?, id)"
        self._db.execute(query, (id_,))
