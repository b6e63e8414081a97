"""A copy in memory, for reading a home that cannot be written and that SQLite would write to.

That is a home of an older version, or one that lacks its -wal and -shm files.
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from edge_sdk.base.sqlite import Connection, connect, log_of, size_of
from edge_sdk.store.disk.failures import shows_damage
from edge_sdk.store.migrations import migrate, version_of

_WITHOUT_LOCKS = "win32-none" if os.name == "nt" else "unix-none"
_LEFT_EMPTY = {"pictures"}  # Nearly all of a home's bytes, and of use only to those who write.


def open_source(database: Path) -> Connection:
    """A connection that writes nothing. Without side files, it cannot keep writers out."""
    uri = f"{database.as_uri()}?mode=ro"
    try:
        return connect(uri)
    except sqlite3.OperationalError as error:
        if shows_damage(error) or "locked" in str(error):
            raise
    if not size_of(log_of(database)):
        return connect(f"{uri}&immutable=1")
    # The log holds commits. An exclusive connection indexes them in its own memory.
    source = Connection(f"{uri}&vfs={_WITHOUT_LOCKS}", uri=True, isolation_level=None)
    source.execute("PRAGMA locking_mode = EXCLUSIVE")
    return source


def fill(copy: Connection, source: Connection) -> None:
    """Make an empty database what `source` would be after its migrations. It refuses writes."""
    source.execute("BEGIN")
    schema = source.execute(
        "SELECT type, name, sql FROM sqlite_master WHERE name NOT GLOB 'sqlite_*'"
        " ORDER BY type != 'table', rowid"  # The triggers must not see the rows arrive.
    ).fetchall()
    copy.execute("PRAGMA foreign_keys = OFF")
    with copy:
        copy.execute("BEGIN")
        for kind, name, sql in schema:
            copy.execute(sql)
            if kind == "table" and name not in _LEFT_EMPTY:
                _copy_rows(copy, source, name, numbered="WITHOUT ROWID" not in sql.upper())
        copy.execute(f"PRAGMA user_version = {version_of(source)}")
    copy.execute("PRAGMA foreign_keys = ON")
    migrate(copy)
    copy.execute("PRAGMA query_only = ON")


def _copy_rows(copy: Connection, source: Connection, table: str, *, numbered: bool) -> None:
    columns = ["rowid"] * numbered
    columns += [f'"{row[1]}"' for row in source.execute(f'PRAGMA table_info("{table}")')]
    names, marks = ", ".join(columns), ", ".join("?" * len(columns))
    with closing(source.execute(f'SELECT {names} FROM "{table}"')) as rows:
        copy.executemany(f'INSERT INTO "{table}" ({names}) VALUES ({marks})', rows)
