"""The database's format: N.sql takes a home from version N - 1 to N, and the last is current.

A released file never changes. Each runs in one transaction, with foreign keys enforced.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from importlib import resources

from edge_sdk.errors import FormatError
from edge_sdk.protocol.items.edits import Withdrawal, decode_edit
from edge_sdk.protocol.wire import digest
from edge_sdk.store.outbox import kind_of

_SCRIPTS = {
    int(file.name.removesuffix(".sql")): file
    for file in resources.files(__name__).iterdir()
    if file.name.endswith(".sql")
}
SCHEMA_VERSION = max(_SCRIPTS)


def version_of(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    return version


def migrate(connection: sqlite3.Connection) -> None:
    """Run what is missing. Another process may be doing the same."""
    connection.create_function("digest", 1, digest)
    connection.create_function("unnamed", 1, _unnamed)
    connection.create_function("kind_of", 1, _kind_of)
    while version_of(connection) < SCHEMA_VERSION:
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            if script := _SCRIPTS.get(version := version_of(connection) + 1):
                for statement in _statements(script.read_text(encoding="utf-8")):
                    connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {version}")


def _unnamed(body: bytes) -> bytes:
    edit = decode_edit(body)
    return edit.unnamed().encode() if isinstance(edit, Withdrawal) else body


def _kind_of(body: bytes) -> str | None:
    with suppress(FormatError):
        return kind_of(decode_edit(body))
    return None


def _statements(script: str) -> Iterator[str]:
    """One by one, since `executescript` would end the transaction first."""
    statement = ""
    for piece in script.split(";"):
        statement += f"{piece};"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement  # A closing comment, or else an error.
