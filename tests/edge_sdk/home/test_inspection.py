"""One device learns good items, and inspects."""

import io

import numpy as np
import pytest
from PIL import Image, ImageFilter

from edge_sdk import ImageError, InputError
from edge_sdk.home.inspection.sketching import GoodSketching
from tests.items import item, items, save_items, shows_the_hole
from tests.scenes import write_tiny_patch_encoder

DAMAGED = item(100, hole=True)


@pytest.fixture
def device(open_finder):
    (device := open_finder()).learn("red", items(range(20)), good=True)
    return device


def kinds(learned):
    return [one.kind for one in learned.warnings]


def frames_of(picture, count):
    """As a camera gives them: with noise, flicker and a little shaking."""
    random = np.random.default_rng(count)
    for _ in range(count):
        shaken = np.roll(picture, random.integers(0, 2, 2), (0, 1)) * random.uniform(0.97, 1.03)
        yield (shaken + random.normal(0, 2, shaken.shape)).clip(0, 255).astype(np.uint8)


def test_a_damaged_item_fails_where_it_is_damaged_and_most_good_ones_pass(device):
    said = device.inspect(DAMAGED)
    assert (said.label, said.verdict, said.false_rejects, said.warning) == (
        "red",
        "fail",
        0.05,
        None,
    )
    assert (said.score > said.threshold, said.heat.shape) == (True, (16, 16))
    assert shows_the_hole(said.regions[0].box)
    good = [device.inspect(one) for one in items(range(200, 240))]
    assert sum(one.verdict == "pass" and not one.regions for one in good) >= 34


def test_regions_are_in_full_size_pixels(device):
    sheet = Image.new("RGB", (500, 400))
    sheet.paste(DAMAGED, (300, 100))
    said = device.inspect(sheet, "red", region=(300, 100, 192, 192))
    assert shows_the_hole(said.regions[0].box, (300, 100))
    DAMAGED.resize((2304, 2304)).save(large := io.BytesIO(), "JPEG")
    assert shows_the_hole(np.divide(device.inspect(large.getvalue(), "red").regions[0].box, 12))


def test_what_cannot_be_judged_is_unknown_and_says_why(device):
    device.learn("green", items(range(5), "green"))
    noise = np.random.default_rng(0).integers(0, 6, (192, 192, 3), np.uint8)
    blurred = item(200).filter(ImageFilter.GaussianBlur(2))
    said = [
        device.inspect(Image.linear_gradient("L")),
        device.inspect(item(9, "green")),
        device.inspect(noise, "red", threshold=2),
        device.inspect(Image.new("RGB", (9, 9), "white"), "red", threshold=2),
        device.inspect(blurred, "red", threshold=2),
    ]
    assert [one.reason for one in said] == [
        "unrecognised",
        "no-reference",
        "blank",
        "blank",
        "blurred",
    ]
    assert {one.verdict for one in said} == {"unknown"}
    with pytest.raises(InputError, match="no class 'rde'"):
        device.inspect(DAMAGED, "rde")
    with pytest.raises(ImageError, match="black or blank"):
        device.learn("red", noise, good=True)


def test_few_pictures_say_what_they_support_and_how_many_more_it_takes(open_finder):
    device = open_finder()
    (warning,) = device.learn("red", items(range(4)), good=True).warnings
    assert "20% false rejects, not 5%. Teach 15 more" in warning
    said = device.inspect(DAMAGED)
    assert (said.false_rejects, said.warning) == (0.2, warning)
    assert device.inspect(DAMAGED, false_rejects=0.25).warning is None
    assert "few-pictures" in kinds(device.learn("red", items(range(4, 18)), good=True))
    assert "few-pictures" not in kinds(device.learn("red", item(18), good=True))


@pytest.mark.parametrize(("lessons", "keep"), [(1, True), (24, True), (24, False)])
def test_frames_of_one_video_count_once(open_finder, lessons, keep):
    device, frames = open_finder(), [*frames_of(item(0), 12), *frames_of(item(1), 12)]
    device.configure(keep_pictures=keep)
    for some in np.array_split(np.array(frames), lessons):
        device.learn("red", list(some), good=True)
    (info,) = device.references()
    assert (info.pictures, info.false_rejects >= 1 / 3) == (24, True)
    assert "without near-identical" in info.warning
    assert device.inspect(DAMAGED, "red").threshold == info.threshold > 0.01


def test_a_double_keeps_a_threshold_when_its_original_is_forgotten(open_finder):
    device = open_finder()
    first, _ = (device.learn("red", one, good=True) for one in frames_of(item(0), 2))
    (before,) = device.references()
    device.forget_example(*first.example_ids)
    assert device.references()[0].threshold == before.threshold


def test_a_blurred_picture_that_is_taught_does_not_let_blur_pass(device):
    blurred = item(50).filter(ImageFilter.GaussianBlur(3))
    assert "odd-good" in kinds(device.learn("red", blurred, good=True))
    assert device.inspect(blurred, "red").verdict != "pass"


def test_a_damaged_one_among_the_first_few_is_named_once_there_are_more(device, open_finder):
    other = open_finder("other")
    *_, stray = other.learn("red", [item(0), item(1), DAMAGED], good=True).example_ids
    later = other.learn("red", items(range(2, 20)), good=True).warnings
    assert stray in [one.facts["example"] for one in later if one.kind == "odd-good"]
    assert other.references()[0].threshold < 1.5 * device.references()[0].threshold


def test_the_first_pictures_of_many_small_lessons_do_not_set_the_threshold(open_finder):
    device = open_finder()
    for one in items(range(20)):
        device.learn("red", one, good=True)
    worst = max(device.inspect(one, "red").score for one in items(range(200, 212)))
    assert device.references()[0].threshold < 1.5 * worst


def test_a_damaged_one_in_a_later_lesson_is_no_correction(device):
    assert "odd-good" in kinds(device.learn("red", [*items(range(20, 30)), DAMAGED], good=True))
    assert device.inspect(item(101, hole=True)).verdict == "fail"


def test_a_class_that_is_taught_anew_has_lost_its_stored_threshold(device):
    device.calibrate("red", threshold=1.5)
    device.forget_class("red")
    device.learn("red", items(range(20)), good=True)
    assert device.inspect(DAMAGED).verdict == "fail"


def test_one_picture_gives_a_verdict_too(open_finder):
    (device := open_finder()).learn("red", item(0), good=True)
    (striped := np.array(item(0)))[80:120, 80:120][np.arange(40) % 18 < 9] = 0
    said = [device.inspect(one, "red") for one in (item(1), striped)]
    assert [(one.verdict, one.false_rejects) for one in said] == [("pass", 0.5), ("fail", 0.5)]


def test_a_rejected_item_passes_once_it_is_taught_and_barely_moves_the_threshold(device):
    before = device.inspect(DAMAGED)
    (id_,) = device.learn("red", DAMAGED, good=True).example_ids
    device.learn("red", items(range(20, 30)), good=True)
    after = device.inspect(DAMAGED)
    assert (after.verdict, after.threshold < before.score) == ("pass", True)
    device.forget_example(id_)
    assert device.inspect(DAMAGED).verdict == "fail"


def test_a_taught_picture_that_still_fails_passes_when_it_is_taught_again(open_finder):
    (device := open_finder()).learn("red", pictures := items(range(30)), good=True)
    device.calibrate("red", false_rejects=0.5)
    worst = max(pictures, key=lambda one: device.inspect(one).score)
    assert device.inspect(worst).verdict == "fail"
    assert len(device.learn("red", worst, good=True).example_ids) == 1
    assert (device.inspect(worst).verdict, device.references()[0].pictures) == ("pass", 30)


def test_a_damaged_one_among_the_good_is_named_and_forgetting_it_undoes_it(
    device, open_finder, tmp_path
):
    DAMAGED.save(stray := save_items(tmp_path / "good", range(20)) / "stray.png")
    learned = (other := open_finder("other")).learn("red", tmp_path / "good", good=True)
    (warning,) = (one for one in learned.warnings if one.kind == "odd-good")
    assert str(stray) in warning
    other.forget_example(warning.facts["example"])
    said, clean = other.inspect(DAMAGED), device.inspect(DAMAGED)
    assert (said.verdict, other.references()[0].pictures) == ("fail", 20)
    assert said.score == pytest.approx(clean.score, rel=0.2)


def test_examples_become_good_once_and_leave_when_they_move(open_finder):
    (device := open_finder()).learn("red", pictures := items(range(6)))
    assert device.references() == []
    learned = device.learn("red", pictures, good=True)
    assert (len(learned.example_ids), learned.skipped) == (6, ())
    again = device.learn("red", pictures, good=True)
    assert (again.example_ids, [one.duplicate for one in again.skipped]) == ((), [True] * 6)
    device.learn("other", pictures[0])
    assert [(one.label, one.pictures) for one in device.references()] == [("red", 5)]
    assert [one.good for one in device.examples()] == [False] + [True] * 5
    device.forget_class("red")
    assert device.references() == []


def test_a_stored_threshold_holds_until_the_patch_encoder_changes(device, open_device, tmp_path):
    usual = device.inspect(DAMAGED).threshold
    assert device.calibrate("red", false_rejects=0.3).threshold < usual
    device.calibrate("red", threshold=np.float32(1.5))
    said = open_device().inspect(DAMAGED)
    assert (said.verdict, said.threshold, said.false_rejects) == ("pass", 1.5, None)
    assert device.inspect(DAMAGED, false_rejects=0.05).threshold == usual
    device.switch_patch_encoder(write_tiny_patch_encoder(tmp_path / "other.onnx", seed=3))
    assert (device.inspect(DAMAGED).verdict, device.references()[0].pictures) == ("fail", 20)


def test_a_lesson_that_a_power_cut_ends_is_finished_at_the_next_inspection(
    open_finder, open_device, monkeypatch
):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(GoodSketching, "_keep", lambda *_: 1 / 0)
        open_finder().learn("red", items(range(6)), good=True)
    assert open_device().inspect(DAMAGED).verdict == "fail"


def test_without_kept_pictures_forgetting_one_loses_its_lesson_and_says_so(device):
    device.configure(keep_pictures=False)
    with device._store.reading():
        assert not device._store.goods.thumbnails("red", device.status().patch_encoder[-16:], 9)
    device.forget_example(device.examples()[0].id)
    assert device.inspect(DAMAGED).reason == "no-reference"
    assert "have left their references: 19" in device.status().warning
    device.learn("red", items(range(1, 20)), good=True)
    assert (device.inspect(DAMAGED).verdict, device.status().warning) == ("fail", None)


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0},
        {"threshold": "1"},
        {"false_rejects": 5},
        {"false_rejects": float("nan")},
        {"threshold": 1, "false_rejects": 0.1},
        {"label": ""},
    ],
)
def test_bad_arguments_are_named(open_finder, options):
    with pytest.raises(InputError, match=next(iter(options))):
        open_finder().inspect(DAMAGED, **options)
