"""The merge database, on SQLite or PostgreSQL. No other part of the server speaks SQL."""

import logging
import threading
from collections.abc import Generator
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, Protocol

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, IntegrityError, ProgrammingError

from broker_server.database import identity_file
from broker_server.database.postgres import Postgres
from broker_server.database.queries import Transaction
from broker_server.database.sqlite import Sqlite
from broker_server.home import ServerHome
from edge_sdk import InputError, Notice, StorageError
from edge_sdk.base import Turns, block, ensuring

REVISION = "4"
"""The newest one in migrations/versions."""
_RETRY_S = 1.0

log = logging.getLogger(__name__)


class Backend(Protocol):
    """All that differs between the two databases."""

    name: str
    """For messages, so without a password."""
    url: str
    shared: bool
    """Whether it is made for several workers."""
    reader: sa.Engine
    writer: sa.Engine

    def before_migrating(self, connection: sa.Connection) -> None:
        """Check that the database will do, and keep other migrations out."""

    def after_migrating(self) -> None:
        """Upkeep, once an earlier release's database has been brought up to date."""

    def after_writing(self, *, erased: bool) -> None:
        """Upkeep, once a transaction has been committed."""

    def is_idle(self, driver: Any) -> bool:
        """Whether this connection of the driver's is open, and outside any transaction."""

    def was_replaced(self) -> bool:
        """Whether the open connections lead to a database that is gone. It says so once."""


class Database:
    """Thread-safe."""

    def __init__(self, backend: Backend, home: ServerHome | None = None) -> None:
        self._backend = backend
        self._home = home
        self._prepared = False
        self._preparing = Turns()
        self.name, self.url, self.shared = backend.name, backend.url, backend.shared

    @classmethod
    def open(cls, home: ServerHome, url: str | None = None) -> "Database":
        """Open the home's database, or the one at `url`; create or migrate it as needed."""
        database = cls(_backend_of(home, url), home)
        try:
            database._prepare()
        except BaseException:
            database.close()
            raise
        return database

    @classmethod
    def wait_for(cls, home: ServerHome, url: str | None, stop: threading.Event) -> None:
        """After a power cut, a worker may be up before the PostgreSQL that it has worked with.

        Any other database fails at once when it is opened, since its URL may be mistyped.
        """
        backend, told = _backend_of(home, url), False
        while backend.shared and backend.name == cls.name_of(home):
            try:
                cls.open(home, url).close()
                return
            except StorageError as error:
                if error.kind != "database-down":
                    raise
                if not told:
                    log.warning("%s Waiting for it.", error)
                told = True
                if stop.wait(_RETRY_S):
                    raise

    @staticmethod
    def name_of(home: ServerHome) -> str:
        """The name of the database that a home works with, which need not be reachable."""
        return _backend_of(home, None).name

    def close(self) -> None:
        self._backend.writer.dispose()

    @block
    def reading(self) -> Generator[Transaction, None, None]:
        """A consistent view, which holds up no writer."""
        self._prepare()
        with self._begin(self._backend.reader) as connection:
            yield Transaction(connection, lock=False)

    @block
    def writing(self) -> Generator[Transaction, None, None]:
        """All or nothing, under the fleet's one lock, and on the disk when the block ends."""
        self._prepare()
        with self._begin(self._backend.writer) as connection:
            yield (transaction := Transaction(connection, lock=True))
        self._backend.after_writing(erased=transaction.has_erased)

    def keep_identity(self) -> None:
        """Give the home and the database all that either knows of the fleet's identity."""
        file = self._home.path / identity_file.FILE_NAME if self._home else None
        with self._begin(self._backend.reader) as connection:
            if identity_file.in_step(file, Transaction(connection, lock=False)):
                return
        with self._begin(self._backend.writer) as connection:
            identity_file.reconcile(file, Transaction(connection, lock=True))

    @block
    def _begin(self, engine: sa.Engine) -> Generator[sa.Connection, None, None]:
        try:
            with engine.connect() as connection:
                driver = connection.connection.dbapi_connection
                with ensuring(partial(self._settle, connection, driver)), connection.begin():
                    yield connection
        except (IntegrityError, DataError):  # These are about one request, not the storage.
            raise
        except DBAPIError as error:
            self._prepared = False  # What comes back may be an empty database, or an old one.
            notice = Notice("database-down", f"Cannot use {self.name}: {_cause(error)}.")
            raise StorageError(notice) from error
        except (KeyboardInterrupt, SystemExit):
            self.close()  # It may have landed in the pool's own bookkeeping. A new pool is made.
            raise

    def _settle(self, connection: sa.Connection, driver: Any) -> None:
        """SQLAlchemy cannot end a transaction if it is interrupted while it does so."""
        if not self._backend.is_idle(driver):
            driver.close()
            if not connection.closed:
                connection.invalidate()

    def _prepare(self) -> None:
        with self._preparing.take():
            if self._backend.was_replaced():
                log.warning(
                    "%s was deleted or replaced. Devices will send what it lacks.", self.name
                )
                self._prepared = False
                self.close()
            if not self._prepared and (revision := self._revision()) != REVISION:
                doing = f"Migrating from revision {revision}" if revision else "Making the tables"
                log.info("%s in %s.", doing, self.name)
                with self._home.lock("migrate") if self._home else nullcontext():
                    self._migrate()
                    if revision:
                        self._backend.after_migrating()
            if not self._prepared:
                self.keep_identity()
            self._prepared = True

    def _revision(self) -> str | None:
        with self._begin(self._backend.reader) as connection:
            if not sa.inspect(connection).has_table("alembic_version"):
                return None
            return connection.execute(sa.text("SELECT version_num FROM alembic_version")).scalar()

    def _migrate(self, revision: str = REVISION) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config()
        config.set_main_option("script_location", f"{__name__}:migrations")
        with self._begin(self._backend.writer) as connection:
            self._backend.before_migrating(connection)
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, revision)
            except ProgrammingError as error:
                raise StorageError(
                    f"Cannot make the tables in {self.name}: {_cause(error)}. "
                    "It needs a database of its own, which its role owns (createdb --owner)."
                ) from error
            except CommandError as error:
                raise StorageError(
                    f"{self.name} was written by a later release, or by another program. "
                    "Upgrade edge-fewshot, or give it a database of its own."
                ) from error


def _cause(error: DBAPIError) -> str:
    return str(error.orig).strip().partition("\n")[0].rstrip(".")


def _backend_of(home: ServerHome, url: str | None) -> Backend:
    url = url or home.settings().database
    return _backend_at(url) if url else Sqlite.at(home.database)


def _backend_at(url: str) -> Backend:
    with suppress(ArgumentError, ValueError):
        parsed = sa.make_url(url.strip())
        name = parsed.database or ""
        # A second @ was part of the password, whose end would show in every message.
        if parsed.drivername in Postgres.SCHEMES and name and "@" not in f"{parsed.host}{name}":
            return Postgres(parsed)
        if parsed.drivername == "sqlite" and name not in ("", ":memory:"):
            return Sqlite.at(name)
    raise InputError(
        "A database's URL looks like postgresql://user:password@host/name or "
        "sqlite:////path/to/merge.db. In a password, write @ as %40. Several hosts go at the "
        "end: ?host=one:5432&host=other:5432."
    )
