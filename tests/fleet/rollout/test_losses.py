"""No change of encoder loses teaching unasked: the server refuses, and a device holds back."""

import sqlite3
from contextlib import closing, suppress
from dataclasses import replace

import pytest

from edge_sdk import EncoderError, SyncError
from edge_sdk.encoder.metadata import read_info
from edge_sdk.protocol.items.contribution import Contribution
from edge_sdk.protocol.pack import read_pack
from tests.commands import counts, records, sdk, teach
from tests.encoders import picture, write_tiny_encoder
from tests.fleets import sync


def status(site):
    return records(site.run("rollout", "status", "--json"))[0]


def refusal(site, step):
    """Its lines by whom they name, once it is sure that nothing has changed."""
    before = (site.home / "plan.msgpack").read_bytes()
    lines = site.run("rollout", step, expect=1).stderr.splitlines()
    assert (site.home / "plan.msgpack").read_bytes() == before
    named = {}
    for name, _, problem in (line.partition(": ") for line in lines if line.startswith("  ")):
        named[name.strip()] = named.get(name.strip(), "") + problem
    return named


def space(device):
    return device.status().space


@pytest.fixture
def packs(open_device, other_encoder, tmp_path):
    """Of a teacher that is in no fleet: the same foxes in the old space, and in the new."""
    teacher = open_device("teacher")
    teach(teacher, "fox", 5, range(4))
    teacher.pack(tmp_path / "old.pack")
    teacher.switch_encoder(other_encoder)
    teacher.pack(tmp_path / "new.pack")
    return tmp_path / "old.pack", tmp_path / "new.pack"


@pytest.fixture
def spares(packs, tmp_path):
    """The old foxes, as a device that has only heard of them would pack them."""
    pack = read_pack(packs[0])
    heard = pack.spares_of([Contribution.decode(body) for body in pack.contributions])
    (tmp_path / "spares.pack").write_bytes(replace(pack, items={}, spares=heard).encode())
    return tmp_path / "spares.pack"


def test_activating_waits_for_every_example_and_variant(site, member, other_encoder):
    quick, away, night = (member(site, name) for name in ("quick", "away", "night"))
    teach(quick, "cat", 0, range(1))
    teach(away, "cat", 0, range(1, 6))
    teach(night, "cat", 1, range(2), variant="dark")
    sync(quick, away, night)
    site.run("rollout", "stage", other_encoder)
    quick.sync()
    assert refusal(site, "activate") == {
        "away": "Not ready: 5 examples of cat.",
        "night": "Not ready: 2 examples of cat (dark).",
    }
    assert "away: Not ready" in site.run("rollout", "status").stdout
    away.sync()
    site.run("revoke", "night", "--yes")
    assert "revoked" in refusal(site, "activate")["night"]
    site.run("revoke", "night", "--withdraw", "--yes")
    assert status(site)["obstacles"] == []
    site.run("rollout", "activate")
    assert site.counts() == {"cat": 6}


def test_other_examples_do_not_make_up_for_missing_ones(
    site, member, open_device, other_encoder, tmp_path
):
    away, stranger = member(site, "away"), open_device("stranger", other_encoder)
    teach(away, "cat", 0, range(2))
    away.sync()
    teach(stranger, "cat", 0, range(10, 15))
    stranger.pack(tmp_path / "cats.pack")
    site.run("rollout", "stage", other_encoder)
    site.run("unpack", tmp_path / "cats.pack")
    assert refusal(site, "activate") == {"away": "Not ready: 2 examples of cat."}


@pytest.mark.parametrize("holder", ["a pack", "till"])
def test_a_class_that_came_by_pack_needs_a_new_pack(site, member, packs, other_encoder, holder):
    till = member(site, "till")
    teach(till, "fox", 5, [9])
    till.sync()
    if holder == "till":
        till.unpack(packs[0])
    else:
        site.run("unpack", packs[0])
    site.run("rollout", "stage", other_encoder)
    till.sync()
    assert list(named := refusal(site, "activate")) == [holder]
    assert "4 examples of fox" in named[holder]
    assert "pack" in f"{holder} {named[holder]}"
    site.run("unpack", packs[1])
    site.run("rollout", "activate")
    till.sync()
    assert (space(till), counts(till)) == (read_info(other_encoder).space, {"fox": 5})


@pytest.mark.parametrize("holder", ["a pack", "till"])
def test_spares_need_a_new_pack(site, member, spares, packs, other_encoder, holder):
    till = member(site, "till")
    teach(till, "fox", 5, [9])
    till.sync()
    if holder == "till":
        till.unpack(spares)
    else:
        site.run("unpack", spares)
    till.sync()
    site.run("rollout", "stage", other_encoder)
    for _ in ("before it has heard of the staged encoder", "and after"):
        assert "4 examples of fox" in refusal(site, "activate")[holder]
        till.sync()
    site.run("unpack", packs[1])
    site.run("rollout", "activate")
    till.sync()
    assert (space(till), counts(till)) == (read_info(other_encoder).space, {"fox": 5})
    assert till.status().warning is None


def test_a_device_without_pictures_must_be_in_touch(site, member, other_encoder):
    private, away = member(site, "private"), member(site, "away")
    private.configure(keep_pictures=False)
    sync(private, away)
    teach(private, "cat", 0, range(3))
    site.run("rollout", "stage", other_encoder)
    assert list(named := refusal(site, "activate")) == ["private"]
    assert "lessons queued" in named["private"]

    private.sync()
    assert refusal(site, "activate") == {"private": "Not ready: 3 examples of cat."}
    assert "would lose 3 examples of cat" in status(site)["troubles"]["private"]
    assert "would lose 3 examples of cat" in private.status().warning

    private.forget_class("cat")
    private.sync()
    assert status(site)["obstacles"] == []
    with closing(sqlite3.connect(site.home / "merge.db")) as database, database:
        database.execute("UPDATE devices SET last_seen = last_seen - 3600")
    assert list(refusal(site, "activate")) == ["private"]
    private.sync()
    site.run("rollout", "activate")


@pytest.fixture
def overtaken(site, member, other_encoder):
    """A device that learned a class without pictures, just before the fleet moved on."""
    till, private = member(site, "till"), member(site, "private")
    teach(till, "dog", 1, range(2))
    sync(till, private)
    site.run("rollout", "stage", other_encoder)
    sync(till, private)
    private.configure(keep_pictures=False)
    teach(private, "cat", 0, range(3))
    site.run("rollout", "activate")
    sync(till, private)
    return till, private


def test_a_device_that_would_lose_a_class_stays_and_says_so(site, overtaken, tiny_encoder):
    till, private = overtaken
    assert (space(private), counts(private)) == (status(site)["previous"], {"cat": 3, "dog": 2})
    assert private.predict(picture(0, 9)).label == "cat"
    assert "stays with its encoder" in private.status().warning
    assert "would lose 3 examples of cat" in status(site)["troubles"]["private"]
    assert status(site)["devices_ready"] == 1

    site.run("rename-class", "dog", "hound", "--yes")
    private.sync()
    assert counts(private) == {"cat": 3, "hound": 2}
    assert "server lacks" not in private.status().warning

    site.run("rollout", "rollback")
    for device in (private, till):
        device.sync()
        assert space(device) == read_info(tiny_encoder).space
        assert (counts(device), device.status().warning) == ({"cat": 3, "hound": 2}, None)
    assert status(site)["troubles"] == {}


def test_it_follows_once_it_is_taught_again(site, overtaken):
    till, private = overtaken
    private.configure(keep_pictures=True)
    teach(private, "cat", 0, range(3))
    sync(private, till)
    assert space(private) == space(till)
    assert counts(private) == counts(till) == {"cat": 3, "dog": 2}
    assert status(site)["troubles"] == {}


def test_force_moves_it_and_a_rollback_brings_its_class_back(site, overtaken):
    till, private = overtaken
    site.run("rollout", "activate", "--force")
    private.sync()
    assert (space(private), counts(private)) == (space(till), {"dog": 2})
    assert "left behind 3 examples of cat" in status(site)["troubles"]["private"]
    site.run("rollout", "rollback")
    private.sync()
    assert counts(private) == {"cat": 3, "dog": 2}


def test_a_rollback_refuses_to_strand_or_to_lose(
    site, member, tiny_encoder, other_encoder, monkeypatch
):
    till = member(site, "till")
    teach(till, "cat", 0, range(3))
    till.sync()
    site.run("rollout", "stage", other_encoder)
    till.sync()
    site.run("rollout", "activate")
    late = member(site, "late", encoder=None)
    sync(till, late)
    assert list(named := refusal(site, "rollback")) == ["late"]
    assert "could not follow" in named["late"]
    teach(till, "cat", 0, range(3, 5))
    till.sync()
    assert list(refusal(site, "rollback")) == ["late"]
    with monkeypatch.context() as later:
        later.setattr("broker_server.admin.obstacles._IN_TOUCH_S", 0)
        assert refusal(site, "rollback")["till"] == "Not ready: 2 examples of cat."

    site.run("rollout", "stage", tiny_encoder)
    sync(till, late)
    site.run("rollout", "rollback")  # Calling that off keeps the way back, and its file.
    site.run("rollout", "rollback")
    sync(till, late)
    assert (space(late), counts(late)) == (read_info(tiny_encoder).space, {"cat": 5})


def test_a_rollback_refuses_for_a_teacher_that_was_wiped(site, member, open_device, other_encoder):
    (till := member(site, "till")).sync()
    site.run("rollout", "stage", other_encoder)
    till.sync()
    site.run("rollout", "activate")
    till.sync()
    teach(till, "fox", 0, range(5))
    till.sync()
    (wiped := open_device("wiped")).join(site.enroll("till"))
    sync(wiped)
    assert refusal(site, "rollback")["till"] == "Not ready: 5 examples of fox."


def test_force_does_not_outlast_the_next_move(site, member, open_device, other_encoder, tmp_path):
    (till := member(site, "till")).sync()
    third = write_tiny_encoder(tmp_path / "third.onnx", seed=7)
    for encoder, force in ((other_encoder, ["--force"]), (third, [])):
        site.run("rollout", "stage", encoder)
        till.sync()
        site.run("rollout", "activate", *force)
        till.sync()
    (late := open_device("late")).configure(keep_pictures=False)
    teach(late, "fox", 0, range(5))
    late.join(site.enroll("late"))
    with suppress(SyncError):
        late.sync()
    assert counts(late) == {"fox": 5}


def test_a_rollback_refuses_for_a_lesson_without_pictures(site, member, other_encoder):
    till = member(site, "till")
    teach(till, "cat", 0, range(3))
    till.sync()
    site.run("rollout", "stage", other_encoder)
    till.sync()
    site.run("rollout", "activate")
    till.sync()
    till.configure(picture_cap_mb=0)
    teach(till, "owl", 2, range(2))
    till.sync()
    assert refusal(site, "rollback") == {"till": "Not ready: 2 examples of owl."}


def test_a_device_stays_through_a_rollback_that_drops_its_space(site, overtaken):
    till, _ = overtaken
    till.configure(keep_pictures=False)
    teach(till, "owl", 2, range(2))
    site.run("rollout", "rollback")
    till.sync()
    assert till.predict(picture(2, 9)).label == "owl"
    assert "2 examples of owl" in status(site)["troubles"]["till"]
    site.run("rollout", "rollback", "--force", expect=1)
    site.run("rollout", "activate", "--force")
    till.sync()
    assert (space(till), counts(till)) == (status(site)["active"], {"cat": 3, "dog": 2})


@pytest.mark.parametrize("way_on", ["a new pack", "force"])
def test_a_device_that_joins_with_another_encoder_keeps_its_classes(
    site, open_device, packs, other_encoder, way_on
):
    site.run("rollout", "stage", other_encoder)
    device = open_device("joiner")
    teach(device, "cat", 0, range(3))
    device.unpack(packs[0])
    device.join(site.enroll("joiner"))
    device.sync()
    assert (counts(device), site.counts()) == ({"cat": 3, "fox": 4}, {"cat": 3})
    assert "4 examples of fox" in status(site)["troubles"]["joiner"]
    if way_on == "force":
        home = "--home", device.status().home
        sdk(*sdk("status", *home).stdout.split("`")[-2].split()[1:], *home)
    else:
        device.unpack(packs[1])
    device.sync()
    assert space(device) == read_info(other_encoder).space
    assert counts(device) == site.counts() == {"cat": 3} | ({} if way_on == "force" else {"fox": 4})


@pytest.mark.parametrize("lacking", ["examples", "a variant", "a pack", "a damaged picture"])
def test_switching_refuses_to_lose_part_of_a_class(
    device, packs, tiny_encoder, other_encoder, tmp_path, lacking
):
    teach(device, "fox", 5, [9])
    if lacking == "a pack":
        device.unpack(packs[0])
    elif lacking == "a damaged picture":
        teach(device, "fox", 5, range(4))
        with closing(sqlite3.connect(tmp_path / "home" / "device.db")) as database, database:
            database.execute("UPDATE pictures SET content = x'00' WHERE rowid > 4")
    else:
        device.configure(picture_cap_mb=0)
        teach(device, "fox", 5, range(4), variant="red" if lacking == "a variant" else None)
    with pytest.raises(EncoderError, match=r"no pictures of fox.* 4 examples"):
        device.switch_encoder(other_encoder)
    assert counts(device) == {"cat": 3, "fox": 5}
    device.switch_encoder(other_encoder, force=True)
    assert counts(device) == {"cat": 3, "fox": 1}
    device.switch_encoder(tiny_encoder)
    assert counts(device) == {"cat": 3, "fox": 5}


def test_switching_refuses_to_lose_what_a_fleet_taught(site, member, other_encoder):
    teacher, leaver = member(site, "teacher"), member(site, "leaver")
    teach(teacher, "cat", 0, range(4))
    teach(leaver, "cat", 0, [9])
    sync(teacher, leaver)
    leaver.leave()
    with pytest.raises(EncoderError, match=r"no pictures of cat.* 4 examples"):
        leaver.switch_encoder(other_encoder)
