"""This device's lessons: who signed them, and whether they are held or suspended."""

import sqlite3
import time
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import NamedTuple

from edge_sdk.protocol.items.contribution import BATCH_ID_BYTES, LESSON_ID_BYTES, lesson_of
from edge_sdk.protocol.items.signature import Signature
from edge_sdk.results import LessonInfo, LessonState

_IN_LESSON = "batch BETWEEN :id AND :last"
_TAUGHT = (
    "SELECT batch, b.label, taught_at FROM examples JOIN batches b ON b.id = batch"
    " UNION ALL SELECT batch, NULL, taught_at FROM frames"
)


def is_held(batch: str) -> str:
    """This and `counts` give a condition on a column."""
    return f"substr({batch}, 1, {LESSON_ID_BYTES}) IN (SELECT id FROM lessons WHERE held)"


def counts(batch: str, *, without_held: bool) -> str:
    return f"{batch} NOT IN suspended" + f" AND NOT {is_held(batch)}" * without_held


class Call(NamedTuple):
    """What all lessons of one call of `learn` have in common."""

    signature: Signature
    hold: bool = False

    @classmethod
    def now(cls, by: str = "", note: str = "", *, hold: bool = False) -> "Call":
        return cls(Signature(max(int(time.time() * 1000), 1), by, note), hold)


@dataclass
class Lessons:
    """Where a method takes a batch, the id of its lesson will do."""

    _db: sqlite3.Connection

    def begin(self, batch: bytes, call: Call) -> None:
        self._db.execute(
            "INSERT INTO lessons (id, stamp, taught_by, note, held)"
            " VALUES (:id, :stamp, :by, :note, :held) ON CONFLICT (id)"
            " DO UPDATE SET stamp = :stamp, taught_by = :by, note = :note, held = :held",
            {"id": lesson_of(batch), **call.signature._asdict(), "held": call.hold},
        )

    def signature(self, batch: bytes) -> Signature:
        query = "SELECT stamp, taught_by, note FROM lessons WHERE id = ?"
        return Signature(*(self._db.execute(query, (lesson_of(batch),)).fetchone() or ()))

    def is_held(self, batch: bytes) -> bool:
        return self._is("held", batch)

    def is_stored(self, batch: bytes) -> bool:
        return self._is("stored", batch)

    def held(self) -> list[bytes]:
        return [id_ for (id_,) in self._db.execute("SELECT id FROM lessons WHERE held")]

    def set_held(self, batch: bytes, held: bool) -> None:
        self._db.execute(
            "INSERT INTO lessons (id, held) VALUES (?, ?)"
            " ON CONFLICT (id) DO UPDATE SET held = excluded.held",
            (lesson_of(batch), held),
        )

    def unstore(self) -> None:
        """For another fleet."""
        self._db.execute("UPDATE lessons SET stored = 0")

    def examples(self, lesson: bytes) -> list[bytes]:
        return self._of("SELECT id FROM examples", lesson)

    def frames(self, lesson: bytes) -> list[bytes]:
        return self._of("SELECT id FROM frames", lesson)

    def has_content(self, id_: bytes) -> bool:
        """Of a lesson, or of just one batch, be it taught here or not."""
        tables = "examples", "frames", "contributions", "sketches"
        query = " UNION ALL ".join(f"SELECT 1 FROM {one} WHERE {_IN_LESSON}" for one in tables)
        return self._db.execute(f"{query} LIMIT 1", _bounds(id_)).fetchone() is not None

    def drop_if_empty(self, batch: bytes) -> None:
        if not self.has_content(lesson := lesson_of(batch)):
            self._db.execute("DELETE FROM lessons WHERE id = ?", (lesson,))

    def suspended(self, lesson: bytes = b"") -> list[bytes]:
        """The batches of one lesson, or of all."""
        return self._of("SELECT batch FROM suspended", lesson)

    def is_suspended(self, batch: bytes) -> bool:
        return bool(self.suspended(batch))

    def set_suspended(self, batch: bytes, suspended: bool) -> bool:
        """True if that is news."""
        changes = (
            "DELETE FROM suspended WHERE batch = ?",
            "INSERT OR IGNORE INTO suspended VALUES (?)",
        )
        return self._db.execute(changes[suspended], (batch,)).rowcount > 0

    def totals(self) -> tuple[int, int]:
        """How many of those that were taught here are held, and how many suspended."""
        rows = self._db.execute(
            "SELECT batch FROM suspended s"
            " WHERE EXISTS (SELECT 1 FROM examples WHERE batch = s.batch)"
            " OR EXISTS (SELECT 1 FROM frames WHERE batch = s.batch)"
        )
        out = {lesson_of(batch) for (batch,) in rows}
        return len({*self.held()} - out), len(out)

    def listing(self) -> list[LessonInfo]:
        """Those that were taught here, the oldest first."""
        rows = self._db.execute(
            f"SELECT substr(batch, 1, {LESSON_ID_BYTES}) AS lesson, label, count(*),"
            " min(taught_at), taught_by, note, max(batch IN suspended), held, stored"
            f" FROM ({_TAUGHT}) LEFT JOIN lessons ON id = lesson GROUP BY lesson ORDER BY 4, 1"
        )
        return [
            LessonInfo(id_.hex(), label, count, _time(at), by or None, note or None, _state(*flags))
            for id_, label, count, at, by, note, *flags in rows
        ]

    def _is(self, flag: str, batch: bytes) -> bool:
        query = f"SELECT 1 FROM lessons WHERE id = ? AND {flag}"
        return self._db.execute(query, (lesson_of(batch),)).fetchone() is not None

    def _of(self, query: str, lesson: bytes) -> list[bytes]:
        return [one for (one,) in self._db.execute(f"{query} WHERE {_IN_LESSON}", _bounds(lesson))]


def _bounds(lesson: bytes) -> dict[str, bytes]:
    return {"id": lesson, "last": lesson.ljust(BATCH_ID_BYTES, b"\xff")}


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, timezone.utc)


def _state(suspended: bool, held: bool, stored: bool) -> LessonState:
    return "suspended" if suspended else "held" if held else "shared" if stored else "unsent"
