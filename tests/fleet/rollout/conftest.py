import shutil
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from broker_server.access import Access
from broker_server.database import Database
from broker_server.home import ServerHome
from broker_server.plan.plans import Plans
from broker_server.worker import Worker
from tests.commands import operator, teach
from tests.encoders import write_tiny_encoder


@pytest.fixture(scope="session")
def large_encoder(tmp_path_factory):
    """2.1 MB, of another space than the tiny one."""
    path = tmp_path_factory.mktemp("large") / "large.onnx"
    return write_tiny_encoder(path, seed=1, dimensions=48, ballast_bytes=2_000_000)


@pytest.fixture
def other_encoder(tmp_path):
    return write_tiny_encoder(tmp_path / "other.onnx", seed=2)


@pytest.fixture
def device(open_device):
    device = open_device()
    teach(device, "cat", 0, range(3))
    return device


class SmallDisk:
    """Tells the product of a disk of 8 MB, so with a reserve of 2, that holds one real folder."""

    def __init__(self, folder):
        self.folder, self._others = folder, 0

    def usage(self):
        files = [file for file in self.folder.rglob("*") if "device.db" not in file.name]
        used = self._others + sum(file.stat().st_size for file in files if file.is_file())
        return SimpleNamespace(total=8_000_000, used=used, free=8_000_000 - used)

    def leave_free(self, size):
        self._others += self.usage().free - size


@pytest.fixture
def small_disk(monkeypatch):
    def put_on_one(folder):
        disk, real = SmallDisk(folder), shutil.disk_usage
        monkeypatch.setattr(
            shutil,
            "disk_usage",
            lambda path: disk.usage() if path.is_relative_to(folder) else real(path),
        )
        return disk

    return put_on_one


@pytest.fixture
def office(tmp_path):
    """Opens server homes by name, each with a worker that needs no broker."""
    with ExitStack() as databases:

        def open_(name="server", url=None):
            home = ServerHome.create(tmp_path / name)
            home.remember(**({"database": url} if url else {}))
            database = databases.enter_context(closing(Database.open(home)))
            return SimpleNamespace(
                home=home,
                database=database,
                worker=Worker(database, Plans(home), Access(home.access)),
                run=lambda *words, **how: operator(*words, "--home", home.path, **how),
            )

        yield open_
