"""The merge database as one file."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from edge_sdk.base import DURABLE, Connection, connect, erase_log, keep_private, trim_log

_BUSY_TIMEOUT_S = 30


class Sqlite:
    shared = False

    def __init__(self, engine: sa.Engine) -> None:
        """The engine's driver must start no transactions of its own."""
        sa.event.listen(engine, "begin", _begin)
        self.reader = engine
        self.writer: sa.Engine = engine.execution_options(begin="BEGIN IMMEDIATE")
        self.name = engine.url.database or "the database"
        self.url = engine.url.render_as_string()
        self._file_id: int | None = None
        self._log_holds_erased = False

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "Sqlite":
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(Path(path).absolute())),
            connect_args={
                "timeout": _BUSY_TIMEOUT_S,
                "isolation_level": None,
                "factory": Connection,
            },
            hide_parameters=True,
        )
        backend = cls(engine)
        sa.event.listen(engine, "do_connect", backend._before_connecting)
        sa.event.listen(engine, "connect", backend._on_connect)
        return backend

    def before_migrating(self, connection: sa.Connection) -> None:
        """A writing transaction keeps the others out already."""

    def after_migrating(self) -> None:
        """Earlier releases may not have overwritten what they deleted."""
        uri = f"{Path(self.name).absolute().as_uri()}?mode=rw"
        with suppress(sqlite3.Error), closing(connect(uri)) as connection:
            connection.executescript("PRAGMA temp_store = FILE; VACUUM;")
        self.after_writing(erased=True)

    def after_writing(self, *, erased: bool) -> None:
        """If a reader keeps erased content in the log, later commits try again without waiting."""
        file = Path(self.name).absolute()
        if (erased or self._log_holds_erased) and file.exists():
            self._log_holds_erased = not erase_log(file, patient=not self._log_holds_erased)
        trim_log(file)

    def is_idle(self, driver: Any) -> bool:
        with suppress(sqlite3.ProgrammingError):  # It is closed.
            if not driver.in_transaction:
                driver.rollback()  # Closes any cursor that would hold on to this snapshot.
                return True
        return False

    def was_replaced(self) -> bool:
        """SQLite would go on acknowledging into a deleted file that nobody else can see."""
        replaced = self._file_id is not None and self._present_file_id() != self._file_id
        if replaced:
            self._file_id = None
        return replaced

    def _before_connecting(self, *_: object) -> None:
        """SQLite would make a file that every user can read. New side files copy its mode."""
        file = Path(os.path.realpath(self.name))
        with suppress(OSError):
            file.touch(0o600, exist_ok=False)
        for ending in ("", "-wal", "-shm"):
            keep_private(file.with_name(file.name + ending))

    def _on_connect(self, connection: sqlite3.Connection, _record: object) -> None:
        connection.executescript(
            f"PRAGMA journal_mode = WAL; {DURABLE} PRAGMA cache_size = -32768;"
        )
        self._file_id = self._file_id or self._present_file_id()

    def _present_file_id(self) -> int | None:
        try:
            return Path(self.name).stat().st_ino
        except FileNotFoundError:
            return None


def _begin(connection: sa.Connection) -> None:
    connection.exec_driver_sql(connection.get_execution_options().get("begin", "BEGIN"))
