"""A full check of a home's database, which is too slow for every start."""

import sqlite3

from edge_sdk.protocol.wire import digest
from edge_sdk.store.disk.failures import DamagedError


def check_integrity(connection: sqlite3.Connection, name: str) -> None:
    if problem := _first_problem(connection):
        raise DamagedError.of(name, problem)


def _first_problem(connection: sqlite3.Connection) -> str | None:
    (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        return f"SQLite's check says '{verdict.splitlines()[-1]}'"
    if orphan := connection.execute("PRAGMA foreign_key_check").fetchone():
        return f"a row of {orphan[0]} has lost its row in {orphan[2]}"
    if connection.execute("SELECT count(*) FROM state").fetchone() != (1,):
        return "its settings are missing"
    # SQLite checks its own structure, and not what the rows hold.
    for table in ("contributions", "edits", "sketches"):
        for expected, body in connection.execute(f"SELECT digest, body FROM {table}"):
            if not isinstance(body, bytes) or digest(body) != expected:
                return f"one of its {table} does not match its hash"
    return None
