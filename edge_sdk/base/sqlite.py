"""SQLite connections that leave no lock behind, and a checkpoint that races no writer.

The server uses these too.
"""

import sqlite3
import time
import weakref
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from edge_sdk.base.interrupts import ensuring

BUSY_TIMEOUT_S = 60
LOG_LIMIT_BYTES = 4 * 2**20
_CHECKPOINT_WAIT_S = 0.1
_ERASING_WAIT_S, _ERASING_RETRY_S = 2.0, 0.01

# FULL, as the default NORMAL lets a power cut undo a commit in WAL mode. `trim_log` stands in for
# the automatic checkpoints. secure_delete overwrites what has been forgotten. On macOS, only
# fullfsync reaches past the drive's cache.
DURABLE = (
    "PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 0; PRAGMA secure_delete = ON;"
    f"PRAGMA fullfsync = ON; PRAGMA journal_size_limit = {LOG_LIMIT_BYTES};"
)
_DEVICE = "PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;"


class Connection(sqlite3.Connection):
    """Closes its cursors when it rolls back or closes.

    A half-read cursor, which a traceback can keep alive, would hold the connection to an old
    snapshot, and a closed connection to its locks.
    """

    @property
    def _cursors(self) -> "set[weakref.ref[sqlite3.Cursor]]":
        cursors: set[weakref.ref[sqlite3.Cursor]] = vars(self).setdefault("cursors", set())
        return cursors  # Not set in `__init__`, since `open` can clear the attributes.

    def cursor(self) -> sqlite3.Cursor:  # type: ignore[override]
        cursor, cursors = super().cursor(), self._cursors
        cursors.add(weakref.ref(cursor, cursors.discard))
        return cursor

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        return self.cursor().execute(sql, parameters)

    def rollback(self) -> None:
        self._close_cursors()
        super().rollback()

    def close(self) -> None:
        with suppress(sqlite3.ProgrammingError):  # It is closed already, or never opened.
            self._close_cursors()
            super().close()

    def open(self, uri: str, timeout_s: float = BUSY_TIMEOUT_S) -> None:
        """Lead to this database from here on. The tables that hold the object need not know."""
        self.close()
        start = partial(super().__init__, uri=True, isolation_level=None, check_same_thread=False)
        try:
            start(uri, timeout=timeout_s)
        except BaseException:
            start(":memory:")  # Python 3.10 crashes on closing an object that failed to open.
            raise
        self.executescript(DURABLE + _DEVICE)

    def _close_cursors(self) -> None:
        for reference in self._cursors.copy():
            if cursor := reference():
                cursor.close()
        self._cursors.clear()


def connect(uri: str, timeout_s: float = BUSY_TIMEOUT_S) -> Connection:
    connection = Connection(":memory:", check_same_thread=False)
    try:
        connection.open(uri, timeout_s)
    except BaseException:
        connection.close()
        raise
    return connection


def log_of(database: Path) -> Path:
    return database.with_name(f"{database.name}-wal")


def size_of(file: Path) -> int:
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


def trim_log(database: Path) -> None:
    """After a commit: copy a long log into the database, so that the next writer starts it anew."""
    with suppress(sqlite3.Error, OSError):  # The log is as durable, and the next commit tries too.
        if size_of(log_of(database)) > LOG_LIMIT_BYTES:
            with closing(_upkeep_connection(database)) as guard:
                _checkpoint(database, guard)


def erase_log(database: Path, *, patient: bool) -> bool:
    """Cut the log down, so that nothing deleted stays in it. False if a reader still needs it."""
    deadline = time.monotonic() + (_ERASING_WAIT_S if patient else 0)
    while True:
        with suppress(sqlite3.Error, OSError), closing(_upkeep_connection(database)) as guard:
            if _checkpoint(database, guard):
                # Whoever writes next starts the log anew, and cuts it to this limit.
                guard.execute("PRAGMA journal_size_limit = 0").fetchall()
                guard.execute("BEGIN IMMEDIATE")
                ((version, page_bytes),) = guard.execute(
                    "SELECT user_version, page_size FROM pragma_user_version, pragma_page_size"
                ).fetchall()
                guard.execute(f"PRAGMA user_version = {version:d}")
                guard.commit()
                if size_of(log_of(database)) < 2 * page_bytes:
                    return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(_ERASING_RETRY_S)


def _upkeep_connection(database: Path) -> Connection:
    return connect(f"{database.as_uri()}?mode=rw", _CHECKPOINT_WAIT_S)


def _checkpoint(database: Path, guard: Connection) -> bool:
    """True if all of the log is in the database.

    Before SQLite 3.51.3, a checkpoint that starts while another connection restarts the log marks
    the new log as copied, and commits are lost (https://sqlite.org/wal.html#walresetbug). Automatic
    checkpoints take no write lock, and the other kinds go on without one when it is busy. So one
    connection holds that lock here, while a second one checkpoints.
    """
    with closing(_upkeep_connection(database)) as copier, ensuring(guard.rollback):
        guard.execute("BEGIN IMMEDIATE")
        ((busy, frames, copied),) = copier.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
    return not busy and frames == copied
