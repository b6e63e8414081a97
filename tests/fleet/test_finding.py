"""A fleet merges what its devices' frames teach."""

from dataclasses import replace

import msgpack
import numpy as np
import pytest

from edge_sdk import InputError, SyncError
from edge_sdk.protocol.items.finder import FINDERS, read_result
from edge_sdk.protocol.pack import read_pack
from tests.commands import eventually, operator, records
from tests.fleets import settle, sync
from tests.scenes import finds_exactly, teach_trays, tray, write_tiny_patch_encoder

PICTURE, BOXES = tray(50)


def result_of(device):
    with device._store.reading():
        return device._store.results.get(FINDERS.name)


def frames_in(device):
    result = result_of(device)
    return sum(one.finder.frames for one in read_result(result)) if result else 0


def test_a_device_that_taught_nothing_finds_and_a_withdrawn_one_leaves_no_trace(
    any_site, member_with_patches, tmp_path
):
    one, two, deaf, pupil = (
        member_with_patches(any_site, name) for name in ("one", "two", "deaf", "pupil")
    )
    teach_trays(one, tmp_path / "a", range(3))
    sync(one, pupil)
    assert result_of(pupil) is None
    pupil.find(PICTURE)
    before = result_of(pupil)
    teach_trays(two, tmp_path / "b", range(3, 7))
    sync(two, one, pupil, deaf)
    found = pupil.find(PICTURE)
    assert finds_exactly(found, BOXES)
    # A teacher's probabilities differ in their last digits.
    teachers, pupils = (
        [replace(each, candidates=()) for each in said.objects]
        for said in (one.find(PICTURE), found)
    )
    assert (teachers, frames_in(pupil), result_of(deaf)) == (pupils, 7, None)
    listed = records(operator("devices", "--json", "--home", any_site.home))
    assert {row["name"]: row["frames"] for row in listed if row["frames"]} == {"one": 3, "two": 4}

    pupil.start_sync()
    assert "16 examples and 4 frames" in any_site.run("revoke", "two", "--withdraw", "--yes").stdout
    eventually(lambda: result_of(pupil) == before)
    one.forget_frame(one.frames()[0].id)
    one.sync()
    eventually(lambda: frames_in(pupil) == 2)


def test_a_removed_class_leaves_the_finder_until_no_box_of_a_lesson_is_left(
    site, member_with_patches, tmp_path
):
    teacher, pupil = member_with_patches(site, "teacher"), member_with_patches(site, "pupil")
    teach_trays(teacher, tmp_path / "a", range(4), labels=["red", "green"])
    teacher.sync()
    site.run("rename-class", "red", "ruby", "--yes")
    site.run("remove-class", "green", "--yes")
    sync(teacher, pupil)
    found = pupil.find(PICTURE, threshold=0.95)
    assert (len(found.objects), found.counts) == (4, {"ruby": 2})
    site.run("remove-class", "ruby", "--yes")
    sync(teacher, pupil)
    assert (teacher.frames(), frames_in(pupil)) == ([], 0)


def test_a_lesson_counts_once_and_a_rebuilt_database_gets_it_again(
    site, member_with_patches, tmp_path
):
    one, two = member_with_patches(site, "one"), member_with_patches(site, "two")
    for device in (one, two):
        teach_trays(device, tmp_path / "a", range(4))
        device.find(PICTURE)
    sync(one, two, one)
    assert frames_in(one) == 4
    site.kill_server()
    site.lose_database()
    site.start_server()
    one.learn_boxes(*tray(9))
    one.sync()
    assert frames_in(one) == 5


def test_a_withdrawn_finder_is_erased_though_a_rebuilt_database_never_replaces_it(
    site, member_with_patches
):
    teacher, pupil = (member_with_patches(site, name) for name in ("teacher", "pupil"))
    teacher.learn_boxes(PICTURE, BOXES)
    sync(teacher, pupil)
    pupil.find(PICTURE)
    assert frames_in(pupil) == 1
    teacher.forget_frame(teacher.frames()[0].id)
    site.kill_server()
    site.lose_database()
    site.start_server()
    settle(teacher, pupil)
    assert result_of(pupil) is None


def test_what_is_taught_offline_adds_to_the_fleets_finder_at_once(
    site, member_with_patches, tmp_path
):
    teacher, other = member_with_patches(site, "teacher"), member_with_patches(site, "other")
    teach_trays(teacher, tmp_path / "a", range(3))
    teacher.sync()
    before = other.find(PICTURE)
    teach_trays(other, tmp_path / "b", range(3, 6))
    offline = other.find(PICTURE)
    other.sync()
    confidences = [
        [one.confidence for one in found.objects] for found in (offline, other.find(PICTURE))
    ]
    assert (offline != before, confidences[0]) == (True, pytest.approx(confidences[1], abs=0.02))


def test_a_pack_carries_sketches_and_the_fleets_finder(
    site, new_site, member_with_patches, open_finder, tmp_path
):
    teacher, pupil = member_with_patches(site, "teacher"), member_with_patches(site, "pupil")
    teach_trays(teacher, tmp_path / "a", range(6))
    teacher.sync()
    pupil.find(PICTURE)
    for name, device in ("own", teacher), ("merged", pupil):
        device.pack(pack := tmp_path / f"{name}.pack")
        (carrier := open_finder(name)).unpack(pack)
        assert finds_exactly(carrier.find(PICTURE), BOXES)
    new_site.run("unpack", tmp_path / "own.pack")
    assert finds_exactly(member_with_patches(new_site, "far").find(PICTURE), BOXES)


def test_what_a_device_only_handed_on_outlives_its_revocation(site, member_with_patches, tmp_path):
    teacher, carrier = member_with_patches(site, "teacher"), member_with_patches(site, "carrier")
    sync(teacher, carrier)
    teach_trays(teacher, tmp_path / "a", range(3))
    teacher.pack(tmp_path / "a.pack")
    carrier.unpack(tmp_path / "a.pack")
    carrier.sync()
    site.run("revoke", "carrier", "--withdraw", "--yes")
    assert member_with_patches(site, "pupil").find(PICTURE).objects


def test_sketches_can_be_kept_home(site, member_with_patches, tmp_path):
    teacher, pupil = member_with_patches(site, "teacher"), member_with_patches(site, "pupil")
    teacher.configure(share_sketches=False)
    teach_trays(teacher, tmp_path / "a", range(6))
    teacher.sync()
    teacher.pack(tmp_path / "a.pack")
    assert (teacher.status().queued, FINDERS.name in read_pack(tmp_path / "a.pack").items) == (
        0,
        False,
    )
    assert finds_exactly(teacher.find(PICTURE), BOXES)
    with pytest.raises(InputError, match="no finder"):
        pupil.find(PICTURE)
    teacher.configure(share_sketches=True)
    sync(teacher, pupil)
    assert finds_exactly(pupil.find(PICTURE), BOXES)


def test_a_finder_for_another_patch_encoder_is_named(site, member_with_patches, tmp_path):
    teacher, pupil = member_with_patches(site, "teacher"), member_with_patches(site, "pupil")
    teacher.learn_boxes(*tray(0))
    teacher.sync()
    pupil.switch_patch_encoder(write_tiny_patch_encoder(tmp_path / "other.onnx", seed=3))
    with pytest.raises(InputError, match="is for patch encoder"):
        pupil.find(PICTURE)


def test_a_server_refuses_a_harmful_sketch_and_one_beyond_the_quota(
    make_site, member_with_patches, tmp_path
):
    site = make_site("embedded", running=["--quota-mb", "0.008"]).start()
    (device := member_with_patches(site, "till")).learn_boxes(*tray(0))
    with device._store.writing():
        first = next((sketches := device._store.sketches(FINDERS)).counting())
        (fields := msgpack.unpackb(first))["boxes"]["weights"] = np.full(
            97 * 4, np.nan, "<f2"
        ).tobytes()
        sketches.add(msgpack.packb(fields), FINDERS.decode(first).basis)
    with pytest.raises(SyncError, match=r"refused 1 .* NaN"):
        device.sync()
    device.learn_boxes(tray(1)[0], [])
    with pytest.raises(SyncError):
        device.sync()
    assert device.status().refused > 1


def test_a_backup_holds_the_finder(site, member_with_patches, tmp_path):
    teach_trays(teacher := member_with_patches(site, "teacher"), tmp_path / "a", range(3))
    teacher.sync()
    site.run("backup", "-o", tmp_path / "backup")
    assert records(operator("devices", "--json", "--home", tmp_path / "backup"))[0]["frames"] == 3
