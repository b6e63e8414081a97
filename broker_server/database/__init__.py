"""The merge database. No other part of the server speaks SQL."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError

from broker_server.database.queries import Transaction
from broker_server.home import ServerHome
from edge_sdk.errors import InputError, StorageError

REVISION = "1"
"""The newest one in migrations/versions."""
_BUSY_TIMEOUT_S = 30

log = logging.getLogger(__name__)


class Database:
    def __init__(self, engine: sa.Engine, home: ServerHome | None = None) -> None:
        self.engine = engine
        self._home = home
        self._file_id: int | None = None
        self.name = engine.url.database or "the database"
        self.url = engine.url.render_as_string(hide_password=False)
        self.shared = engine.dialect.name != "sqlite"
        """Whether it is made for several workers."""

    @classmethod
    def open(cls, home: ServerHome, url: str | None = None) -> "Database":
        """Open the home's database, or the one at `url`; create or migrate it as needed."""
        database = cls(_make_engine(url or home.settings().database, home.database), home)
        try:
            database._prepare()
        except BaseException:
            database.close()
            raise
        return database

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        """A consistent view, which holds up no writer."""
        self._notice_replacement()
        with self._begin(write=False) as connection:
            yield Transaction(connection, lock=False)

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """All or nothing, under the fleet's one lock, and on the disk when the block ends."""
        self._notice_replacement()
        with self._begin(write=True) as connection:
            yield Transaction(connection, lock=True)

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy as one SQLite file, while the server goes on."""
        with self._translating(), self.engine.connect() as connection:
            source: Any = connection.connection.driver_connection
            with closing(sqlite3.connect(path)) as target:
                source.backup(target)

    @contextmanager
    def _begin(self, *, write: bool) -> Iterator[sa.Connection]:
        with self._translating(), self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise
        except (DBAPIError, sqlite3.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise StorageError(f"Cannot use {self.name}: {cause}.") from error

    def _prepare(self) -> None:
        if self._home and self._revision() != REVISION:
            with self._home.lock("migrate"):
                self._migrate()
        self._file_id = self._present_file_id()

    def _present_file_id(self) -> int | None:
        try:
            return Path(self.name).stat().st_ino
        except FileNotFoundError:
            return None

    def _notice_replacement(self) -> None:
        """SQLite would go on acknowledging into a deleted file that nobody else can see."""
        if self._file_id is not None and self._present_file_id() != self._file_id:
            log.warning("%s was deleted or replaced. Devices will send what it lacks.", self.name)
            self._file_id = -1  # Until it is open again, as the new file may get the old one's id.
            self.engine.dispose()
            self._prepare()

    def _revision(self) -> str | None:
        with self._begin(write=False) as connection:
            if not sa.inspect(connection).has_table("alembic_version"):
                return None
            return connection.execute(sa.text("SELECT version_num FROM alembic_version")).scalar()

    def _migrate(self) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config()
        config.set_main_option("script_location", f"{__name__}:migrations")
        with self._begin(write=True) as connection:
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, REVISION)
            except CommandError as error:
                raise StorageError(
                    f"{self.name} was written by a later release. Upgrade edge-fewshot."
                ) from error


def _make_engine(url: str, default: Path) -> sa.Engine:
    try:
        parsed = sa.make_url(url) if url else sa.URL.create("sqlite", database=str(default))
    except (ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.drivername != "sqlite" or not parsed.database:
        raise InputError("A database's URL looks like sqlite:////path/to/merge.db.")
    parsed = parsed.set(database=str(Path(parsed.database).absolute()))
    # With no isolation level the driver starts no transaction of its own, and `_begin` does.
    engine = sa.create_engine(
        parsed,
        connect_args={"timeout": _BUSY_TIMEOUT_S, "isolation_level": None},
        hide_parameters=True,
    )
    sa.event.listen(engine, "connect", _tune_sqlite)
    return engine


def _tune_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    # FULL, since an acknowledgement promises that a power cut loses nothing.
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32768;"
    )
