import pytest

from tests.broker_server.rounds.parts import Office


@pytest.fixture
def office(tmp_path):
    return Office(tmp_path / "server")
