"""Homes, packs and edits know whose they are, and `join` harms nothing."""

import shutil
from dataclasses import replace

import pytest

from benchmarks.services import free_port
from edge_sdk import InputError, SyncError
from edge_sdk.mqtt.url import FleetUrl
from edge_sdk.protocol.items.edits import Rename
from tests.commands import counts, records, sdk, teach
from tests.fleets import settle


def home_of(device):
    return "--home", device.status().home


@pytest.fixture
def fleets(site, new_site, member):
    """Both have a rose. The first has renamed its own to what the second calls another class."""
    mover, resident = member(site, "mover"), member(new_site, "resident")
    teach(mover, "rose", 0, range(3))
    teach(mover, "weed", 3, range(2))
    teach(resident, "rose", 1, range(4))
    teach(resident, "tulip", 2, range(5))
    teach(resident, "weed", 4, range(2))
    settle(mover, resident)
    site.run("rename-class", "rose", "tulip", "--yes")
    site.run("remove-class", "weed", "--yes")
    mover.sync()
    return mover, resident


RESIDENTS = {"rose": 4, "tulip": 5, "weed": 2}


@pytest.mark.parametrize("leaves_first", [False, True])
def test_a_home_joins_another_fleet_only_when_told_how(fleets, site, new_site, leaves_first):
    mover, resident = fleets
    if leaves_first:
        mover.leave()
    before, url = mover.status(), new_site.enroll("mover")
    refusal = sdk("join", url, *home_of(mover), expect=1)
    assert "another fleet" in refusal.stderr
    assert "--bring-classes" in refusal.stderr
    assert (mover.status(), new_site.counts()) == (before, RESIDENTS)
    assert records(new_site.run("devices", "--json"))[0]["last_seen"] is None

    sdk("join", url, "--bring-classes", *home_of(mover))
    settle(mover, resident)
    assert counts(mover) == counts(resident) == {**RESIDENTS, "tulip": 8}
    assert len(resident.examples()) == 11
    new_site.run("rename-class", "tulip", "bulb", "--yes")
    mover.forget_example(mover.examples()[0].id)
    settle(mover, resident)
    assert counts(mover) == counts(resident) == {"rose": 4, "bulb": 7, "weed": 2}
    assert site.counts() == {"tulip": 3}


def test_starting_afresh_leaves_only_the_new_fleets_classes(fleets, new_site):
    mover, _ = fleets
    teach(mover, "queued", 5, range(2))
    with pytest.raises(InputError, match="not both"):
        mover.join(url := new_site.enroll("mover"), bring_classes=True, start_afresh=True)
    mover.join(url, start_afresh=True)
    assert (counts(mover), mover.examples(), mover.status().picture_bytes) == ({}, [], 0)
    mover.sync()
    assert counts(mover) == new_site.counts() == RESIDENTS


def test_a_home_that_joined_while_offline_sends_another_fleet_nothing(fleets, new_site):
    mover, _ = fleets
    mover.leave()
    teach(mover, "queued", 5, range(2))
    url, sent = new_site.enroll("mover"), mover.status().bytes_sent
    new_site.kill_server()
    mover.join(url)
    new_site.start_server()
    with pytest.raises(SyncError, match="another fleet"):
        mover.sync()
    assert mover.status().bytes_sent - sent < 200
    assert "another fleet" in sdk("join", url, *home_of(mover), expect=1).stderr
    assert new_site.counts() == RESIDENTS


@pytest.mark.parametrize("remedy", ["sync", "leave"])
def test_a_home_that_has_yet_to_reach_its_fleet_does_not_guess_at_a_reused_name(
    fleets, site, open_device, tmp_path, remedy
):
    packer, courier, url = fleets[0], open_device("courier"), site.enroll("courier")
    teach(packer, "rose", 5, range(2))
    packer.pack(pack := tmp_path / "unsent.pack")
    site.kill_server()
    courier.join(url)
    with pytest.raises(InputError, match="'rose' took its name after a rename"):
        courier.unpack(pack)
    assert counts(courier) == {}
    site.start_server()
    getattr(courier, remedy)()
    courier.unpack(pack)
    courier.join(url)
    courier.sync()
    assert counts(courier) == site.counts() == {"rose": 2, "tulip": 3}


@pytest.mark.parametrize("receiver", ["device", "server"])
def test_another_fleets_pack_gives_its_classes_and_none_of_its_edits(
    fleets, new_site, tmp_path, receiver
):
    mover, resident = fleets
    mover.pack(tmp_path / "other.pack")
    for _ in range(2):
        if receiver == "device":
            resident.unpack(tmp_path / "other.pack")
        else:
            new_site.run("unpack", tmp_path / "other.pack")
        resident.sync()
        assert counts(resident) == new_site.counts() == {**RESIDENTS, "tulip": 8}
    assert len(resident.examples("rose")) == 4


def test_a_lesson_that_returns_from_another_fleet_keeps_its_name(site, new_site, member, tmp_path):
    there, here, other = member(site, "a"), member(new_site, "b"), member(new_site, "c")
    for device in (there, here):
        teach(device, "rose", 0, range(3))
    settle(there, here)
    site.run("rename-class", "rose", "tulip", "--yes")
    there.sync()
    there.pack(tmp_path / "other.pack")
    other.unpack(tmp_path / "other.pack")
    settle(other, here)
    assert counts(here) == counts(other) == {"rose": 3}


def test_a_brought_lesson_that_is_taught_here_too_leaves_no_class_behind(fleets, new_site, member):
    mover, resident = fleets
    mover.join(new_site.enroll("mover"), bring_classes=True)
    settle(mover, resident)
    assert counts(resident)["tulip"] == 8
    teach(twin := member(new_site, "twin"), "rose", 0, range(3))
    settle(twin, mover, resident)
    for device in (twin, mover, resident):
        assert (counts(device), device.status().spares) == ({**RESIDENTS, "rose": 7}, ())
    assert {one.label for one in mover.examples()} == {"rose"}


def test_a_spare_gives_way_to_its_lesson_under_this_fleets_label(fleets, site, new_site, member):
    (onlooker := member(site, "onlooker")).sync()
    onlooker.join(new_site.enroll("onlooker"), bring_classes=True)
    onlooker.sync()
    assert counts(onlooker) == {**RESIDENTS, "tulip": 8}
    teach(twin := member(new_site, "twin"), "rose", 0, range(3))
    settle(twin, onlooker)
    assert (counts(onlooker), onlooker.status().spares) == ({**RESIDENTS, "rose": 7}, ())


def test_a_server_that_moved_and_lost_its_database_is_the_same_fleet(any_site, new_site, member):
    till = member(any_site, "till")
    teach(till, "rose", 0, range(3))
    till.sync()
    any_site.run("rename-class", "rose", "tulip", "--yes")
    till.sync()
    any_site.kill_server()
    any_site.lose_database()
    any_site.start_server()
    till.sync()
    assert any_site.counts() == {"tulip": 3}

    new_site.kill_server()
    shutil.rmtree(new_site.home)
    any_site.run("backup", "--output", new_site.home)
    new_site.lose_database()
    new_site.start_server()
    sdk("join", new_site.enroll("till"), *home_of(till))
    assert new_site.counts() == counts(till) == {"tulip": 3}


def test_a_server_that_lost_its_whole_home_gets_the_classes_under_their_names(site, open_device):
    devices = first, second = open_device("first"), open_device("second")
    for kind, device in enumerate(devices):
        device.join(site.server.url)
        teach(device, "rose", kind, range(3))
        teach(device, "weed", kind + 2, range(2))
    settle(*devices)
    site.run("rename-class", "rose", "tulip", "--yes")
    site.run("remove-class", "weed", "--yes")
    settle(*devices)
    site.kill_server()
    shutil.rmtree(site.home)
    site.start_server()
    settle(*devices)
    assert site.counts() == counts(first) == counts(second) == {"tulip": 6}
    assert (first.status().refused, first.status().spares) == (0, ())
    site.run("rename-class", "tulip", "bulb", "--yes")
    first.sync()
    assert counts(first) == {"bulb": 6}


@pytest.mark.parametrize("mistake", [{"password": "wrong"}, {"port": 0}], ids=["password", "port"])
def test_a_join_that_fails_keeps_the_working_secret(any_site, member, mistake):
    till = member(any_site, "till")
    other = FleetUrl.parse(any_site.enroll("other"))
    url = replace(other, **{name: value or free_port() for name, value in mistake.items()})
    failure = sdk("join", url.with_password(), *home_of(till), expect=1)
    assert "Joined" not in failure.output
    till.sync()
    assert till.status().name == "till"


def test_a_refused_first_join_stores_nothing_and_an_offline_one_is_kept(site, open_device):
    device, url = open_device("till"), FleetUrl.parse(site.enroll("till"))
    sdk("join", replace(url, password="wrong").with_password(), *home_of(device), expect=1)
    assert device.status().fleet is None
    site.kill_server()
    for _ in range(2):
        assert "not yet in step" in sdk("join", url.with_password(), *home_of(device)).stdout
    site.start_server()
    device.sync()
    site.run("revoke", "till", "--yes")
    device.join(url.with_password())  # As an app does at each start.
    assert "refused" in sdk("join", url.with_password(), *home_of(device), expect=1).stderr


def test_a_foreign_rename_that_an_earlier_release_unpacked_is_undone(site, member):
    till, other = member(site, "till"), member(site, "other")
    for kind, device in enumerate((till, other)):
        teach(device, "rose", kind, range(3))
        teach(device, "tulip", kind + 2, range(2))
    settle(till, other)
    till._ledger.add_edits([Rename(1, "rose", "tulip").encode()])
    assert counts(till) == {"rose": 3, "tulip": 7}
    settle(till, other)
    assert counts(till) == counts(other) == {"rose": 6, "tulip": 4}
    assert (len(till.examples("rose")), till.status().refused) == (3, 0)


def test_a_home_that_returns_files_its_examples_as_its_fleet_does(site, new_site, member):
    till = member(site, "till")
    teach(till, "x", 0, range(3))
    teach(till, "y", 1, range(2))
    till.sync()
    site.run("rename-class", "y", "z", "--yes")
    site.run("rename-class", "x", "y", "--yes")
    till.sync()
    for fleet in (new_site, site):
        till.join(fleet.enroll("till"), bring_classes=True)
        till.sync()
    assert [one.label for one in till.examples()] == [*"yyyzz"]
    till.forget_class("z")
    till.sync()
    assert site.counts() == counts(till) == {"y": 3}
