"""A `Device` works in a forked child. The programs are in forking.py."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from edge_sdk import Device
from tests.commands import counts
from tests.site import Site


@pytest.fixture
def home(tmp_path, tiny_encoder):
    Device.open(tmp_path / "home", encoder=tiny_encoder).close()
    return tmp_path / "home"


@pytest.fixture
def site(tmp_path, home):
    with closing(Site(tmp_path, "embedded")) as site:
        with Device.open(home) as device:
            device.join(site.start().enroll("till"))
        yield site


def run(name, home, *arguments):
    """Gives the home's classes, once the program and all its children have ended."""
    program = [sys.executable, "-m", "tests.edge_sdk.device.forking", name, home, *arguments]
    result = subprocess.run(program, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr
    assert "Traceback" not in result.stderr
    with Device.open(home) as device:
        return counts(device)


@pytest.mark.parametrize("leaving", ["exit", "close"])
def test_a_daemons_lessons_are_in_the_home(home, leaving):
    assert run("daemon", home, leaving, "alone") == {"cat": 3, "dog": 3}


def test_a_daemon_takes_over_the_background_sync(home, site):
    assert run("daemon", home, "kill", "syncing") == site.counts() == {"cat": 3, "dog": 3}


def test_workers_learn_beside_their_parent_and_each_fills_its_own_batch(home):
    assert run("workers", home) == {"cat": 8, "dog": 3}
    with closing(sqlite3.connect(home / "device.db")) as database:
        sizes = database.execute("SELECT count(*) FROM examples GROUP BY batch ORDER BY 1")
        assert [size for (size,) in sizes] == [1, 1, 1, 1, 2, 2, 3]


def test_children_that_ignore_the_device_disturb_nothing(home, site):
    assert run("bystanders", home) == site.counts() == {"cat": 3}


_ABORTS = pytest.mark.skipif(sys.version_info >= (3, 13), reason="Python itself ends such a child")


@pytest.mark.parametrize("fork", ["mid_transaction", pytest.param("unannounced", marks=_ABORTS)])
def test_a_child_that_has_inherited_a_connection_refuses_the_home(home, fork):
    assert run(fork, home) == {"cat": 3}
