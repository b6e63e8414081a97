"""SQLite before 3.51.3 can lose commits if a checkpoint overlaps another connection's write.

The window is a few instructions wide. So these tests check that no such overlap is possible.
"""

import sqlite3
from contextlib import closing, contextmanager

import pytest

from broker_server.database import Database
from broker_server.home import ServerHome
from edge_sdk.store import Store

MEGABYTE = 2**20


class DeviceSide:
    def __init__(self, folder):
        self.path = folder / "device.db"
        self._store = Store.open(self.path)
        self.close = self._store.close

    def write(self, content):
        with self._store.writing():
            self._store.state.set_spaces(plan=content)


class ServerSide:
    def __init__(self, folder):
        home = ServerHome.create(folder)
        self.path = home.database
        self._database = Database.open(home)
        self.close = self._database.close

    def write(self, content):
        with self._database.writing() as transaction:
            transaction.fleet.plan = content
            transaction.save_fleet()


each_side = pytest.mark.parametrize("side", [DeviceSide, ServerSide])


@contextmanager
def writer(path, connect=sqlite3.connect):
    with closing(connect(path, timeout=0, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def changed_at(path):
    """Reading the file would drop this process's locks on it."""
    return path.stat().st_size, path.stat().st_mtime_ns


@each_side
def test_closing_does_not_checkpoint_beside_a_writer(side, tmp_path):
    ours = side(tmp_path)
    ours.write(bytes(MEGABYTE))
    with writer(ours.path):
        before = changed_at(ours.path)
        ours.close()
        assert changed_at(ours.path) == before


@each_side
def test_the_log_stays_short_by_checkpoints_that_keep_writers_out(side, tmp_path, monkeypatch):
    could_write = []
    connect = sqlite3.Connection.executescript

    def on_statement(sql):
        if "wal_checkpoint" in sql:
            try:
                with writer(ours.path):
                    could_write.append(True)
            except sqlite3.OperationalError:
                could_write.append(False)

    def traced(connection, script):
        connection.set_trace_callback(on_statement)
        return connect(connection, script)

    monkeypatch.setattr("edge_sdk.base.sqlite.Connection.executescript", traced)
    with closing(side(tmp_path)) as ours:
        for number in range(16):
            before, checkpoints = changed_at(ours.path), len(could_write)
            ours.write(bytes([number]) * MEGABYTE)
            assert changed_at(ours.path) == before or len(could_write) > checkpoints
            assert ours.path.with_suffix(".db-wal").stat().st_size < 7 * MEGABYTE
    assert set(could_write) == {False}
