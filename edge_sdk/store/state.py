"""The single row of sync state, the settings, and the spaces that a home has met."""

import json
import sqlite3
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import NamedTuple

from edge_sdk.errors import Notice
from edge_sdk.protocol.plan import Space
from edge_sdk.results import Settings

_CHANGES_KEPT = 4096
_SETTINGS = asdict(Settings())


class State(NamedTuple):
    """See the migrations for what each column means."""

    space: str | None
    next_space: str | None
    generation: int
    picture_bytes: int
    receipt: bytes | None
    plan: bytes | None
    joins: int
    syncs_asked: int
    syncs_answered: int
    last_sync: float | None
    last_error: Notice | None
    warning: Notice | None
    activity: str | None
    bytes_sent: int
    bytes_received: int
    fleet: bytes | None
    name: str | None
    drift: bytes | None


@dataclass
class StateRow:
    _db: sqlite3.Connection

    def get(self) -> State:
        state = State(*self._db.execute(f"SELECT {', '.join(State._fields)} FROM state").fetchone())
        if state.last_error or state.warning:
            return state._replace(last_error=_read(state.last_error), warning=_read(state.warning))
        return state

    def set(self, **columns: object) -> None:
        """Change these columns, of which none may say where the home works."""
        assert columns.keys().isdisjoint(("space", "next_space", "plan"))
        self._update(columns)

    def set_spaces(self, **columns: object) -> None:
        """For `home.spaces.active` alone."""
        self._update(columns)

    def _update(self, columns: Mapping[str, object]) -> None:
        """Writing what is there already costs the flash memory nothing."""
        changes = ", ".join(f"{name} = :{name}" for name in columns)
        differs = " OR ".join(f"{name} IS NOT :{name}" for name in columns)
        values = {name: _stored(value) for name, value in columns.items()}
        self._db.execute(f"UPDATE state SET {changes} WHERE {differs}", values)

    def add(self, **amounts: int) -> None:
        changes = ", ".join(f"{name} = {name} + :{name}" for name in amounts)
        self._db.execute(f"UPDATE state SET {changes}", amounts)

    def touch(self) -> None:
        """Tell every process that its predictions are out of date."""
        self.add(generation=1)
        self._db.execute(
            "DELETE FROM changes WHERE number <= ?", (self.last_change() - _CHANGES_KEPT,)
        )

    def touch_everything(self) -> None:
        """As `touch`, for changes that the log does not show. A gap in its numbers says so."""
        number = self.last_change() + _CHANGES_KEPT + 1
        self._db.execute("INSERT INTO changes (number, label) VALUES (?, '')", (number,))
        self.touch()

    def last_change(self) -> int:
        return self._db.execute("SELECT max(number) FROM changes").fetchone()[0] or 0

    def changes_after(self, number: int) -> list[tuple[str, bytes | None]] | None:
        """Each is a class, perhaps with an example that it gained or lost. None if too many."""
        if not 0 <= self.last_change() - number <= _CHANGES_KEPT:
            return None
        query = "SELECT DISTINCT label, example FROM changes WHERE number > ?"
        return self._db.execute(query, (number,)).fetchall()


def _stored(value: object) -> object:
    """A notice is stored as a blob of JSON, so that other processes learn its kind."""
    if isinstance(value, Notice):
        return json.dumps([value.kind, value.cause, value.advice, value.facts]).encode()
    return value


def _read(stored: str | bytes | None) -> Notice | None:
    if isinstance(stored, bytes):
        kind, cause, advice, facts = json.loads(stored)
        return Notice(kind, cause, advice, **facts)
    return Notice("sync", stored) if stored else None


@dataclass
class SettingRows:
    """Only what has been chosen is stored, so a new setting needs no migration."""

    _db: sqlite3.Connection

    def get(self) -> Settings:
        rows = self._db.execute("SELECT name, value FROM settings").fetchall()
        return Settings(**{name: json.loads(value) for name, value in rows if name in _SETTINGS})

    def set(self, values: Mapping[str, object]) -> None:
        rows = ((name, json.dumps(value)) for name, value in values.items())
        self._db.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", rows)


class SpaceRow(NamedTuple):
    space: Space
    encoder: str | None
    cursor: int
    settled: int
    metric: bytes | None
    spare_metric: bytes | None
    given: bool


@dataclass
class Spaces:
    _db: sqlite3.Connection

    def add(self, space: Space) -> None:
        self._db.execute(
            "INSERT OR IGNORE INTO spaces (id, dimensions, normalised) VALUES (?, ?, ?)",
            (space.id, space.dimensions, space.normalised),
        )

    def get(self, space: str) -> SpaceRow:
        dimensions, normalised, *rest = self._db.execute(
            "SELECT dimensions, normalised, encoder, cursor, settled, metric, spare_metric, given"
            " FROM spaces WHERE id = ?",
            (space,),
        ).fetchone()
        return SpaceRow(Space(space, dimensions, bool(normalised)), *rest)

    def encoders(self) -> dict[str, str | None]:
        """Every space's encoder file, if it has one."""
        return dict(self._db.execute("SELECT id, encoder FROM spaces"))

    def role(self, role: str) -> tuple[str | None, bool]:
        """The encoder file that has this role, and whether the user gave it."""
        query = "SELECT encoder, given FROM roles WHERE role = ?"
        name, given = self._db.execute(query, (role,)).fetchone() or (None, False)
        return name, bool(given)

    def set_role(self, role: str, encoder: str, *, given: bool = False) -> None:
        self._db.execute("INSERT OR REPLACE INTO roles VALUES (?, ?, ?)", (role, encoder, given))

    def set(self, space: str, **columns: object) -> None:
        changes = ", ".join(f"{name} = :{name}" for name in columns)
        self._db.execute(f"UPDATE spaces SET {changes} WHERE id = :id", {**columns, "id": space})
