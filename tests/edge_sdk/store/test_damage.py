"""A lost or damaged database is never taken for a new one, and `doctor` leads the way back."""

import re
import shlex
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from edge_sdk import Device, StorageError
from edge_sdk.store import Store, connect, migrations
from tests.commands import counts, records, sdk, teach
from tests.encoders import picture
from tests.site import Site


def overwrite(database, offset, content):
    with database.open("rb+") as file:
        file.seek(offset)
        file.write(content)


def query(database, sql):
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        return connection.execute(sql).fetchone()


def spoil_a_table(database):
    (page,) = query(database, "SELECT rootpage FROM sqlite_master WHERE name = 'pictures'")
    overwrite(database, (page - 1) * 4096, b"\xff" * 4096)


def spoil_a_contribution(database):
    (body,) = query(database, "SELECT body FROM contributions")
    overwrite(database, database.read_bytes().index(body[40:80]), bytes(40))


def delete_all(database):
    for file in database.parent.glob("device.db*"):
        file.unlink()


NOTICED_AT_ONCE = {
    "empty": lambda database: database.write_bytes(b""),
    "one byte": lambda database: database.write_bytes(b"S"),
    "missing": lambda database: database.unlink(),
    "missing with its side files": delete_all,
    "cut short": lambda database: database.write_bytes(database.read_bytes()[:8192]),
    "zeros": lambda database: database.write_bytes(bytes(database.stat().st_size)),
    "no version": lambda database: overwrite(database, 60, bytes(4)),
}
DAMAGE = NOTICED_AT_ONCE | {"a table": spoil_a_table, "a contribution": spoil_a_contribution}


@pytest.fixture
def home(tmp_path, tiny_encoder):
    with Device.open(tmp_path / "my home", encoder=tiny_encoder) as device:
        teach(device, "cat", 0, range(3))
        teach(device, "dog", 1, range(3))
        device.pack(tmp_path / "saved.pack")
    return tmp_path / "my home"


def follow_the_doctor(home, *wanted, pack=None):
    """Run those of the commands in its repair that are wanted, just as they are printed."""
    finding = records(sdk("doctor", "--home", home, "--json", expect=1))[0]
    assert (finding["check"], finding["status"]) == ("home", "problem")
    assert "damaged" in finding["summary"]
    commands = [shlex.split(text) for text in re.findall("`edge-sdk (.*?)`", finding["repair"])]
    for name in wanted:
        (words,) = [words for words in commands if words[0] == name]
        sdk(*(pack if word == "PACK" else word for word in words))


@pytest.mark.parametrize("damage", NOTICED_AT_ONCE)
def test_opening_says_so_every_time_and_changes_nothing(home, damage):
    database = home / "device.db"
    DAMAGE[damage](database)
    before = database.exists() and database.read_bytes()
    for _ in range(2):
        with pytest.raises(StorageError, match=r"is damaged: .*edge-sdk doctor"):
            Device.open(home)
    assert (database.exists() and database.read_bytes()) == before


@pytest.mark.parametrize("damage", DAMAGE)
def test_doctors_steps_bring_the_classes_back_from_a_pack(home, tmp_path, damage):
    DAMAGE[damage](home / "device.db")
    damaged = [file.read_bytes() for file in home.glob("device.db")]
    follow_the_doctor(home, "doctor", "unpack", pack=tmp_path / "saved.pack")
    assert [file.read_bytes() for file in home.glob("damaged-*/device.db")] == damaged
    with Device.open(home) as device:
        assert counts(device) == {"cat": 3, "dog": 3}
        assert device.predict(picture(1, 9)).label == "dog"
    sdk("doctor", "--home", home)


def test_doctors_steps_bring_the_classes_back_from_the_fleet(home, tmp_path):
    with closing(Site(tmp_path, "embedded")) as site:
        site.start()
        with Device.open(home) as device:
            device.join(site.enroll("till"))
            device.sync()
        delete_all(home / "device.db")
        follow_the_doctor(home, "doctor", "sync")
        with Device.open(home) as device:
            assert device.predict(picture(1, 9)).label == "dog"
            teach(device, "cat", 0, [3])
            device.sync()
            assert counts(device) == site.counts() == {"cat": 4, "dog": 3}


def test_a_sound_database_is_never_set_aside(home):
    sdk("doctor", "--home", home, "--start-afresh")
    with Device.open(home) as device:
        assert len(device.examples()) == 6


def test_damage_that_shows_later_is_explained_too(home):
    spoil_a_table(home / "device.db")
    with Device.open(home) as device, pytest.raises(StorageError, match="edge-sdk doctor"):
        teach(device, "fox", 2, [0])


def test_a_home_that_has_only_unpacked_is_no_new_one_either(home, tmp_path):
    with Device.open(tmp_path / "other") as device:
        device.unpack(tmp_path / "saved.pack")
    (tmp_path / "other" / "device.db").write_bytes(b"")
    with pytest.raises(StorageError, match="has 0 bytes"):
        Device.open(tmp_path / "other")


def test_no_lesson_goes_into_a_database_that_was_deleted_while_open(home):
    with Device.open(home) as device:
        delete_all(home / "device.db")
        assert device.predict(picture(1, 9)).label == "dog"
        with pytest.raises(StorageError, match="is missing"):
            teach(device, "fox", 2, [0])


@pytest.mark.parametrize("reached", ["the file", "its first page"])
def test_a_home_whose_making_was_cut_short_opens(open_device, tmp_path, reached):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "device.db").touch()
    if reached == "its first page":
        query(tmp_path / "home" / "device.db", "PRAGMA journal_mode = WAL")
        (tmp_path / "home" / "device.db-wal").write_bytes(b"torn" * 99)
    assert teach(open_device(), "cat", 0, [0]).example_ids


def test_many_may_make_a_home_at_once(tmp_path):
    def use(database):
        with closing(Store.open(database)) as store, store.writing():
            store.state.add(joins=1)

    with ThreadPoolExecutor(4) as pool:
        for number in range(10):
            list(pool.map(use, [tmp_path / f"{number}.db"] * 4))
            assert query(tmp_path / f"{number}.db", "SELECT joins FROM state") == (4,)


def test_a_migration_that_fails_leaves_the_version_before_it(tmp_path, monkeypatch):
    version, script = migrations.SCHEMA_VERSION, tmp_path / "next.sql"
    script.write_text("UPDATE state SET warning = 'a; b'; -- c; d\nSELECT nonsense;")
    monkeypatch.setitem(migrations._SCRIPTS, version + 1, script)
    monkeypatch.setattr(migrations, "SCHEMA_VERSION", version + 1)
    with closing(connect(":memory:")) as connection:
        with pytest.raises(sqlite3.OperationalError, match="nonsense"):
            migrations.migrate(connection)
        assert migrations.version_of(connection) == version
        assert connection.execute("SELECT warning FROM state").fetchall() == [(None,)]
