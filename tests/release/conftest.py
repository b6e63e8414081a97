from contextlib import closing

import pytest
from filelock import FileLock

from benchmarks.services import free_port
from tests.release.fleet import Fleet, write_history
from tests.release.trees import Release, ThisTree, install_release


@pytest.fixture(scope="package")
def release(shared_folder):
    folder = shared_folder / "release"
    with FileLock(shared_folder / "release.lock"):
        if not (folder / "site").exists():
            install_release(folder)
    with closing(Release(folder)) as release:
        yield release


@pytest.fixture
def this():
    return ThisTree()


@pytest.fixture(scope="package")
def history(release, tmp_path_factory):
    fleet = Fleet(tmp_path_factory.mktemp("history"), free_port())
    write_history(fleet, release)
    return fleet


@pytest.fixture
def fleet(history, tmp_path):
    return history.copy(tmp_path / "fleet")
