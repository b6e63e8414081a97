"""Workers that share a database on PostgreSQL, and no folder."""

from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from broker_server.access import Access
from broker_server.admin.revocations import following_revocations
from broker_server.database import Database
from broker_server.home import ServerHome
from broker_server.plan.plans import Plans
from broker_server.worker import Worker
from edge_sdk.protocol.messages import FetchRequest
from edge_sdk.protocol.plan import Plan, Space
from tests.broker_server.requests import SPACE, ask, seal, sync
from tests.commands import operator, records
from tests.encoders import write_tiny_encoder


@pytest.fixture
def host(postgres, tmp_path):
    url = postgres.new_database()
    with ExitStack() as databases:

        def start(name):
            home = ServerHome.create(tmp_path / name)
            home.remember(database=url)
            database = databases.enter_context(closing(Database.open(home)))
            return SimpleNamespace(
                home=home,
                database=database,
                worker=Worker(database, Plans(home), Access(home.access)),
                run=lambda *words: operator(*words, "--home", home.path),
            )

        yield start


def test_the_first_device_decides_the_space_for_every_worker(host):
    first, second = host("first"), host("second")
    ask(first.worker, sync(seal()))
    assert SPACE.id in ask(second.worker, sync(space=Space("bbbb", 4, True))).reason
    assert records(host("laptop").run("classes", "--json"))[0]["count"] == 3


def test_a_roll_out_reaches_every_worker_with_its_encoder(host, tmp_path):
    laptop, first, second = host("laptop"), host("first"), host("second")
    ask(first.worker, sync())
    encoder = write_tiny_encoder(tmp_path / "new.onnx", ballast_bytes=1_500_000)
    laptop.run("rollout", "stage", encoder)
    (copy,) = Plan.decode(ask(second.worker, sync()).plan).staged.copies
    last = FetchRequest(bytes(8), copy.file.sha256, copy.file.size - 100).encode()
    assert ask(first.worker, last).data == encoder.read_bytes()[-100:]
    assert first.worker.heads(1)
    assert second.worker.heads(2) == first.worker.heads(3) == []

    second.run("rollout", "rollback")
    assert Plan.decode(ask(first.worker, sync()).plan).staged is None
    with first.database.reading() as transaction:
        assert (transaction.files(), list(first.home.encoders.iterdir())) == (set(), [])


def test_a_revocation_reaches_every_worker_until_the_device_is_enrolled_again(host):
    laptop, other = host("laptop"), host("other")
    laptop.run("enroll", "till")
    laptop.run("revoke", "till", "--yes")
    for request in (sync(seal()), FetchRequest(bytes(8), bytes(32), 0).encode()):
        assert "revoked" in ask(other.worker, request).reason
    laptop.run("enroll", "till")
    assert ask(other.worker, sync(seal())).verdicts == [""]


def test_a_worker_that_starts_lets_nobody_back_in(host):
    first, laptop = host("first"), host("laptop")
    first.run("enroll", "till")
    ask(first.worker, sync())
    laptop.run("revoke", "till", "--yes")
    with following_revocations(first.home, first.database):
        assert "revoked" in ask(first.worker, sync()).reason


def test_a_home_puts_a_lost_database_right(host, postgres, tiny_encoder):
    owner = host("owner")
    owner.run("rollout", "stage", tiny_encoder)
    Access(owner.home.access).revoke("till")
    name = sa.make_url(owner.database.url).database
    postgres.run(f"DROP DATABASE {name} WITH (FORCE)")
    postgres.run(f"CREATE DATABASE {name}")
    owner.run("classes")
    fresh = host("fresh")
    assert "revoked" in ask(fresh.worker, sync()).reason
    (file,) = fresh.home.encoders.iterdir()
    assert file.read_bytes() == tiny_encoder.read_bytes()
