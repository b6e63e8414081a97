"""The operator's commands that share the dashboard's statements."""

import pytest

from broker_server.access import Access
from broker_server.admin import reports
from broker_server.database.queries import Transaction
from broker_server.database.survey import Survey
from edge_sdk.mqtt.url import FleetUrl
from tests.broker_server.dashboard.fleets import lesson, send
from tests.commands import operator


def test_one_class_or_device_is_described_without_listing_all(home, database, worker, monkeypatch):
    Access(home.access).enroll("new")
    send(worker, "a", lesson("cat", 2), lesson("cat", 1, variant="asleep"), lesson("dog"))
    send(worker, "b", lesson("cat", 4), trouble="The disk is full.")
    classes, devices = reports.list_classes(home, database), reports.list_devices(home, database)
    for owner, name in ((Survey, "teachings"), (Transaction, "classes"), (Access, "all")):
        monkeypatch.delattr(owner, name)

    assert [reports.describe_class(home, database, one.label) for one in classes] == classes
    assert [reports.describe_device(home, database, one.name) for one in devices] == devices
    for words, said in {
        ("rename-class", "dog", "cat"): "(3 examples from 1 device) into 'cat' (7 examples from 2",
        ("remove-class", "owl"): "no class 'owl'",
        ("revoke", "a"): "keeps its 6 examples of 2 classes",
        ("revoke", "../a"): "There is no device",
    }.items():
        assert said in operator(*words, "--home", home.path, expect=1).stderr


@pytest.fixture
def enroll(home):
    return lambda *words, **options: operator("enroll", "--home", home.path, *words, **options)


def works(home, line):
    url = FleetUrl.parse(line.strip())
    return Access(home.access).find(url.username).accepts(url.password)


def test_enroll_asks_before_it_replaces_a_live_secret(home, enroll):
    first = enroll("till").stdout
    for answer in ("n\n", ""):
        refused = enroll(
            "other", "till", "--public-url", "mqtt://a.example", stdin=answer, expect=1
        )
        assert "Enrolled already: till." in refused.stderr
        assert "--yes" in refused.stderr
        assert refused.stdout == home.settings().public_url == ""
    assert works(home, first)
    assert Access(home.access).find("other") is None

    (second,) = enroll("till", stdin="y\n").stdout.splitlines()
    assert second.startswith("mqtt://till:")
    assert (works(home, first), works(home, second)) == (False, True)
    assert works(home, enroll("till", "--yes").stdout)
    Access(home.access).revoke("till")
    assert works(home, enroll("till").stdout)


def test_enroll_checks_all_names_first_and_prints_their_urls_in_order(home, enroll):
    assert "cannot be a device's name" in enroll("a", "b/c", expect=1).stderr
    assert "a is given 2 times" in enroll("a", "b", "a", expect=1).stderr
    assert Access(home.access).all() == []
    lines = enroll("b", "a").stdout.splitlines()
    assert [FleetUrl.parse(line).username for line in lines] == ["b", "a"]
    assert all(works(home, line) for line in lines)
