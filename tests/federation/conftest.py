import pytest

from tests.federation.parts import Office
from tests.fleet.conftest import any_site, make_site, member, site  # noqa: F401


@pytest.fixture
def office(tmp_path):
    return Office(tmp_path / "server")
