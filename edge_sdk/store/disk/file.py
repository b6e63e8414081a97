"""A home's database as a file: making it, finding it lost, and connecting to it when needed."""

import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from edge_sdk.base.interrupts import Turns
from edge_sdk.base.sqlite import BUSY_TIMEOUT_S, Connection, connect, log_of, size_of
from edge_sdk.errors import StorageError
from edge_sdk.store.disk import forks, stand_in
from edge_sdk.store.disk.failures import DamagedError, shows_damage
from edge_sdk.store.layout import Home
from edge_sdk.store.migrations import SCHEMA_VERSION, migrate

_LEAST_BYTES = 512  # One page.
_RETRY_S = 0.01
_SIBLING_WAIT_S = 5.0


class DatabaseFile:
    """Leads one connection to the file, or to a stand-in. Hold `turns` to use it."""

    def __init__(self, path: Path, *, writable: bool) -> None:
        self.path = path
        self.turns = Turns()
        self.connection = connect(":memory:")
        self._writable = writable
        self._uri = f"{path.as_uri()}?mode={'rw' if writable else 'ro'}"
        self._connected_in: int | None = None
        """The process that has the file open, and so its locks."""
        self._inode: int | None = None
        self._found_read_only = False
        self._copied: object = None
        """With a stand-in, the state of the files that it was made from."""
        forks.watch(self)

    @property
    def inherited(self) -> bool:
        """Whether the connection came through a fork, so that even closing it could do harm."""
        return self._connected_in not in (None, os.getpid())

    def open(self, *, create: bool = False) -> None:
        """Connect for the first time. `create` makes a database even in a home that had one."""
        forks.refuse_inherited(self.path)
        if self._writable and (create or not self._had_content()):
            with suppress(OSError):  # It holds pictures, and SQLite's side files copy its mode.
                self.path.touch(0o600, exist_ok=False)
        self._connect_to_read(upgrade=self._writable, create=create)

    def prepare(self, *, writing: bool) -> None:
        """Before a transaction, see that the connection leads to what is in the home."""
        if writing and self._found_read_only and _may_write(self.path):
            # It has been remounted. A process's connections share their read-only -shm file.
            for file in forks.files_at(self.path):
                in_use = file is not self and file.turns.mine
                with file.turns.take(_SIBLING_WAIT_S) as taken:
                    if taken and not in_use:
                        file.disconnect()
        if self._connected_in == os.getpid():
            inode = _inode_of(self.path)
            # SQLite would go on writing to a deleted file. Predicting from one does no harm.
            if inode == self._inode or (inode is None and not writing):
                return
        forks.refuse_inherited(self.path)
        if writing:
            self._connect(upgrade=True)
        elif self._copied != self._state_of_files():
            self._connect_to_read(upgrade=False)

    def disconnect(self) -> None:
        """Let go of the file until the next transaction. A stand-in holds nothing of it."""
        if self._connected_in == os.getpid():
            self._inode = None
            self._close_keeping_log(self.connection)
            self._connected_in = None

    def close(self) -> None:
        """The last to leave empties the log. Its side files stay, for a disk that fills up."""
        if self.inherited:
            return
        self.disconnect()
        self.connection.close()
        with suppress(sqlite3.Error, OSError, StorageError):  # The log is as durable.
            forks.refuse_inherited(self.path)
            if size_of(log_of(self.path)) and size_of(self.path) >= _LEAST_BYTES:
                # SQLite checkpoints on closing only under an exclusive lock, so it races nobody.
                for mode in ("rw", "ro"):
                    connect(f"{self.path.as_uri()}?mode={mode}", timeout_s=0).close()

    def _connect_to_read(self, *, upgrade: bool, create: bool = False) -> None:
        try:
            if self._connect(upgrade=upgrade, create=create):
                return
        except sqlite3.OperationalError as error:
            if shows_damage(error) or size_of(self.path) < _LEAST_BYTES:
                raise
        self.disconnect()
        self._copied = None
        # A writer that comes in mid-copy makes the side files, by which a second try keeps it out.
        for _ in range(2):
            state = self._state_of_files()
            with closing(stand_in.open_source(self.path)) as source:
                self._version(source)
                self.connection.open(":memory:")
                stand_in.fill(self.connection, source)
            if state == self._state_of_files():
                break
        self._copied = state

    def _connect(self, *, upgrade: bool, create: bool = False) -> bool:
        """False if the file is of an older version, and stays so. A failure changes nothing."""
        if not create and self._had_content() and size_of(self.path) < _LEAST_BYTES:
            # Before SQLite sees it, since that would delete the log.
            found = f"has {size_of(self.path)} bytes" if self.path.exists() else "is missing"
            raise DamagedError.of(self.path, f"it {found}, though this home has been in use")
        inode = _inode_of(self.path)
        trial = connect(self._uri)
        try:
            if self._version(trial, create=create) < SCHEMA_VERSION:
                if not upgrade:
                    return False
                create_schema(trial)
            self._copied, self._inode, self._connected_in = None, None, os.getpid()
            self.connection.open(self._uri)
            self._inode, self._found_read_only = inode, not _may_write(self.path)
        finally:
            self._close_keeping_log(trial)
        return True

    def _version(self, connection: Connection, *, create: bool = False) -> int:
        in_use = not create and Home(self.path.parent).was_used()  # Another process may be ahead.
        version, tables = connection.execute(
            "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
        ).fetchone()
        if version > SCHEMA_VERSION:
            raise StorageError(
                f"{self.path} has format version {version}, and this release reads up to "
                f"{SCHEMA_VERSION}. Upgrade edge-fewshot."
            )
        if version < 0 or (version == 0 and (tables or in_use)):
            raise DamagedError.of(self.path, "it does not hold a device's tables")
        return int(version)

    def _had_content(self) -> bool:
        """A home whose making was cut short has none of these before its database has a page."""
        return log_of(self.path).exists() or Home(self.path.parent).was_used()

    def _close_keeping_log(self, connection: Connection) -> None:
        """The last connection to close deletes the side files, unless it is a read-only one."""
        with closing(connection), suppress(sqlite3.Error):
            if self._writable and size_of(self.path) >= _LEAST_BYTES:
                with closing(connect(f"{self.path.as_uri()}?mode=ro")):
                    connection.close()

    def _state_of_files(self) -> object:
        states = []
        for file in (self.path, log_of(self.path)):
            with suppress(OSError):
                status = file.stat()
                states.append((status.st_ino, status.st_size, status.st_mtime_ns))
        return states


def create_schema(connection: sqlite3.Connection) -> None:
    """Make the tables, or bring them up to date. Another process may be doing the same."""
    deadline = time.monotonic() + BUSY_TIMEOUT_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            break
        except sqlite3.OperationalError as error:  # This statement does not wait for a lock.
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(_RETRY_S)
    migrate(connection)


def _may_write(file: Path) -> bool:
    return os.access(file, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


def _inode_of(file: Path) -> int | None:
    try:
        return file.stat().st_ino
    except OSError:
        return None
