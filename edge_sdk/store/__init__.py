"""A home's SQLite database. No other part of the SDK speaks SQL, and no rule lives here."""

import sqlite3
from collections.abc import Generator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from edge_sdk.base.interrupts import Turns, block, ensuring
from edge_sdk.base.sqlite import connect, erase_log, trim_log
from edge_sdk.errors import StorageError
from edge_sdk.protocol.items.kinds import Kind
from edge_sdk.protocol.items.registry import KINDS
from edge_sdk.store.catalogue import Catalogue
from edge_sdk.store.disk import forks
from edge_sdk.store.disk.failures import Translating
from edge_sdk.store.disk.file import DatabaseFile, create_schema
from edge_sdk.store.disk.integrity import check_integrity
from edge_sdk.store.examples import Examples
from edge_sdk.store.figures import Figures
from edge_sdk.store.frames import Frames
from edge_sdk.store.goods import Goods
from edge_sdk.store.layout import Home
from edge_sdk.store.lessons import Lessons
from edge_sdk.store.outbox import Contributions, Edits
from edge_sdk.store.prototypes import Prototypes
from edge_sdk.store.queue import Queue
from edge_sdk.store.sketches import Results, Sketches
from edge_sdk.store.spares import Spares
from edge_sdk.store.state import SettingRows, Spaces, StateRow

__all__ = ["Home", "Store", "connect", "create_schema"]

_LEARNED = (
    "frames examples contributions sketches batches edits prototypes retractions spares "
    "calibrations lessons suspended figures"
)


class Store:
    """One connection. Use its tables inside `reading` or `writing`, which threads take in turn."""

    def __init__(
        self,
        connection: sqlite3.Connection,
        name: str,
        file: DatabaseFile | None = None,
        *,
        without_held: bool = False,
    ) -> None:
        """`without_held` gives a reader that answers as if no lesson were held."""
        self._without_held = without_held
        self._connection = connection
        self._name = name
        self._file = file
        self._turns = file.turns if file else Turns()
        self._translating = Translating(name)
        self._closed = False
        self._erasures_tried = 0
        self.state = StateRow(connection)
        self.settings = SettingRows(connection)
        self.spaces = Spaces(connection)
        self.examples = Examples(connection, without_held)
        self.lessons = Lessons(connection)
        self.figures = Figures(connection)
        self.frames = Frames(connection)
        self.goods = Goods(connection)
        self.contributions = Contributions(connection, without_held)
        self.edits = Edits(connection)
        self.catalogue = Catalogue(connection)
        self.prototypes = Prototypes(connection)
        self.spares = Spares(connection)
        self.results = Results(connection)

    def sketches(self, kind: Kind[Any]) -> Sketches:
        return Sketches(self._connection, kind.name, self._without_held)

    def queues(self) -> dict[str, Queue]:
        """Each kind's, by its name and in its order."""
        own: dict[str, Queue] = {"contributions": self.contributions, "edits": self.edits}
        return {kind.name: own.get(kind.table) or self.sketches(kind) for kind in KINDS}

    @classmethod
    def open(cls, path: Path, *, afresh: bool = False) -> "Store":
        """Make, migrate or just open it. Only `afresh` makes one in a home that has lost its own.

        A home that is read-only or on a full disk opens too, and `writing` then raises.
        """
        return cls._on(DatabaseFile(path, writable=True), create=afresh)

    @classmethod
    def open_reader(cls, path: Path, *, without_held: bool = False) -> "Store":
        return cls._on(DatabaseFile(path, writable=False), create=False, without_held=without_held)

    @classmethod
    def _on(cls, file: DatabaseFile, *, create: bool, without_held: bool = False) -> "Store":
        store = cls(file.connection, str(file.path), file, without_held=without_held)
        try:
            with store._turns.take(), store._translating:
                file.open(create=create)
        except BaseException:
            file.disconnect()
            file.connection.close()
            raise
        return store

    def close(self) -> None:
        with self._turns.take():
            if not self._closed:
                self._closed = True
                (self._file or self._connection).close()

    def check(self) -> None:
        """Read all of the database, and raise `DamagedError` if any of it is spoilt."""
        with self.reading():
            check_integrity(self._connection, self._name)

    def reading(self) -> AbstractContextManager[None]:
        """A consistent view, which no writer holds up."""
        return self._translating if self._turns.mine else self._transaction(writing=False)

    def writing(self, patience_s: float | None = None) -> AbstractContextManager[None]:
        """All or nothing, and on the disk when the block ends. Nested blocks join the outer one.

        `patience_s` is how long it waits for another process's.
        """
        if self._turns.mine:
            return self._translating
        return self._transaction(writing=True, patience_s=patience_s)

    @block
    def _transaction(
        self, *, writing: bool, patience_s: float | None = None
    ) -> Generator[None, None, None]:
        file = self._file
        with self._turns.take(), self._translating:
            if self._closed:
                raise StorageError(f"Cannot use {self._name}: it has been closed.")
            if file:
                file.prepare(writing=writing)
            with ensuring(self._roll_back):
                self._begin("IMMEDIATE" if writing else "DEFERRED", patience_s)
                yield
                if file and file.inherited:
                    forks.refuse_inherited(file.path)
                self._connection.commit()
            if file and writing:
                self._tidy_log(file.path)

    def _begin(self, mode: str, patience_s: float | None) -> None:
        execute = self._connection.execute
        if patience_s is None:
            execute(f"BEGIN {mode}")
            return
        ((usual_ms,),) = execute("PRAGMA busy_timeout").fetchall()
        with ensuring(lambda: execute(f"PRAGMA busy_timeout = {usual_ms}").fetchall()):
            execute(f"PRAGMA busy_timeout = {1000 * patience_s:.0f}").fetchall()
            execute(f"BEGIN {mode}")

    def _tidy_log(self, path: Path) -> None:
        """If a reader keeps deleted content in the log, every process's later commits try again."""
        with suppress(sqlite3.Error):
            ((erasures,),) = self._connection.execute("SELECT erasures FROM state").fetchall()
            if erasures and erase_log(path, patient=erasures != self._erasures_tried):
                done = "UPDATE state SET erasures = 0 WHERE erasures = ?"
                self._connection.execute(done, (erasures,))
                erasures = 0
            self._erasures_tried = erasures
        trim_log(path)

    def clear(self) -> None:
        """Delete all that the home was taught or told. Its settings and encoders stay."""
        for table in _LEARNED.split():
            self._connection.execute(f"DELETE FROM {table}")
        self.results.clear()
        self.catalogue.clear()
        self.state.set(drift=None)
        self._connection.execute(
            "UPDATE spaces SET cursor = 0, settled = 0, metric = NULL, spare_metric = NULL"
        )

    def _roll_back(self) -> None:
        """After a commit, this only closes the cursors."""
        if not (self._file and self._file.inherited):
            with suppress(sqlite3.ProgrammingError):  # A signal's handler has closed it.
                self._connection.rollback()
