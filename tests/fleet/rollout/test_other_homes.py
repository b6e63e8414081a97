"""What was decided in one home must hold in the others, in a backup and after a move."""

import json
import time

import pytest

from broker_server.access import Access
from broker_server.broker.gate import Gate
from broker_server.home import ServerHome
from broker_server.plan.plans import Plans
from edge_sdk.mqtt.url import FleetUrl
from edge_sdk.protocol.topics import Topics
from tests.broker_server.requests import ask, seal, sync
from tests.commands import eventually, operator, records
from tests.site import RawClient


@pytest.fixture
def homes(office, postgres):
    url = postgres.new_database()
    return office("first", url), office("second", url)


def enroll(server, name="till"):
    secret = FleetUrl.parse(server.run("enroll", name, "--yes").stdout.strip()).password
    ask(server.worker, sync(seal()), name)
    return secret


def broker_admits(home, secret):
    return bool(Gate(home, Topics(), True, "server").admit("till", secret and "till", secret))


def access_of(server):
    return {row["name"]: row["access"] for row in records(server.run("devices", "--json"))}


@pytest.mark.parametrize("how", ["backup", "move to SQLite", "move to PostgreSQL"])
def test_another_homes_revocation_and_plan_survive(
    homes, office, postgres, tmp_path, large_encoder, how
):
    first, second = homes
    secret = enroll(first)
    first.run("mosquitto", "--output", tmp_path / "mosquitto")
    second.run("revoke", "till", "--yes")
    second.run("rollout", "stage", large_encoder)
    if how == "backup":
        first.run("backup", "--output", tmp_path / "backup")
    else:
        to_file = f"sqlite:///{first.home.database}"
        first.run("move-database", to_file if "SQLite" in how else postgres.new_database())

    after = office("backup" if how == "backup" else "first")
    assert "revoked" in ask(after.worker, sync()).reason
    assert not (broker_admits(after.home, secret) or broker_admits(after.home, None))
    assert "till" not in (tmp_path / "mosquitto" / "passwords").read_text()
    assert Plans(after.home).current() == Plans(second.home).current()
    assert [file.read_bytes() for file in after.home.encoders.iterdir()] == [
        large_encoder.read_bytes()
    ]
    assert broker_admits(after.home, enroll(after))
    assert ask(after.worker, sync(seal())).verdicts == [""]


def test_a_move_to_postgresql_tells_other_homes_at_once(office, postgres, large_encoder):
    first, url = office("first"), postgres.new_database()
    enroll(first)
    first.run("revoke", "till", "--yes")
    first.run("rollout", "stage", large_encoder)
    first.run("move-database", url)
    second = office("second", url)
    assert "revoked" in ask(second.worker, sync()).reason
    assert Plans(second.home).current() == Plans(first.home).current()


def test_a_revocation_that_bears_no_time_counts_too(homes, tmp_path):
    first, _ = homes
    secret, file = enroll(first), first.home.access / "till.json"
    record = json.loads(file.read_text())
    file.write_text(json.dumps({key: record[key] for key in ("v", "name", "secret_hash")}))
    with first.database.writing() as transaction:
        transaction.connection.exec_driver_sql("INSERT INTO revocations (name) VALUES ('till')")
    first.run("backup", "--output", tmp_path / "backup")
    assert not broker_admits(ServerHome(tmp_path / "backup"), secret)


@pytest.mark.parametrize("skew_s", [0, 3600, -3600])
def test_the_last_word_counts_whatever_the_clocks_say(homes, monkeypatch, skew_s):
    first, second = homes

    def revoke_from_the_second():
        with monkeypatch.context() as patch:
            now = time.time_ns()
            patch.setattr(time, "time_ns", lambda: now + skew_s * 10**9)
            second.run("revoke", "till", "--yes")

    enroll(first)
    for _ in range(2):
        revoke_from_the_second()
        assert access_of(first) == {"till": "revoked"}
        secret = enroll(first)
        assert access_of(second) != {"till": "revoked"}
        assert access_of(first) == {"till": "enrolled"}
        assert broker_admits(first.home, secret)
        assert ask(second.worker, sync(seal())).verdicts == [""]


def test_a_name_that_only_another_home_knew_can_be_enrolled(homes):
    first, second = homes
    ask(second.worker, sync())
    for home in (second, first):
        second.run("revoke", "till", "--yes")
        enroll(home)
    assert access_of(first) == {"till": "enrolled"}
    secret = enroll(second)
    assert access_of(second) == {"till": "enrolled"} != access_of(first)  # Its secret is dead.
    assert broker_admits(second.home, secret)


def test_a_damaged_file_in_one_home_revokes_nobody_elsewhere(homes, postgres):
    first, second = homes
    enroll(first)
    second.home.access.mkdir()
    (second.home.access / "till.json").write_text("")
    url = postgres.new_database()
    second.run("move-database", url)
    first.home.remember(database=url)
    assert access_of(first) == {"till": "enrolled"}


@pytest.mark.parametrize("broker", ["embedded", "mosquitto"])
def test_the_running_broker_cuts_off_a_device_that_another_home_revokes(
    make_site, office, postgres, broker
):
    site = make_site(broker, postgres=postgres).start()
    url = site.enroll("till")
    second = office("second", site.options[-1])
    ask(second.worker, sync())
    with RawClient(url) as client:
        assert client.connected
        operator("revoke", "till", "--yes", "--home", second.home.path)
        eventually(lambda: not client.connected, timeout_s=20)
    assert not RawClient.is_admitted(url)
    assert RawClient.is_admitted(site.enroll("till"))
    assert not Access(site.home / "access").is_revoked("till")
