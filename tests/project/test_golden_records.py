"""The small files beside the databases. Most readers pass over one that they cannot read."""

import shutil
from urllib.parse import parse_qs, urlsplit

from broker_server.admin.revocations import _said_in_origin
from broker_server.broker.refusals import last_refusals
from broker_server.home import ServerHome
from edge_sdk import Device
from edge_sdk.device import parts_of
from edge_sdk.home.settings import restore_settings
from edge_sdk.store.layout import Home
from edge_sdk.sync.setbacks import Setback, Setbacks
from edge_sdk.web.common.tickets import Ticket, Tickets
from edge_sdk.web.serving import sign_in_link
from tests import GOLDEN
from tests.commands import operator

RECORDS = GOLDEN / "records-v1"


def test_the_copy_of_a_homes_settings(tmp_path):
    with Device.open(tmp_path) as device:
        shutil.copy(RECORDS / "settings.json", tmp_path)
        restore_settings(Home(tmp_path), parts_of(device).ledger.store)
        kept = device.configure()
    assert (kept.share_spread, kept.keep_pictures, kept.min_probability) == (False, False, 0.8)


def test_where_a_home_was_served_and_a_ticket_to_it(tmp_path):
    shutil.copy(RECORDS / "http.json", tmp_path)
    link = urlsplit(sign_in_link(home := Home(tmp_path), None))
    assert link.netloc == "till.example:8443"
    shutil.copy(RECORDS / "ticket.json", *home.tickets.iterdir())
    assert Tickets(home.tickets).redeem(*parse_qs(link.query)["ticket"]) == Ticket(https=True)


def test_a_setback():
    expected = Setback("The disk is full.", 3, 2, 1798000000.5)
    assert Setbacks().latest(RECORDS / "encoder.onnx", 3) == expected


def test_refused_logins():
    assert last_refusals(ServerHome(RECORDS)) == {"till": 1798000000.5}


def test_a_backups_origin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(GOLDEN / "homes-v2.zip")
    shutil.copytree("server", "backup")
    shutil.copy(RECORDS / "origin.json", "backup")
    operator("enroll", "till", "--home", "server")
    assert [one.name for one in _said_in_origin(ServerHome(tmp_path / "backup"))] == ["till"]
