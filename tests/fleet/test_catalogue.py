"""Details, retired classes and cuts: set by the operator, and kept through every upheaval."""

import shutil

import pytest

from edge_sdk import InputError
from tests.commands import counts, eventually, operator, records, sdk, teach
from tests.encoders import picture
from tests.fleets import settle

CAT = {"article": "0042", "price": "1.95"}


def catalogue(device):
    return {one.label: (one.details, one.retired) for one in device.classes()}


def servers(site):
    listed = records(site.run("classes", "--json"))
    return {row["label"]: (row["details"], row["retired"]) for row in listed}


def described(site, member):
    one, two = member(site, "one"), member(site, "two")
    teach(one, "cat", 0, range(3))
    teach(one, "dog", 1, range(3))
    one.sync()
    site.run("describe", "cat", "article=0042", "price=1.95")
    site.run("retire", "dog")
    site.run("configure", "--min-probability", "0.8")
    settle(one, two)
    return one, two


@pytest.fixture
def pair(site, member):
    return described(site, member)


def test_answers_carry_details_and_say_what_is_retired_as_soon_as_it_changes(site, pair):
    _, two = pair
    cat, dog = (two.predict(picture(kind, 9)) for kind in (0, 1))
    assert (cat.label, cat.details, cat.retired) == ("cat", CAT, False)
    assert (dog.label, dog.retired, dog.candidates[1].details) == ("dog", True, CAT)
    two.start_sync()
    site.run("retire", "dog", "--undo")
    site.run("describe", "cat", "price=")
    eventually(lambda: two.predict(picture(0, 9)).details == {"article": "0042"})
    assert not two.predict(picture(1, 9)).retired


def test_all_survives_a_rename_and_a_rebuilt_database(any_site, member):
    one, two = described(any_site, member)
    any_site.run("rename-class", "cat", "kitten", "--yes")
    two.sync()
    any_site.kill_server()
    any_site.lose_database()
    any_site.start_server()
    settle(two, one, three := member(any_site, "three"))
    expected = {"kitten": (CAT, False), "dog": ({}, True)}
    assert servers(any_site) == catalogue(one) == catalogue(three) == expected
    assert three.status().min_probability == 0.8
    any_site.run("describe", "kitten", "price=2")
    three.sync()
    assert catalogue(three)["kitten"][0]["price"] == "2"


def test_what_is_set_after_a_restore_stays_when_a_lost_rename_and_older_details_return(
    site, pair, tmp_path
):
    site.run("backup", "--output", tmp_path / "backup")
    site.run("rename-class", "cat", "kitten", "--yes")
    site.run("describe", "kitten", "price=2", "shelf=7")
    site.run("retire", "dog", "--undo")
    settle(*pair)
    site.kill_server()
    site.lose_database()
    shutil.copy(tmp_path / "backup" / "merge.db", site.home)
    site.run("describe", "cat", "price=3")
    site.run("retire", "dog")
    site.start_server()
    settle(*pair)
    expected = {"kitten": ({**CAT, "price": "3", "shelf": "7"}, False), "dog": ({}, True)}
    assert servers(site) == catalogue(pair[0]) == catalogue(pair[1]) == expected
    site.run("describe", "kitten", "price=4")
    assert servers(site)["kitten"][0]["price"] == "4"


def test_a_merge_retires_nothing_and_a_removal_leaves_nothing(site, pair):
    one, _ = pair
    site.run("describe", "dog", "price=9", "origin=here")
    site.run("rename-class", "dog", "cat", "--yes")
    assert servers(site) == {"cat": (CAT | {"origin": "here"}, False)}
    site.run("remove-class", "cat", "--yes")
    one.sync()
    teach(one, "cat", 2, range(3))
    assert catalogue(one) == {"cat": ({}, False)}


def test_a_call_goes_before_the_home_and_the_home_before_the_fleet(site, pair):
    one, two = pair
    site.run("configure", "--threshold", "1")
    one.configure(threshold=0.2)
    settle(one, two)
    assert [device.predict(picture(0, 9)).reason for device in pair] == [None, "unknown"]
    assert two.predict(picture(0, 9), threshold=0.2).label == "cat"
    assert one.configure(threshold="auto").threshold == "auto"
    assert (one.status().threshold, one.status().min_probability) == (1, 0.8)
    shown = records(site.run("configure", "--threshold", "auto", "--json"))
    assert shown == [{"threshold": "auto", "min_probability": 0.8, "approve": "none"}]


def test_a_sheet_goes_out_and_comes_back(site, pair, tmp_path):
    teach(pair[0], "=cmd|x", 2, range(2))
    pair[0].sync()
    sheet = site.run("classes", "--csv").stdout_bytes
    assert sheet.decode("utf-8-sig").splitlines() == [
        "class,examples,retired,article,price",
        "'=cmd|x,2,,,",
        "cat,3,,0042,1.95",
        "dog,3,yes,,",
    ]
    (file := tmp_path / "classes.csv").write_bytes(sheet)
    assert site.run("import-details", file).stdout == "Nothing had to change.\n"
    file.write_bytes(sheet.replace(b"2,,,", b"2,,007,").replace(b"yes", b"") + b"fox,1,,1,1")
    said = site.run("import-details", file)
    assert (said.stdout, "'fox'" in said.stderr) == ("Set 1 detail, brought back 1 class.\n", True)
    assert servers(site)["=cmd|x"] == ({"article": "007"}, False)


def test_a_new_site_starts_from_the_servers_pack_and_takes_later_ones(
    site, pair, new_site, member, open_device, tmp_path
):
    pack, expected = tmp_path / "fleet.pack", catalogue(pair[0])
    site.kill_server()
    assert "2 classes" in site.run("pack", "--output", pack).stdout
    new_site.run("unpack", pack)
    (alone := open_device("alone")).unpack(pack)
    (joined := member(new_site, "joined")).sync()
    assert catalogue(alone) == catalogue(joined) == expected
    for device in (alone, joined):
        ours, theirs = (one.predict(picture(0, 9)) for one in (device, pair[1]))
        assert (ours.score, device.status().min_probability) == (pytest.approx(theirs.score), 0.8)
    site.run("describe", "cat", "price=3")
    site.run("pack", "--output", pack)
    new_site.run("unpack", pack)
    alone.unpack(pack)
    assert servers(new_site)["cat"][0]["price"] == catalogue(alone)["cat"][0]["price"] == "3"
    assert new_site.counts() == counts(alone) == {"cat": 3, "dog": 3}


def test_an_empty_server_has_nothing_to_pack(tmp_path):
    said = operator("pack", "--output", tmp_path / "a.pack", "--home", tmp_path, expect=1)
    assert "knows nothing yet" in said.stderr


@pytest.mark.parametrize(
    "words",
    [
        ("describe", "cat", "a=b"),
        ("retire", "cat"),
        ("rename-class", "cat", "x"),
        ("remove-class", "cat"),
    ],
    ids=lambda words: words[0],
)
def test_in_a_fleet_a_device_leaves_the_catalogue_to_the_operator(site, member, tmp_path, words):
    teach(device := member(site, "one"), "cat", 0, range(2))
    assert f"`broker-server {words[0]}`" in sdk(*words, "--home", tmp_path / "one", expect=1).stderr
    assert catalogue(device) == {"cat": ({}, False)}


def test_what_a_device_decided_alone_stays_when_it_joins_but_the_fleet_goes_first(
    site, pair, open_device, tmp_path
):
    teach(late := open_device("late"), "cta", 0, range(3, 5))
    teach(late, "fox", 2, range(3))
    late.describe("cta", {"price": "5", "shelf": "A"})
    late.describe("fox", {"article": "7"})
    late.rename_class("cta", "cat")
    late.join(site.enroll("late"))
    settle(late, *pair)
    assert site.counts() == counts(late) == {"cat": 5, "dog": 3, "fox": 3}
    assert (late.status().queued, late.status().refused) == (0, 0)
    assert catalogue(late)["cat"] == (CAT | {"shelf": "A"}, False)
    assert (catalogue(late)["fox"][0], servers(site)["fox"][0]) == ({"article": "7"}, {})
    late.pack(tmp_path / "late.pack")
    site.run("unpack", tmp_path / "late.pack")
    assert servers(site) == catalogue(late)


def test_a_device_that_left_and_returns_goes_by_the_fleet_again(site, pair, tmp_path):
    one, two = pair
    two.leave()
    two.rename_class("cat", "mine")
    two.describe("mine", {"price": "0"})
    assert two.remove_class("dog") == 3
    assert catalogue(two) == {"mine": (CAT | {"price": "0"}, False)}
    two.pack(tmp_path / "two.pack")
    one.unpack(tmp_path / "two.pack")
    site.run("unpack", tmp_path / "two.pack")
    two.join(site.enroll("two"))
    settle(one, two)
    assert site.counts() == counts(one) == counts(two) == {"cat": 3, "dog": 3}
    assert catalogue(one) == catalogue(two) == servers(site)


def test_details_come_along_to_another_fleet(pair, new_site):
    one, _ = pair
    before = catalogue(one)
    one.join(new_site.enroll("one"), bring_classes=True)
    one.sync()
    assert (catalogue(one), one.status().min_probability) == (before, 0.5)
    with pytest.raises(InputError, match="only its operator"):
        one.describe("cat", retired=True)


def test_a_moved_example_reaches_the_fleet(site, pair):
    one, two = pair
    one.move_example(one.examples("cat")[0].id, "dog")
    settle(one, two)
    assert site.counts() == counts(two) == {"cat": 2, "dog": 4}


def test_a_renamed_class_takes_nothing_from_its_names_last_owner(site, pair):
    one, two = pair
    one.forget_class("dog")
    one.sync()
    site.run("rename-class", "cat", "dog", "--yes")
    settle(one, two)
    assert servers(site) == catalogue(two) == {"dog": (CAT, False)}


def test_the_operator_can_undo_what_a_device_brought_along(site, open_device, tmp_path):
    teach(device := open_device(), "cat", 0, range(3))
    device.describe("cat", CAT)
    sdk("retire", "cat", "--home", tmp_path / "home")
    device.join(site.enroll("late"))
    device.sync()
    site.run("retire", "cat", "--undo")
    site.run("describe", "cat", "price=")
    device.sync()
    assert catalogue(device) == {"cat": ({"article": "0042"}, False)}


def test_a_class_that_a_site_has_renamed_gets_the_fleets_later_prices(
    site, pair, open_device, tmp_path
):
    site.run("pack", "--output", first := tmp_path / "first.pack")
    (device := open_device("site")).unpack(first)
    device.rename_class("cat", "kitten")
    site.run("rename-class", "dog", "hound", "--yes")
    site.run("describe", "cat", "price=8")
    site.run("pack", "--output", later := tmp_path / "later.pack")
    device.unpack(later)
    assert catalogue(device) == {"kitten": (CAT | {"price": "8"}, False), "hound": ({}, True)}
