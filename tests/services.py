"""Fixtures for the servers that tests start themselves."""

import os
from contextlib import closing

import pytest

from benchmarks.services import Postgres, find_program


def need(program):
    if find_program(program) is None:
        assert "CI" not in os.environ, f"CI must have {program}"
        pytest.skip(f"{program} is not installed")


@pytest.fixture(scope="session")
def postgres():
    need("initdb")
    # Or else a start after a crash flushes every file of every test's database, for minutes.
    with closing(Postgres("fsync=off")) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def new_database_url(request, tmp_path_factory):
    """Makes empty databases. A test that uses this runs once on each kind."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('database') / 'merge.db'}"
