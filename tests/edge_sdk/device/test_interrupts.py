"""A KeyboardInterrupt may land on any line. Whoever catches it can go on, and loses nothing."""

import contextlib
import itertools
import socket
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from filelock import FileLock

from edge_sdk import Device, SyncError
from edge_sdk.store import Store
from tests.commands import counts, teach
from tests.interrupting import in_another_thread, interruptions


def write_path(file):
    """A trace function can also raise between the end of a `with` block and the release of a plain
    lock, where no signal can. So the modules that hold such locks are left out."""
    if file == contextlib.__file__:
        return True
    own = file.partition("/edge_sdk/")[2]
    return own.startswith(
        (
            "store/",
            "base/interrupts",
            "home/ledger",
            "device/__init__",
            "device/parts",
            "sync/service",
        )
    )


def outsider(database):
    """A connection that waits for nobody."""
    connection = sqlite3.connect(database, timeout=0, isolation_level=None)
    connection.execute("PRAGMA synchronous = OFF")
    return closing(connection)


@pytest.fixture
def store(tmp_path):
    with closing(Store.open(tmp_path / "device.db")) as store:
        yield store


@pytest.mark.parametrize("ending", ["commit", "rollback", "reading", "reconnecting"])
def test_a_transaction_that_is_interrupted_anywhere_leaves_nothing_open(store, tmp_path, ending):
    def work():
        if ending == "reconnecting":
            store._file.disconnect()
        transaction = store.reading if ending == "reading" else store.writing
        with contextlib.suppress(LookupError), transaction():
            half_read = store._connection.execute("SELECT name FROM sqlite_master")
            next(half_read)
            if ending != "reading":
                store.state.add(bytes_sent=1)
                with store.writing():
                    store.state.add(bytes_received=1)
            if ending == "rollback":
                raise LookupError

    def read():
        with store.reading():
            return store.state.get()

    tried = 0
    with outsider(tmp_path / "device.db") as other:
        for tried, error in enumerate(interruptions(work, every_pass=ending != "reconnecting"), 1):
            assert isinstance(error, KeyboardInterrupt)
            other.execute("UPDATE state SET joins = ?", (tried,))
            state = in_another_thread(read)
            assert (state.joins, state.bytes_sent) == (tried, state.bytes_received), error
            with store.writing():
                store.state.set(syncs_asked=tried)
            assert other.execute("SELECT syncs_asked FROM state").fetchall() == [(tried,)], error
    assert tried > 50


def test_lessons_after_an_interrupted_call_are_stored(open_device, tmp_path):
    device, shots = open_device(), itertools.count()
    device.configure(keep_pictures=False)

    def teach_and_forget():
        shot = next(shots)
        device.forget_example(*teach(device, f"class {shot}", 0, [shot]).example_ids)

    with outsider(tmp_path / "home" / "device.db") as other:
        for error in interruptions(teach_and_forget, write_path, every_pass=False):
            other.execute("UPDATE state SET joins = joins + 1")
            shot = next(shots)
            (id_,) = teach(device, f"class {shot}", 1, [shot]).example_ids
            stored = other.execute("SELECT 1 FROM examples WHERE id = ?", [bytes.fromhex(id_)])
            assert stored.fetchall(), error
            in_another_thread(device.configure)
    with Device.open(tmp_path / "home") as again:
        assert counts(again) == counts(device) == Counter(one.label for one in again.examples())
        assert len(again.examples()) > 100


# An interrupt that lands in the lock's destructor is dropped by Python.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupted_sync_lets_another_process_take_over(open_device, tmp_path):
    device = open_device()

    def work():
        with contextlib.suppress(SyncError):
            device.sync(timeout_s=1e-9)

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        device.join(f"mqtt://127.0.0.1:{deaf.getsockname()[1]}")
        errors = 0
        for _kept in interruptions(work, write_path, every_pass=False):
            errors += 1
            with FileLock(tmp_path / "home" / "sync.lock", timeout=0):
                pass
    assert errors > 50
