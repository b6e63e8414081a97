"""What a release stored must open whole in every later release. Never rewrite these files."""

import shutil
import sqlite3
import zipfile
from contextlib import closing

import psycopg
import pytest

from broker_server.access import Access
from broker_server.database import Database
from broker_server.home import ServerHome
from broker_server.plan.plans import Plans
from broker_server.worker import Worker
from edge_sdk import Device, Settings
from edge_sdk.base.files import sha256_of
from edge_sdk.protocol.merging.prototype import Prototype
from edge_sdk.sync.membership import Membership
from edge_sdk.sync.rules.replica import Outcome, Replica
from tests import GOLDEN
from tests.commands import counts, operator, records
from tests.encoders import picture, write_tiny_encoder

SPARED = {"cat": 10, "fox": 3}
NOT_SUSPENDED = {"cat": 6, "dog": 6, "fox": 6}


@pytest.fixture
def homes(tmp_path):
    with zipfile.ZipFile(GOLDEN / "homes-v1.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_a_device_home_opens_with_its_classes_queue_and_pictures(homes):
    with Device.open(homes / "device") as device:
        assert counts(device) == {"cat": 5, "dog": 2, "queued": 2}
        assert [device.predict(picture(kind, 9)).label for kind in (0, 1)] == ["cat", "dog"]
        assert {example.variant for example in device.examples("cat")} == {"asleep"}
        status = device.status()
        assert (status.name, status.queued, status.examples) == ("till", 1, 4)
        device.leave()
        device.switch_encoder(write_tiny_encoder(homes / "other.onnx", seed=5), force=True)
        assert counts(device) == {"cat": 2, "queued": 2}


def test_a_released_home_keeps_its_settings(homes):
    chosen = {"share_spread": False, "keep_pictures": False}
    chosen |= {"picture_cap_mb": 7, "classifier": "euclidean"}
    with closing(sqlite3.connect(homes / "device" / "device.db")) as database, database:
        for name, value in chosen.items():
            database.execute(f"UPDATE state SET {name} = ?", (value,))
    with Device.open(homes / "device") as device:
        assert device.configure() == Settings(**chosen)


def test_a_server_home_opens_and_goes_on_with_that_device(homes):
    listed = records(operator("classes", "--json", "--home", homes / "server"))
    assert [(row["label"], row["devices"]) for row in listed] == [
        ("cat", {"other": 3, "till": 2}),
        ("dog", {"other": 2}),
    ]
    home = ServerHome.create(homes / "server")
    with Device.open(homes / "device") as device, closing(Database.open(home)) as database:
        assert Access(home.access).find("till").accepts(Membership.load(device._home).url.password)
        assert len(Plans(home).current().active.copies) == 1
        replica = Replica(device._ledger)
        request = replica.request()
        worker = Worker(database, Plans(home), Access(home.access))
        ((_, reply),) = worker.answer([("till", request.encode())], 0)
        assert not reply.resend
        assert replica.take_reply(request, reply) is Outcome.FINISHED
        rosters = [sorted(Prototype.decode(body).roster.values()) for body in reply.prototypes]
        assert sorted(filter(None, rosters)) == [[2], [2], [2], [3]]
        assert counts(device) == {"cat": 5, "dog": 2, "queued": 2}


def test_a_pack_opens(homes):
    shutil.rmtree(homes / "device")
    (encoder,) = (homes / "server" / "encoders").iterdir()
    with Device.open(homes / "device", encoder=encoder) as device:
        device.unpack(GOLDEN / "knowledge-v1.pack")
        assert counts(device) == {"cat": 5, "dog": 2, "queued": 2}
        assert device.predict(picture(1, 9)).label == "dog"


@pytest.mark.parametrize(
    ("version", "expected"), [(2, {"cat": 5, "dog": 2}), (3, SPARED), (4, NOT_SUSPENDED)]
)
def test_a_postgresql_database_opens_and_gives_a_new_home_its_plan(
    postgres, tmp_path, version, expected
):
    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute((GOLDEN / f"postgres-v{version}.sql").read_bytes())
    home = ServerHome.create(tmp_path / "server")
    home.remember(database=url)
    listed = records(operator("classes", "--json", "--home", home.path))
    assert {row["label"]: row["count"] for row in listed} == expected
    (encoder,) = home.encoders.iterdir()
    assert sha256_of(encoder) == encoder.stem


def test_a_released_spare_counts_and_can_be_handed_on(homes):
    with closing(sqlite3.connect(homes / "device" / "device.db")) as database, database:
        database.execute("UPDATE prototypes SET layer = 'spare' WHERE label = 'dog'")
    with Device.open(homes / "device") as device:
        assert counts(device) == {"cat": 5, "dog": 2, "queued": 2}
        assert device.status().spares == ("dog",)
        device.pack(homes / "all.pack")
    operator("unpack", homes / "all.pack", "--home", homes / "new")
    listed = records(operator("classes", "--json", "--home", homes / "new"))
    assert {row["label"]: row["count"] for row in listed} == {"cat": 5, "dog": 2, "queued": 2}


def test_homes_and_a_pack_with_spares_and_looks_open(tmp_path):
    """A fleet has moved, and the teacher of 4 cats and the foxes has not followed."""
    with zipfile.ZipFile(GOLDEN / "homes-v2.zip") as archive:
        archive.extractall(tmp_path)
    cat, _ = records(operator("classes", "--json", "--home", tmp_path / "server"))
    assert (cat["count"], [one["count"] for one in cat["apart"]]) == (10, [6])
    database = Database.open(ServerHome(tmp_path / "server"))
    with closing(database), database.reading() as transaction:
        spared = {batch for _, term in transaction.spare_terms() for batch in term.roster}
        assert transaction.spared_labels(spared) == {"cat", "fox"}
    (encoder,) = (tmp_path / "device" / "encoders").glob("*.onnx")
    with (
        Device.open(tmp_path / "device") as old,
        Device.open(tmp_path / "new", encoder=encoder) as new,
    ):
        new.unpack(tmp_path / "fleet.pack")
        for device in (old, new):
            assert (counts(device), device.status().spares) == (SPARED, ("cat", "fox"))
            assert [device.predict(picture(kind, 9)).label for kind in range(3)] == [
                "cat",
                "fox",
                "cat",
            ]


def test_homes_with_a_suspended_lesson_a_held_one_and_figures_open(tmp_path):
    with zipfile.ZipFile(GOLDEN / "homes-v3.zip") as archive:
        archive.extractall(tmp_path)
    server = "--home", tmp_path / "server"
    with Device.open(tmp_path / "device") as device:
        assert counts(device) == NOT_SUSPENDED | {"owl": 3}
        assert (device.status().held, device.status().suspended) == (1, 1)
        assert [(one.label, one.answers) for one in device.figures()] == [("cat", 15), ("dog", 16)]
    listed = records(operator("lessons", "--json", *server))
    (bad,) = (one for one in listed if one["state"] == "suspended")
    assert (bad["note"], {one["by"] for one in listed}) == ("wrong tray", {"day shift", None})
    operator("resume", bad["id"], "--yes", *server)
    assert records(operator("classes", "--json", *server))[0]["count"] == 10
    actions = records(operator("history", "--json", *server))
    assert {one["action"] for one in actions} == {"enroll", "suspend", "resume"}
