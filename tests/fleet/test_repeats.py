"""A picture has one name on a device, and what is repeated counts once in a fleet."""

import shutil

import numpy as np
import pytest

from edge_sdk.home import batching, teaching
from tests.commands import counts, records, save_pictures, sdk, teach
from tests.encoders import picture


@pytest.mark.parametrize("others", [0, 70], ids=["alone", "in a large lesson"])
def test_teaching_a_picture_under_another_label_moves_it(site, member, others):
    till, other = member(site, "till"), member(site, "other")
    teach(till, "iris", 0, range(4))
    teach(till, "iris", 1, range(3))
    till.sync()
    learned = teach(till, "waterlily", 1, [*range(10, 10 + others), *range(3)])
    assert (
        learned.warnings[0]
        == "3 of these images had been taught as 'iris', and moved to 'waterlily'."
    )
    assert counts(till) == {"iris": 4, "waterlily": 3 + others}
    till.sync()
    other.sync()
    assert counts(other) == counts(till)
    assert other.predict(picture(1, 1)).label == "waterlily"


def test_a_named_variant_moves_a_picture_and_no_variant_leaves_it(open_device):
    device = open_device("till")
    teach(device, "apple", 0, range(3), variant="loose")
    assert teach(device, "apple", 0, range(3)).example_ids == ()
    device.configure(picture_cap_mb=0)
    pictures = device.status().picture_bytes
    teach(device, "apple", 0, range(2), variant="bagged")
    assert sorted(one.variant for one in device.examples()) == ["bagged", "bagged", "loose"]
    assert device.status().picture_bytes == pictures


def test_one_picture_under_two_labels_in_one_lesson_gets_a_message(open_device, tmp_path):
    device = open_device("till")
    save_pictures(tmp_path / "lesson" / "iris", 0, range(2))
    lilies = save_pictures(tmp_path / "lesson" / "lily", 1, range(3))
    device.learn("lily", lilies)
    shutil.copy(lilies / "2.png", tmp_path / "lesson" / "iris" / "copy.png")
    result = sdk("learn", tmp_path / "lesson", "--home", device.status().home)
    assert "one picture cannot be 'iris' and 'lily'" in result.stderr
    assert "copy.png" in result.stderr
    assert counts(device) == {"iris": 2, "lily": 3}


@pytest.mark.parametrize("size", [1, 5, 11])
def test_the_same_lesson_counts_once_and_stays_while_any_teacher_has_it(
    site, member, open_device, monkeypatch, size
):
    monkeypatch.setattr(batching, "BATCH_EXAMPLES", 5)
    monkeypatch.setattr(teaching, "GROUP", 10)
    first, second, wiped = member(site, "first"), member(site, "second"), open_device("wiped")
    teach(first, "cat", 1, range(20, 22))
    for device in (first, second, wiped):
        teach(device, "cat", 0, range(size))
    first.sync()
    second.sync()
    wiped.join(site.enroll("first"))
    wiped.sync()
    assert site.counts() == counts(second) == counts(wiped) == {"cat": size + 2}
    taught = records(site.run("devices", "--taught", "--json"))
    assert {row["name"]: row["count"] for row in taught} == {"first": size + 2, "second": size}
    second.forget_class("cat")
    second.sync()
    assert site.counts() == counts(second) == {"cat": size + 2}
    assert "second" not in site.run("devices", "--taught").stdout
    teach(second, "cat", 0, range(size))
    assert counts(second) == {"cat": size + 2}
    second.sync()
    site.run("revoke", "first", "--withdraw", "--yes")
    second.sync()
    assert site.counts() == counts(second) == {"cat": size}


def test_the_same_lesson_counts_once_through_a_pack_and_in_any_order(open_device, tmp_path):
    first, second = open_device("first"), open_device("second")
    teach(first, "cat", 0, range(5))
    teach(second, "cat", 0, reversed(range(5)))
    first.pack(tmp_path / "cats.pack")
    second.unpack(tmp_path / "cats.pack")
    assert counts(second) == {"cat": 5}


def test_a_lesson_counts_again_after_its_class_was_renamed_or_removed(site, member):
    first, second = member(site, "first"), member(site, "second")
    teach(first, "cat", 0, range(3))
    first.sync()
    site.run("rename-class", "cat", "lynx", "--yes")
    second.sync()
    for _ in range(2):
        teach(second, "cat", 0, range(3))
        second.sync()
        assert site.counts() == {"cat": 3, "lynx": 3}
        site.run("remove-class", "cat", "--yes")
        second.sync()


@pytest.mark.parametrize(("share_spread", "batches"), [(True, 9), (False, 1)])
def test_many_small_lessons_that_wait_are_pooled(open_device, share_spread, batches):
    device = open_device("till")
    device.configure(share_spread=share_spread)
    for shot in range(40):
        teach(device, "cat", 0, [shot])
    assert (counts(device), device.status().queued) == ({"cat": 40}, batches)


@pytest.mark.parametrize("views", [1, 2])
def test_still_frames_do_not_pass_for_evidence_that_nothing_varies(site, member, views):
    def disturbed(pixels, level, seed):
        tiles = np.random.default_rng(seed).normal(0, level, (8, 8, 3)).repeat(8, 0).repeat(8, 1)
        return (pixels + tiles).clip(0, 255).astype(np.uint8)

    cats = [disturbed(picture(0, 0), 35, seed) for seed in range(22)]
    till, other = member(site, "till"), member(site, "other")
    till.learn("empty", [disturbed(picture(1, 0), 1, seed) for seed in range(20)])
    till.learn("cat", [disturbed(cat, 1, seed) for cat in cats[:views] for seed in range(5)])
    till.sync()
    other.sync()
    for device in (till, other):
        assert [device.predict(cat).label for cat in cats[2:]] == ["cat"] * 20


def test_a_lesson_of_several_batches_counts_once_in_any_order(site, member):
    for name, shots in (("first", range(70)), ("second", reversed(range(70)))):
        teach(device := member(site, name), "cat", 0, shots)
        device.sync()
    assert site.counts() == {"cat": 70}


def test_the_operator_is_told_the_true_loss_when_a_lesson_has_two_teachers(site, member):
    for name in ("first", "second"):
        teach(device := member(site, name), "cat", 0, range(5))
        teach(device, "dog", 1, range(3))
        device.sync()
    assert "3 examples withdrawn" in site.run("remove-class", "dog", "--yes").stdout
    revoked = site.run("revoke", "second", "--withdraw", "--yes")
    assert "withdrew 0 examples" in revoked.stdout
    site.run("withdraw", revoked.stderr.split()[-1], "--yes")
    assert site.counts() == {}
