"""Pictures, vectors, labels and secrets are their owner's alone, wherever they are written."""

import os
import stat
from contextlib import closing

import pytest

from broker_server.database import Database
from broker_server.home import ServerHome
from edge_sdk.store.layout import Home
from edge_sdk.sync.training_files import Outcome, TrainingFiles
from tests.broker_server.dashboard.fleets import stage, train
from tests.commands import operator, save_pictures, sdk, spawn, teach


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def folder(tmp_path):
    """One that exists already, and is open to all."""
    (folder := tmp_path / "folder").mkdir()
    return folder


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def readable_by_others(folder):
    """Locks are empty, and encoders are made to be handed on."""
    files = [path for path in folder.rglob("*") if path.is_file() and path.stat().st_size]
    return [file.name for file in files if mode(file) & 0o077 and file.parent.name != "encoders"]


def open_to_all(folder):
    for path in folder.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)


def test_a_devices_home_packs_and_reports_are_private(folder, open_device, tmp_path):
    teach(open_device(folder.name), "cat", 0, range(3))
    TrainingFiles(Home(folder)).post_outcome(Outcome(bytes(16), trouble="No examples of cat."))
    save_pictures(tmp_path / "test" / "cat", 1, range(2))
    (folder / "old.pack").write_text("An earlier one, which all could read.")
    for name in ("new.pack", "old.pack"):
        sdk("pack", "--output", folder / name, "--home", folder)
    sdk("evaluate", tmp_path / "test", "--report", folder / "report.html", "--home", folder)
    assert {"device.db-wal", "new.pack", "report.html"} <= {one.name for one in folder.iterdir()}
    assert readable_by_others(folder) == []


def test_a_servers_home_and_its_backup_are_private(folder):
    home = ServerHome.create(folder)
    with closing(Database.open(home)):
        operator("enroll", "till", "--home", folder)
        operator("backup", "--output", folder / "backup", "--home", folder)
        stage(home)
        train(home, 1)
        assert (folder / "merge.db-wal").stat().st_size
        assert readable_by_others(folder) == []
    assert mode(home.access) == mode(folder / "backup" / "access") == 0o700


def test_a_database_outside_the_home_is_private_when_new_rebuilt_or_left_open(folder, tmp_path):
    home, url = ServerHome.create(tmp_path / "home"), f"sqlite:///{folder}/fleet.db"
    with closing(Database.open(home, url)) as database:
        assert readable_by_others(folder) == []
        for file in folder.iterdir():
            file.unlink()
        with database.writing():
            assert len(list(folder.iterdir())) == 3
        assert readable_by_others(folder) == []
        open_to_all(folder)
        Database.open(home, url).close()
        assert readable_by_others(folder) == []


def test_what_was_left_readable_in_a_home_is_closed_and_nothing_else(folder, open_device):
    teach(open_device(folder.name), "cat", 0, range(3))
    TrainingFiles(Home(folder)).post_outcome(Outcome(bytes(16), trouble="No examples of cat."))
    operator("enroll", "till", "--public-url", "mqtts://fleet.example", "--home", folder)
    with closing(Database.open(ServerHome(folder))):
        stage(ServerHome(folder))
        (folder / "notes.txt").write_text("The user's own.")
        open_to_all(folder)
        (folder / "http-token").symlink_to(folder / "notes.txt")
        Home.create(folder)
        ServerHome.create(folder)
        left = set(readable_by_others(folder))
    assert left == {"notes.txt", "http-token"}
    assert mode(folder) == 0o755


def test_a_home_that_was_shared_with_a_group_stays_so(folder, open_device):
    open_device(folder.name).close()
    (folder / "device.db").chmod(0o660)
    open_device(folder.name)
    assert mode(folder / "device.db") == 0o660


def test_the_file_that_a_shell_makes_for_enrolled_secrets_is_private(folder, tmp_path):
    with (folder / "urls.txt").open("w") as urls:
        enrolling = spawn("broker_server", "enroll", "a", "--home", tmp_path / "home", stdout=urls)
        assert enrolling.wait() == 0
    assert (folder / "urls.txt").read_text().startswith("mqtt://a:")
    assert readable_by_others(folder) == []
