"""A lesson that lies far from its class."""

import re

import pytest

from tests.commands import counts, records, teach
from tests.encoders import picture


def labels(device, *kinds):
    return [device.predict(picture(kind, 99)).label for kind in kinds]


@pytest.fixture
def fleet(any_site, member):
    devices = [member(any_site, name) for name in ("good", "careless", "onlooker")]
    teach(devices[0], "cat", 0, range(5))
    teach(devices[0], "dog", 1, range(5))
    devices[0].sync()
    return devices


def test_wrong_pictures_stand_apart_and_the_named_command_withdraws_them(any_site, fleet):
    good, careless, onlooker = fleet
    teach(careless, "cat", 2, range(50))
    careless.sync()
    teach(careless, "cat", 0, [7, 8])
    for device in (careless, good, onlooker):
        device.sync()
        assert labels(device, 0, 1, 2) == ["cat", "dog", "cat"]
    assert counts(onlooker) == any_site.counts() == {"cat": 57, "dog": 5}

    cat, dog = records(any_site.run("classes", "--json"))
    (stray,) = cat["apart"]
    assert (stray["device"], stray["count"], cat["variants"], dog["apart"]) == (
        "careless",
        50,
        {},
        [],
    )
    listing = any_site.run("classes").stdout
    assert "'cat': 50 examples from careless" in listing
    words = re.search("broker-server (withdraw .*)", listing)[1].split()
    assert "50 examples of cat" in any_site.run(*words, expect=1).stderr
    assert "Withdrew 50 examples" in any_site.run(*words, "--yes").stdout
    for device in (careless, onlooker):
        device.sync()
        assert counts(device) == {"cat": 7, "dog": 5}
        assert labels(device, 0, 2) == ["cat", None]
    assert len(careless.examples()) == 2
    assert "Apart" not in any_site.run("classes").stdout


def test_pictures_of_another_class_take_nothing_from_either(fleet):
    _, careless, onlooker = fleet
    for shot in range(10, 40):
        teach(careless, "cat", 1, [shot])
        careless.sync()
    onlooker.sync()
    answers = {
        (k, onlooker.predict(picture(k, shot)).label) for k in (0, 1) for shot in range(50, 70)
    }
    assert answers == {(0, "cat"), (1, "dog")}


def test_looks_keep_their_order_through_forgetting_renaming_and_packs(
    site, member, open_device, tmp_path
):
    good, careless = member(site, "good"), member(site, "careless")
    taught = teach(good, "cat", 0, range(5))
    good.sync()
    teach(careless, "cat", 2, range(20))
    careless.sync()
    good.forget_example(taught.example_ids[0])
    good.sync()
    site.run("rename-class", "cat", "kitten", "--yes")
    (listed,) = records(site.run("classes", "--json"))
    assert [(one["device"], one["count"]) for one in listed["apart"]] == [("careless", 20)]
    good.sync()
    good.pack(tmp_path / "fleet.pack")
    remote = open_device("remote")
    remote.unpack(tmp_path / "fleet.pack")
    assert (counts(remote), labels(remote, 0, 2)) == ({"kitten": 24}, ["kitten", "kitten"])


@pytest.mark.parametrize("packs_first", [True, False], ids=["packed before", "packed after"])
def test_wrong_pictures_stay_the_later_look_through_a_move(
    site, new_site, member, open_device, tmp_path, packs_first
):
    good, careless = member(site, "good"), member(site, "careless")
    teach(good, "cat", 0, range(5))
    teach(good, "dog", 1, range(5))
    good.sync()
    teach(careless, "cat", 1, range(10, 60))
    careless.sync()
    file = tmp_path / "fleet.pack"
    if packs_first:
        careless.pack(file)
    careless.join(new_site.enroll("careless"), bring_classes=True)
    careless.sync()
    if not packs_first:
        careless.pack(file)
    new_site.run("unpack", file)
    late, remote = member(new_site, "late"), open_device("remote")
    late.sync()
    remote.unpack(file)
    for device in (late, remote):
        assert {device.predict(picture(1, shot)).label for shot in range(70, 90)} == {"dog"}
    good.join(new_site.enroll("good"), bring_classes=True)
    good.sync()
    cat, _ = records(new_site.run("classes", "--json"))
    assert [(one["device"], one["count"]) for one in cat["apart"]] == [("careless", 50)]


def test_what_is_withdrawn_from_a_spare_stays_away_when_its_teacher_returns(
    site, new_site, member, tmp_path
):
    good, careless = member(site, "good"), member(site, "careless")
    teach(good, "cat", 0, range(5))
    good.sync()
    teach(careless, "cat", 2, range(9))
    teach(careless, "owl", 3, range(4))
    careless.sync()
    good.sync()
    good.pack(tmp_path / "fleet.pack")
    new_site.run("unpack", tmp_path / "fleet.pack")
    listing = new_site.run("classes").stdout
    assert "'cat': 9 examples from a pack" in listing
    words = re.search("broker-server (withdraw .*)", listing)[1].split()
    assert "Withdrew 9 examples" in new_site.run(*words, "--yes").stdout
    assert "4 examples withdrawn" in new_site.run("remove-class", "owl", "--yes").stdout
    for device in (careless, good):
        device.join(new_site.enroll(device.status().name))
        device.sync()
        assert counts(device) == new_site.counts() == {"cat": 5}
    assert careless.examples() == []


def test_a_device_on_its_own_keeps_them_apart_too(open_device):
    device = open_device()
    device.configure(classifier="euclidean")  # So that its own examples are no help.
    teach(device, "cat", 0, range(5))
    teach(device, "cat", 2, range(50))
    assert labels(device, 0, 2) == ["cat", "cat"]


@pytest.mark.parametrize(("lesson", "message"), [("cat", "not a lesson"), ("ab" * 8, "no lesson")])
def test_withdraw_wants_a_lesson_that_exists(site, lesson, message):
    assert message in site.run("withdraw", lesson, "--yes", expect=1).stderr
