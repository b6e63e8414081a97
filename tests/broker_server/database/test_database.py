import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from broker_server.access import Access
from broker_server.admin import edits, history, unpacking
from broker_server.admin.moving import serving
from broker_server.database import Database, _backend_at, postgres as postgres_backend, tables
from broker_server.database.history.past_metrics import PastMetrics
from broker_server.database.sketches import Sketches
from broker_server.home import ServerHome
from broker_server.merging.merge import make_edits
from broker_server.plan.plans import Plans
from broker_server.worker import Worker
from edge_sdk import InputError, StorageError
from edge_sdk.protocol import Basis, Suspension
from edge_sdk.protocol.merging.prototype import Prototype
from edge_sdk.protocol.merging.spares import Spare
from edge_sdk.protocol.metric import Metric
from edge_sdk.protocol.pack import Pack
from edge_sdk.protocol.plan import Plan
from tests.broker_server.requests import SPACE, ask, seal, stored, sync
from tests.commands import operator


def worker_on(database, home):
    return Worker(database, Plans(home), Access(home.access))


def every_row(database):
    """Without the copies of the home's files."""
    own = set(tables.metadata.sorted_tables) - {tables.files, tables.revocations}
    with database.reading() as transaction:
        return {
            table.name: set(
                transaction.connection.execute(sa.select(*(c for c in table.c if c.name != "plan")))
            )
            for table in own
        }


def test_the_migrations_build_the_tables_as_declared(database):
    with database.reading() as transaction:
        context = MigrationContext.configure(transaction.connection)
        assert compare_metadata(context, tables.metadata) == []


def test_an_older_revision_is_migrated_with_its_rows(home, new_database_url):
    url = new_database_url()
    with closing(Database(_backend_at(url))) as old:
        old._migrate("1")
        with old._backend.writer.begin() as connection:
            insert = sa.text("INSERT INTO announcements VALUES ('aaaa', 7, :digest)")
            connection.execute(insert, {"digest": b"said"})
    with closing(Database.open(home, url)) as database, database.reading() as transaction:
        assert transaction.announcements() == {"aaaa": (7, b"said", (0, 0))}


def test_a_database_from_a_later_release_is_left_alone(database, home):
    with database.writing() as transaction:
        transaction.connection.execute(sa.text("UPDATE alembic_version SET version_num = '999'"))
    with pytest.raises(StorageError, match="later release"):
        Database.open(home)


def test_a_file_that_is_no_database_is_named(home):
    home.database.write_text("not a database, but long enough to be read as one")
    with pytest.raises(StorageError, match=r"merge\.db"):
        Database.open(home)


def test_workers_that_write_at_once_lose_and_double_nothing(database, home):
    parts = [seal(f"class {number % 3}") for number in range(60)]

    def send_all(name):
        with closing(Database.open(home)) as own:
            worker = worker_on(own, home)
            return [ask(worker, sync(part), name).verdicts for part in parts]

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(send_all, "abc")) == [[[""]] * 60] * 3
    assert stored(database) == {f"class {number}": 60 for number in range(3)}


def test_a_reader_sees_one_moment_and_holds_up_no_writer(database, worker):
    ask(worker, sync(seal("cat")))
    with database.reading() as transaction:
        assert ask(worker, sync(seal("dog"))).verdicts == [""]
        assert list(transaction.classes("aaaa")) == ["cat"]


def test_any_text_is_stored_as_it_is(database, worker):
    labels = ["🐈" * 200, "A", "a", "'; DROP TABLE fleet; --", "100%s :x \\", "ß", "ss"]
    reply = ask(worker, sync(*map(seal, labels), trouble="a\0b"))
    assert reply.verdicts == [""] * len(labels)
    assert stored(database) == dict.fromkeys(labels, 3)


def test_a_moved_database_has_every_row_and_devices_notice_nothing(home, postgres):
    url = postgres.new_database()
    with closing(Database.open(home)) as before:
        worker = worker_on(before, home)
        ask(worker, sync(seal("cat"), seal("dog")))
        edits.rename_class(before, "dog", "wolf")
        spare = Spare(Prototype.of(seal(), "cat"), SPACE.normalised)
        unpacking.unpack(before, Plan(SPACE), Pack(SPACE, {}, [spare], Metric(16).encode()))
        with before.writing() as transaction:
            transaction.vouch([bytes(16)])
            Sketches(transaction).add("notes", b"a note", Basis(bytes(16), (bytes(8),)))
            PastMetrics(transaction).keep(transaction.spaces()[SPACE.id], Metric(16).encode())
            make_edits(transaction, [Suspension(bytes(16), 1)])
        history.record(home, before, "retire", "Retired 1 class.", ["cat"])
        last = ask(worker, sync())
        worker.heads(0)
        rows = every_row(before)
    assert all(rows.values())
    moved = operator("move-database", "-", "--home", home.path, stdin=url + "\r\n")
    assert "2 classes" in moved.stdout
    assert sa.make_url(url).password not in moved.output
    with closing(Database.open(home)) as after:
        assert after.shared
        assert every_row(after) == rows
        reply = ask(worker_on(after, home), sync(receipt=last.receipt, cursor=last.cursor))
    assert (reply.resend, reply.hash, reply.prototypes) == (False, last.hash, ())


def test_a_move_spares_a_running_server_and_a_database_in_use(home, database, worker, tmp_path):
    ask(worker, sync(seal("cat")))
    target = f"sqlite:///{tmp_path / 'other.db'}"
    move = "move-database", "--home", home.path
    assert "already" in operator(*move, database.url, expect=1).stderr
    with home.worker_slot():
        assert "Stop it first" in operator(*move, target, expect=1).stderr
    with closing(Database.open(home, target)) as other:
        ask(worker_on(other, home), sync(seal("dog")))
        assert "holds a fleet" in operator(*move, target, expect=1).stderr
        assert stored(other) == {"dog": 3}
    assert home.settings().database == database.url


def test_a_backup_is_a_home_that_needs_no_database_server(home, database, worker, tmp_path):
    ask(worker, sync(seal("cat")))
    home.remember(mosquitto_folder=str(tmp_path / "in service"))
    operator("backup", "--home", home.path, "--output", tmp_path / "backup")
    with closing(Database.open(ServerHome(tmp_path / "backup"))) as copy:
        assert copy.name == str(tmp_path / "backup" / "merge.db")
        assert every_row(copy) == every_row(database) | {"actions": set()}
    operator("enroll", "drill", "--home", tmp_path / "backup")
    assert not (tmp_path / "in service").exists()


def test_the_workers_of_a_home_cannot_use_different_databases(home, database, tmp_path, caplog):
    with closing(Database.open(home, f"sqlite:///{tmp_path / 'typo.db'}")) as other:
        with serving(home, database) as first, serving(home, database) as second:
            assert (first, second) == (0, 1)
            with pytest.raises(InputError, match="the same --database"), serving(home, other):
                pass
        assert home.settings().database == database.url
        with serving(home, other):
            assert home.settings().database == other.url
    assert f"database was {database.name}" in caplog.text


def test_the_variable_names_the_database_for_every_command(database, worker, tmp_path, monkeypatch):
    ask(worker, sync(seal("cat")))
    monkeypatch.setenv("BROKER_SERVER_DATABASE", database.url)
    operator("rename-class", "cat", "lion", "--yes", "--force", "--home", tmp_path / "laptop")
    assert stored(database) == {"lion": 3}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write in another's home")
def test_sudo_leaves_no_file_that_the_server_cannot_read(home):
    home.remember()
    os.chown(home.settings_file, 65534, -1)
    assert "another user" in operator("enroll", "till", "--home", home.path, expect=1).stderr
    assert not home.access.exists()


def test_a_commit_waits_for_the_disk_whatever_the_database_says(home, postgres):
    url = postgres.new_database()
    postgres.run(f"ALTER DATABASE {sa.make_url(url).database} SET synchronous_commit = off")
    with closing(Database.open(home, url)) as database, database.writing() as transaction:
        assert transaction.connection.scalar(sa.text("SHOW synchronous_commit")) == "on"


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:hunter2@127.0.0.1/fleet",
        "postgresql://me:x@hunter2@127.0.0.1/fleet",
        "postgresql://me:x@hunter2/y@127.0.0.1/fleet",
        "postgresql://me:hunter2@127.0.0.1:port/fleet",
        "postgresql://me:hunter2@127.0.0.1",
        "postgresql://me:hunter2@/fleet?host=127.0.0.1&port=x",
        "host=127.0.0.1 password=hunter2",
        "sqlite:///:memory:",
    ],
)
def test_a_mistyped_url_is_explained_and_not_shown(home, url):
    with pytest.raises(InputError, match="looks like") as caught:
        Database.open(home, url)
    assert "hunter2" not in str(caught.value)


def test_a_wrong_password_is_explained_and_not_shown(home, postgres):
    for login in ("fleet:hunter2@127.0.0.1:{}/x", "fleet@127.0.0.1:{}/x?password=hunter2"):
        with pytest.raises(StorageError, match="password authentication failed") as caught:
            Database.open(home, "postgres://" + login.format(postgres.port))
        assert "hunter2" not in str(caught.value)


def test_a_database_that_cannot_hold_every_label_is_refused(home, postgres):
    with pytest.raises(StorageError, match="LATIN1"):
        Database.open(home, postgres.new_database("ENCODING LATIN1 TEMPLATE template0"))


def test_workers_on_different_hosts_may_all_start_at_once(postgres):
    url, start = postgres.new_database(), threading.Barrier(3)

    def migrate(_):
        with closing(Database(_backend_at(url))) as database:
            start.wait()
            return stored(database)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(migrate, range(3))) == [{}] * 3


def test_a_frozen_worker_loses_the_lock_and_its_commit(home, postgres, monkeypatch):
    url = postgres.new_database()
    with closing(Database.open(home, url)) as other:
        monkeypatch.setattr(postgres_backend, "_FROZEN_S", 1)
        with (
            closing(Database.open(home, url)) as frozen,
            pytest.raises(StorageError),
            frozen.writing(),
        ):
            verdicts = ask(worker_on(other, home), sync(seal("cat"))).verdicts
        assert (verdicts, stored(other)) == ([""], {"cat": 3})


def test_a_dropped_database_is_made_again_and_devices_resend(home, postgres):
    url = postgres.new_database()
    with closing(Database.open(home, url)) as database:
        worker, name = worker_on(database, home), sa.make_url(url).database
        receipt = ask(worker, sync(seal())).receipt
        postgres.run(f"DROP DATABASE {name} WITH (FORCE)")
        refusal = ask(worker, sync(receipt=receipt))
        assert refusal.retry_after_s
        assert name not in refusal.reason
        postgres.run(f"CREATE DATABASE {name}")
        assert ask(worker, sync(receipt=receipt)).resend
