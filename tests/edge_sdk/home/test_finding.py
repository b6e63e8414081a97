"""Teaching frames to one device, finding with it, and taking them back."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from edge_sdk import ImageError, InputError
from tests.commands import counts
from tests.scenes import COLOURS, finds_exactly, names_in, teach_trays, tray, write_voc

PICTURE, BOXES = tray(50)


@pytest.fixture
def device(open_finder, tmp_path):
    teach_trays(device := open_finder(), tmp_path / "set", range(6))
    return device


def has_finder(device):
    try:
        return device.find(PICTURE) is not None
    except InputError as error:
        assert error.kind == "no-finder"
        return False


def test_objects_are_found_named_and_counted(device):
    found = device.find(PICTURE)
    assert finds_exactly(found, BOXES)
    assert found.counts == {"blue": 1, "green": 1, "red": 2}
    assert counts(device) == {"red": 12, "green": 6, "blue": 6}
    assert sorted(found.objects, key=lambda one: -one.confidence) == list(found.objects)
    assert device.find(tray(51, count=0)[0]).objects == ()


def test_frames_taught_one_by_one_add_up(open_finder):
    device = open_finder()
    for seed in range(6):
        device.learn_boxes(*tray(seed))
    assert finds_exactly(device.find(PICTURE), BOXES)


def test_an_untaught_object_has_no_label_until_a_plain_photo_names_it(open_finder, tmp_path):
    teach_trays(device := open_finder(), tmp_path / "set", range(6), labels=["red", "green"])
    found = device.find(PICTURE, threshold=0.95)
    assert (names_in(found, BOXES), found.counts) == (
        ["red", "green", None, "red"],
        {"green": 1, "red": 2},
    )
    photos = [tray(n, ["blue"], size=(48, 48), side=38, count=1)[0] for n in range(4)]
    device.learn("blue", photos)
    assert finds_exactly(device.find(PICTURE), BOXES)


def test_a_frame_without_boxes_teaches_background(open_finder, tmp_path):
    def with_a_bar(picture):
        ImageDraw.Draw(picture := picture.copy()).rectangle((60, 0, 140, 191), COLOURS["red"])
        return picture

    teach_trays(device := open_finder(), tmp_path / "set", range(6))
    empty = with_a_bar(tray(60, count=0)[0])
    assert device.find(empty).objects
    device.learn_boxes(with_a_bar(tray(62, count=0)[0]), [])
    learned = device.learn_boxes(with_a_bar(tray(61, count=0)[0]), [])
    assert (len(learned.frame_ids), learned.classes, device.find(empty).objects) == (1, (), ())


def test_teaching_a_frame_again_replaces_its_boxes(device):
    picture, boxes = tray(0)
    before = counts(device)
    again = device.learn_boxes(picture, boxes[::-1])
    assert (again.frame_ids, again.skipped[0].duplicate, counts(device)) == ((), True, before)

    device.learn_boxes(picture, [("pink", boxes[0][1]), *boxes[1:]])
    assert (counts(device), len(device.frames())) == ({**before, "red": 11, "pink": 1}, 6)

    device.learn_boxes(picture, boxes[1:3])
    assert counts(device) == {**before, "red": 10}
    assert [one.boxes for one in device.frames()] == [4] * 5 + [2]
    assert finds_exactly(device.find(PICTURE), BOXES)


def test_a_forgotten_frame_leaves_the_finder_and_its_classes(device, open_finder, tmp_path):
    picture, _ = tray(7)
    wrong = {"7": (picture, [("red", (0, 0, 190, 190))]), "8": tray(8)}
    bad, _ = device.learn_boxes(write_voc(tmp_path / "more", wrong)).frame_ids
    device.forget_frame(bad)
    teach_trays(other := open_finder("other"), tmp_path / "set", range(6))
    other.learn_boxes(*tray(8))
    ours, theirs = ([one.confidence for one in d.find(PICTURE).objects] for d in (device, other))
    assert (counts(device), ours) == (counts(other), pytest.approx(theirs, abs=0.02))
    with pytest.raises(InputError, match="has no frame"):
        device.forget_frame(bad)


def test_the_finder_stays_until_the_last_box_of_its_lesson_goes(device):
    device.forget_example(device.examples("red")[0].id)
    device.forget_class("blue")
    assert names_in(device.find(PICTURE, threshold=0.95), BOXES) == ["red", "green", None, "red"]
    device.forget_class("red")
    assert (has_finder(device), len(device.frames())) == (True, 6)
    device.forget_class("green")
    status = device.status()
    assert (has_finder(device), status.frames, status.picture_bytes) == (False, 0, 0)


def test_moving_every_box_to_another_class_keeps_the_frame(open_finder):
    picture, boxes = tray(0, ["red"])
    (device := open_finder()).learn_boxes(picture, boxes)
    device.learn_boxes(picture, [("pink", box) for _, box in boxes])
    assert (counts(device), len(device.frames()), has_finder(device)) == ({"pink": 4}, 1, True)


def test_frames_keep_within_the_cap_and_say_when_they_are_left_out(open_finder, tmp_path):
    (device := open_finder()).configure(picture_cap_mb=0)
    learned = teach_trays(device, tmp_path / "set", range(3))
    assert ([one.kind for one in learned.warnings], device.status().picture_bytes) == (
        ["picture-cap"],
        0,
    )
    assert teach_trays(device, tmp_path / "set", range(3)).frame_ids == ()
    device.forget_frame(learned.frame_ids[0])
    assert (has_finder(device), device.status().warning.kind) == (False, "left-behind")
    teach_trays(device, tmp_path / "set", range(3))
    assert (has_finder(device), device.status().warning) == (True, None)


def test_switching_pictures_off_deletes_the_frames_too(device, tmp_path):
    device.configure(keep_pictures=False)
    assert (device.status().picture_bytes, has_finder(device)) == (0, True)
    assert b"JFIF" not in b"".join(
        file.read_bytes() for file in (tmp_path / "home").glob("device.db*")
    )


@pytest.mark.parametrize("orientation", [1, 6])
def test_boxes_are_in_upright_full_size_pixels_though_a_jpeg_is_decoded_smaller(
    device, orientation
):
    large = PICTURE.resize((2688, 2304))
    (exif := Image.Exif())[274] = orientation
    stored = large.transpose(Image.Transpose.ROTATE_90) if orientation == 6 else large
    stored.save(jpeg := io.BytesIO(), "JPEG", exif=exif)
    boxes = [(label, np.multiply(box, (14, 12, 14, 12))) for label, box in BOXES]
    assert finds_exactly(device.find(jpeg.getvalue()), boxes)
    device.learn_boxes(jpeg.getvalue(), boxes)
    assert finds_exactly(device.find(PICTURE), BOXES)


def test_a_region_gives_boxes_in_the_whole_picture(device):
    (whole := Image.new("RGB", (400, 300), "white")).paste(PICTURE, (100, 50))
    moved = [(label, np.add(box, (100, 50, 0, 0))) for label, box in BOXES]
    assert finds_exactly(device.find(whole, region=(100, 50, 192, 192)), moved)


@pytest.mark.parametrize("size", [(1200, 160), (160, 1200)])
def test_a_long_frame_is_taught_and_searched_whole(open_finder, tmp_path, size):
    teach_trays(device := open_finder(), tmp_path / "set", range(3), size=size, count=12)
    picture, boxes = tray(50, size=size, count=12)
    assert finds_exactly(device.find(picture), boxes)


def test_small_objects_get_tiles_in_teaching_and_then_in_finding(open_finder, tmp_path):
    small = {"size": (640, 640), "count": 12}
    teach_trays(device := open_finder(), tmp_path / "set", range(4), **small)
    picture, boxes = tray(50, **small)
    assert finds_exactly(device.find(picture), boxes)
    assert "missed" in names_in(device.find(picture, tiles=1), boxes)


def test_boxes_that_overhang_are_cut_and_those_without_area_are_skipped(open_finder):
    boxes = [("red", (-10, -10, 40, 40)), ("red", (50, 50, 0, 9)), ("red", (300, 0, 9, 9))]
    learned = (device := open_finder()).learn_boxes(PICTURE, boxes)
    assert (counts(device), len(learned.skipped)) == ({"red": 1}, 2)
    with pytest.raises(ImageError, match="none of its boxes"):
        device.learn_boxes(tray(1)[0], boxes[1:])


@pytest.mark.parametrize(
    "boxes",
    [
        None,
        "red",
        [("red", (1, 2, 3))],
        [((1, 2, 3, 4), "red")],
        [("red", (0, 0, np.nan, 1))],
        [("", (0, 0, 9, 9))],
        [("red", "1234")],
        5,
    ],
)
def test_wrong_boxes_are_refused_and_nothing_is_learned(open_finder, boxes):
    with pytest.raises(InputError):
        (device := open_finder()).learn_boxes(PICTURE, boxes)
    assert (device.frames(), device.classes()) == ([], [])


@pytest.mark.parametrize(
    "option",
    [{"tiles": 0}, {"tiles": 1.5}, {"min_confidence": 0}, {"labels": ["cat"]}, {"threshold": 2}],
)
def test_wrong_options_are_refused_even_if_nothing_is_there(device, option):
    with pytest.raises(InputError):
        device.find(tray(51, count=0)[0], **option)


def test_another_process_finds_with_what_this_one_teaches(open_finder, open_device, tmp_path):
    teacher, other = open_finder(), open_device()
    assert not has_finder(other)
    teach_trays(teacher, tmp_path / "set", range(6))
    assert other.find(PICTURE) == teacher.find(PICTURE)


def test_results_become_arrays(device):
    found = device.find(PICTURE)
    arrays = found.arrays()
    x, y, width, height = found.objects[0].box
    assert arrays["xyxy"][0].tolist() == [x, y, x + width, y + height]
    assert [[*found.counts][n] for n in arrays["class_id"]] == arrays["data"]["class_name"].tolist()
    assert device.find(tray(51, count=0)[0]).arrays()["xyxy"].shape == (0, 4)


def test_each_zone_gets_the_answer_of_its_region(device):
    zones = {f"slot {number}": box for number, (_, box) in enumerate(BOXES)}
    answers = device.predict_zones(PICTURE, zones)
    assert answers == {name: device.predict(PICTURE, region=box) for name, box in zones.items()}
    assert [one.label for one in answers.values()] == [label for label, _ in BOXES]
    for wrong in ({}, [BOXES[0][1]], {"": (0, 0, 9, 9)}, {"a": None}, {"a": (900, 0, 9, 9)}):
        with pytest.raises(InputError):
            device.predict_zones(PICTURE, wrong)
