"""The running figures of a home's answers."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]


@dataclass
class Figures:
    _db: sqlite3.Connection

    def recent(self, span: int, labels: Iterable[str] = ()) -> dict[str, Row]:
        """Of the classes that were seen within this span of the latest, and of these."""
        query = "SELECT label, gauge FROM figures WHERE "
        latest = f"{query} seen_at >= (SELECT max(seen_at) FROM figures) - ?"
        rows = dict(self._db.execute(latest, (span,)))
        for label in set(labels) - rows.keys():
            rows.update(self._db.execute(f"{query} label = ?", (label,)))
        return {label: json.loads(gauge) for label, gauge in rows.items()}

    def all(self) -> dict[str, Row]:
        rows = self._db.execute("SELECT label, gauge FROM figures ORDER BY label")
        return {label: json.loads(gauge) for label, gauge in rows}

    def save(self, rows: Mapping[str, Row]) -> None:
        values = ((label, json.dumps(row), row["seen_at"]) for label, row in rows.items())
        self._db.executemany("INSERT OR REPLACE INTO figures VALUES (?, ?, ?)", values)

    def rename(self, label: str, to: str) -> None:
        """A class that another is merged into keeps its own."""
        self._db.execute("UPDATE OR IGNORE figures SET label = ? WHERE label = ?", (to, label))
        self.delete(label)

    def delete(self, label: str | None = None) -> None:
        """Of one class, or all."""
        self._db.execute("DELETE FROM figures WHERE label = coalesce(?, label)", (label,))
