"""One line teaches a product, and another inspects it."""

import pytest
from PIL import ImageFilter

from edge_sdk import InputError, SyncError
from edge_sdk.protocol.items.reference import REFERENCES
from edge_sdk.protocol.pack import read_pack
from tests.commands import eventually, records, sdk
from tests.fleets import settle, sync
from tests.items import item, items

DAMAGED = item(100, hole=True)


def held(device):
    return {one.label: one.pictures for one in device.references()}


def results_of(device):
    with device._store.reading():
        return device._store.results.all()


def test_a_device_fetches_only_what_it_inspects_and_a_withdrawn_one_leaves_no_trace(
    any_site, member_with_patches
):
    one, two, deaf, pupil = (
        member_with_patches(any_site, name) for name in ("one", "two", "deaf", "pupil")
    )
    one.learn("red", items(range(10)), good=True)
    one.learn("green", items(range(5), "green"), good=True)
    sync(one, pupil, deaf)
    assert (pupil.inspect(DAMAGED).verdict, held(pupil)) == ("fail", {"red": 10})
    before = results_of(pupil)
    two.learn("red", items(range(10, 20)), good=True)
    sync(two, pupil, deaf)
    assert (held(pupil), pupil.inspect(DAMAGED).warning, results_of(deaf)) == (
        {"red": 20},
        None,
        {},
    )
    assert sum(pupil.inspect(good).verdict == "pass" for good in items(range(200, 220))) >= 17

    pupil.start_sync()
    any_site.run("revoke", "two", "--withdraw", "--yes")
    eventually(lambda: results_of(pupil) == before)
    one.forget_example(one.examples("red")[0].id)
    one.sync()
    eventually(lambda: held(pupil) == {"red": 9})


def test_references_are_fetched_ahead_of_going_offline(site, member_with_patches, tmp_path):
    teacher, some, every = (
        member_with_patches(site, name) for name in ("teacher", "some", "every")
    )
    for colour in ("red", "green"):
        teacher.learn(colour, items(range(5), colour), good=True)
    teacher.learn("blue", items(range(5), "blue"))
    teacher.sync()
    listed = records(sdk("references", "--fetch", "red", "--json", "--home", tmp_path / "some"))
    assert [(one["label"], one["local_pictures"]) for one in listed] == [("red", 0)]
    every.fetch_references()
    with pytest.raises(InputError, match="'blue' has no reference"):
        every.fetch_references(["blue"])
    site.kill_server()
    assert (some.inspect(DAMAGED).verdict, held(every)) == ("fail", {"green": 5, "red": 5})
    assert some.inspect(item(9, "green")).reason == "no-reference"


def test_a_reference_and_its_threshold_follow_a_rename_and_go_with_the_class(
    site, member_with_patches
):
    teacher, pupil = member_with_patches(site, "teacher"), member_with_patches(site, "pupil")
    teacher.learn("red", items(range(5)), good=True)
    teacher.learn("pink/2", items(range(5, 11)), good=True)
    teacher.sync()
    pupil.calibrate("red", threshold=0.123)
    site.run("rename-class", "red", "pink/2", "--yes")
    sync(teacher, pupil)
    assert held(pupil) == held(teacher) == {"pink/2": 11}
    assert pupil.inspect(DAMAGED).threshold == 0.123
    site.run("remove-class", "pink/2", "--yes")
    sync(teacher, pupil)
    assert (held(pupil), held(teacher), list(results_of(pupil))) == ({}, {}, [REFERENCES.name])


def test_a_lesson_counts_once_and_a_rebuilt_database_gets_it_again(site, member_with_patches):
    one, two, pupil = (member_with_patches(site, name) for name in ("one", "two", "pupil"))
    for device in (one, two):
        device.learn("red", items(range(6)), good=True)
    sync(one, two, one)
    pupil.fetch_references()
    assert held(one) == held(pupil) == {"red": 6}
    site.kill_server()
    site.lose_database()
    site.start_server()
    one.learn("red", item(9), good=True)
    sync(one, pupil)
    assert held(pupil) == {"red": 7}


def test_a_withdrawn_reference_is_erased_though_a_rebuilt_database_never_replaces_it(
    site, member_with_patches
):
    teacher, pupil = (member_with_patches(site, name) for name in ("teacher", "pupil"))
    teacher.learn("red", items(range(5)), good=True)
    sync(teacher, pupil)
    pupil.fetch_references()
    assert "references/red" in results_of(pupil)
    teacher.forget_class("red")
    site.kill_server()
    site.lose_database()
    site.start_server()
    settle(teacher, pupil)
    assert "references/red" not in results_of(pupil)


def test_a_device_with_its_own_pictures_goes_by_its_own_scores(site, member_with_patches):
    rough, own, pupil = (member_with_patches(site, name) for name in ("rough", "own", "pupil"))
    rough.learn("red", [item(0), item(1, hole=True)], good=True)
    own.learn("red", items(range(2, 22)), good=True)
    sync(rough, own)
    pupil.fetch_references()
    (mine,), (pooled,) = own.references(), pupil.references()
    assert (mine.pictures, mine.local_pictures, mine.threshold < pooled.threshold) == (22, 20, True)


def test_a_correction_holds_at_once_here_and_after_a_sync_everywhere(site, member_with_patches):
    teacher, line = member_with_patches(site, "teacher"), member_with_patches(site, "line")
    teacher.learn("red", items(range(20)), good=True)
    teacher.sync()
    assert line.inspect(DAMAGED, "red").verdict == "fail"
    line.learn("red", DAMAGED, good=True)
    assert line.inspect(DAMAGED).verdict == "pass"
    sync(line, teacher)
    assert [one.inspect(DAMAGED).verdict for one in (line, teacher)] == ["pass", "pass"]


def test_a_forgotten_picture_stops_counting_before_the_next_sync(site, member_with_patches):
    one, two, line = (member_with_patches(site, name) for name in ("one", "two", "line"))
    one.learn("red", items(range(10)), good=True)
    two.learn("red", items(range(10, 20)), good=True)
    strays = [
        (device, *device.learn("red", item(seed, hole=True), good=True).example_ids)
        for device, seed in ((one, 100), (line, 101))
    ]
    sync(two, line, one, line)
    site.kill_server()
    for device, example in strays:
        device.forget_example(example)
    assert (one.inspect(DAMAGED).verdict, held(one)) == ("fail", {"red": 10})
    assert line.inspect(DAMAGED, "red").warning.kind == "stale-reference"
    site.start_server()
    sync(one, line, one)
    assert held(one) == held(line) == {"red": 20}


def test_one_teachers_blurred_pictures_do_not_let_blur_pass_elsewhere(site, member_with_patches):
    sharp, soft, pupil = (member_with_patches(site, name) for name in ("sharp", "soft", "pupil"))
    *blurred, asked = (one.filter(ImageFilter.GaussianBlur(3)) for one in items(range(20, 27)))
    sharp.learn("red", items(range(8)), good=True)
    soft.learn("red", blurred, good=True)
    sync(soft, sharp)
    assert [one.inspect(asked, "red").reason for one in (sharp, pupil)] == ["blurred"] * 2


def test_a_pack_carries_sketches_and_the_fleets_reference(
    site, new_site, member_with_patches, open_finder, tmp_path
):
    teacher, pupil = member_with_patches(site, "teacher"), member_with_patches(site, "pupil")
    teacher.learn("red", items(range(6)), good=True)
    teacher.sync()
    pupil.fetch_references()
    for name, device in ("own", teacher), ("merged", pupil):
        device.pack(pack := tmp_path / f"{name}.pack")
        (carrier := open_finder(name)).unpack(pack)
        assert (carrier.inspect(DAMAGED).verdict, carrier.references()[0].local_pictures) == (
            "fail",
            0,
        )
    new_site.run("unpack", tmp_path / "own.pack")
    assert member_with_patches(new_site, "far").inspect(DAMAGED, "red").verdict == "fail"


def test_sketches_can_be_kept_home(site, member_with_patches, tmp_path):
    teacher, pupil = member_with_patches(site, "teacher"), member_with_patches(site, "pupil")
    teacher.configure(share_sketches=False)
    teacher.learn("red", items(range(6)), good=True)
    sync(teacher, pupil)
    teacher.pack(tmp_path / "a.pack")
    assert REFERENCES.name not in read_pack(tmp_path / "a.pack").items
    assert [one.inspect(DAMAGED).verdict for one in (teacher, pupil)] == ["fail", "unknown"]


def test_fetching_without_a_fleet_is_an_error(open_finder):
    with pytest.raises((SyncError, InputError), match="fleet"):
        open_finder().fetch_references()
