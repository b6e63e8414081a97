"""What SQLite's errors mean for a home's user."""

import sqlite3
from pathlib import Path
from types import TracebackType

from edge_sdk.errors import Notice, StorageError

_SIGNS_OF_DAMAGE = ("Could not decode to UTF-8", "unsupported file format")
_HINTS = {
    "disk I/O": " The disk may be full.",
    "readonly": " The home is read-only, so it predicts but takes no change.",
    "unable to open": " The home may be read-only, or another user's, or the disk full.",
}


class DamagedError(StorageError):
    """The database is lost or spoilt, so no later try will do better."""

    @classmethod
    def of(cls, database: Path | str, problem: str) -> "DamagedError":
        cause, home = f"{database} is damaged: {problem}.", str(Path(database).parent)
        advice = "`edge-sdk doctor` says how to get its classes back from the fleet or a pack."
        return cls(Notice("damaged-home", cause, advice, home=home))


class Translating:
    """A reusable block that turns SQLite's errors into `StorageError`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: object, _traceback: TracebackType | None) -> None:
        if not isinstance(error, sqlite3.DatabaseError) or isinstance(
            error, sqlite3.IntegrityError
        ):
            return
        cause = str(error).rstrip(".")
        if shows_damage(error):
            raise DamagedError.of(self._name, cause.partition(" with text")[0]) from error
        hint = next((hint for sign, hint in _HINTS.items() if sign in cause), "")
        raise StorageError(f"Cannot use {self._name}: {cause}.{hint}") from error


def shows_damage(error: sqlite3.Error) -> bool:
    """Only SQLITE_CORRUPT and SQLITE_NOTADB come as the base class."""
    return type(error) is sqlite3.DatabaseError or str(error).startswith(_SIGNS_OF_DAMAGE)
