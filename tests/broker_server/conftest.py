from contextlib import closing

import pytest

from broker_server.access import Access
from broker_server.database import Database
from broker_server.home import ServerHome
from broker_server.plan.plans import Plans
from broker_server.worker import Worker


@pytest.fixture
def home(tmp_path):
    return ServerHome.create(tmp_path / "server")


@pytest.fixture
def database(home, new_database_url):
    home.remember(database=new_database_url())
    with closing(Database.open(home)) as database:
        yield database


@pytest.fixture
def make_worker(home, database):
    return lambda **options: Worker(database, Plans(home), Access(home.access), **options)


@pytest.fixture
def worker(make_worker):
    return make_worker()
