"""Data sets with boxes, as labelling tools export them and people then treat them."""

import json

import pytest
from PIL import Image, ImageOps

from edge_sdk import InputError
from edge_sdk.images.boxes import tree
from edge_sdk.images.boxes.data_sets import read_data_set
from tests.scenes import coco, tray, voc, write_coco, write_voc, write_yolo

SIZE, BOX = (200, 100), (20, 10, 40, 20)
LINE = "0 0.2 0.2 0.2 0.2\n"
RED = [("red", BOX)]
XML = voc("a.jpg", SIZE, RED)


def make(folder, files):
    """A value of None is a picture."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("RGB", SIZE).save(path, "PNG" if "png" in name.lower() else "JPEG")
        else:
            text = content if isinstance(content, str | bytes) else json.dumps(content)
            path.write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


def boxes_in(path, purpose="teaching"):
    return {
        frame.image.name: [
            (label, tuple(round(number) for number in box)) for label, box in frame.boxes
        ]
        for frame in read_data_set(path, purpose).frames
    }


def one_coco(name="a.jpg", **changes):
    content = coco({name: (SIZE, RED)})
    content["annotations"][0].update(changes)
    return content


EXPORTS = {
    "Roboflow YOLO": {
        "data.yaml": "train: ../train/images\nval: ../valid/images\nnames: ['red']\n",
        "README.roboflow.txt": "Exported.",
        "train/images/a.jpg": None,
        "train/labels/a.txt": LINE,
        "valid/images/b.jpg": None,
        "valid/labels/b.txt": LINE,
    },
    "another machine's paths": {
        "data.yml": "path: D:\\s\ntrain: D:\\s\\images\\one\nval: /images/two\nnames: {0: red}",
        "images/one/a.jpg": None,
        "labels/one/a.txt": LINE,
        "images/two/b.jpg": None,
        "labels/two/b.txt": LINE,
    },
    "namesakes in each split": {
        "data.yaml": "train: images\nnames: [red]",
        "images/train/a.jpg": None,
        "labels/train/a.txt": LINE,
        "images/val/a.png": None,
        "labels/val/a.txt": "",
    },
    "lists of pictures": {
        "data.yaml": "train: first.txt\nval: second.txt\nnames: [red]",
        "first.txt": "./images/a.jpg\n",
        "second.txt": "./images/b.jpg\n",
        "images/a.jpg": None,
        "labels/a.txt": LINE,
        "images/b.jpg": None,
        "labels/b.txt": LINE,
    },
    "CVAT YOLO": {
        "obj.names": "red\n",
        "obj.data": "classes = 1\n",
        "train.txt": "data/obj_train_data/a.jpg\n",
        "obj_train_data/a.jpg": None,
        "obj_train_data/a.txt": LINE,
        "obj_Validation_data/b.jpg": None,
        "obj_Validation_data/b.txt": LINE,
    },
    "Label Studio YOLO": {
        "classes.txt": "red\n",
        "notes.json": {"categories": [{"id": 0, "name": "red"}]},
        "images/a.jpg": None,
        "labels/a.txt": LINE,
    },
    "labelImg YOLO": {"classes.txt": "red\n\n", "a.jpg": None, "A.TXT": LINE},
    "labelImg VOC": {"a.jpg": None, "a.XML": XML.replace("a.jpg", "C:\\old\\name.jpg")},
    "a renamed XML file": {"a.jpg": None, "other.xml": XML},
    "Pascal VOC": {
        "ImageSets/Main/train.txt": "a\n",
        "ImageSets/Main/val.txt": "b\n",
        "ImageSets/Main/trainval.txt": "a\nb\n",
        "ImageSets/Main/red_train.txt": "b -1\n",
        "JPEGImages/a.jpg": None,
        "Annotations/a.xml": XML,
        "JPEGImages/b.jpg": None,
        "Annotations/b.xml": XML,
    },
    "CVAT VOC": {
        "labelmap.txt": "red:1,2,3::\n",
        "ImageSets/Main/default.txt": "a\n",
        "JPEGImages/a.jpg": None,
        "Annotations/a.xml": XML,
    },
    "COCO": {
        "annotations/instances_train2017.json": one_coco(),
        "annotations/person_keypoints_train2017.json": one_coco(),
        "annotations/captions_train2017.json": {"images": one_coco()["images"]},
        "annotations/instances_val2017.json": one_coco("b.jpg"),
        "train2017/a.jpg": None,
        "val2017/b.jpg": None,
    },
    "CVAT COCO": {"annotations/instances_default.json": one_coco(), "images/default/a.jpg": None},
    "Label Studio COCO": {"result.json": one_coco("images\\1/%61.JPG"), "images/a.jpg": None},
}


@pytest.mark.parametrize("files", EXPORTS.values(), ids=EXPORTS)
def test_each_tools_export_gives_its_training_split(tmp_path, files):
    data = read_data_set(make(tmp_path / "set", files), "teaching")
    assert (boxes_in(tmp_path / "set"), data.skipped, data.warnings) == ({"a.jpg": RED}, [], [])


@pytest.mark.parametrize(
    ("export", "part"),
    [
        ("Roboflow YOLO", "data.yaml"),
        ("Roboflow YOLO", "train"),
        ("COCO", "annotations/instances_train2017.json"),
    ],
)
def test_a_file_or_a_split_can_be_named(tmp_path, export, part):
    assert boxes_in(make(tmp_path / "set", EXPORTS[export]) / part) == {"a.jpg": RED}


@pytest.mark.parametrize("write", [write_yolo, write_voc, write_coco])
def test_every_format_gives_the_same_and_evaluating_takes_the_validation_split(tmp_path, write):
    frames = {"train/0": tray(0), "train/1": tray(1, count=0), "valid/2": tray(2)}
    folder = write(tmp_path, frames)
    assert boxes_in(folder) == {"0.png": frames["train/0"][1], "1.png": []}
    assert boxes_in(folder, "evaluating") == {"2.png": frames["valid/2"][1]}


@pytest.mark.parametrize(
    "line",
    [
        "0 0.1 0.1 0.3 0.1 0.3 0.3 0.1 0.3",
        "0.0\t0.2\t0.2  0.2 2e-1 0.97 # checked\r\n\r\n",
        "0,0.2,0.2,0.2,0.2",
        "0, 0.2, 0.2, 0.2, 0.2",
        "0 0,2 0,2 0,2 0,2",
        LINE.encode("utf-8-sig"),
        LINE.encode("utf-16"),
    ],
)
def test_a_line_as_it_may_be_written(tmp_path, line):
    assert boxes_in(make(tmp_path, {"classes.txt": "red", "a.jpg": None, "a.txt": line})) == {
        "a.jpg": RED
    }


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("7 0.2 0.2 0.2 0.2", "no number 7"),
        ("0 0.2 0.2", "has 3 numbers"),
        ("red 0.2 0.2 0.2 0.2", "'red' is no number"),
        ("0 nan 0.2 0.2 0.2", "is no number"),
        ("0 40 20 40 20", "not shares"),
        ("0 0.2 0.2 0 0.2", "no area"),
        ("0 1.5 0.2 0.2 0.2", "no area"),
    ],
)
def test_a_bad_line_is_skipped_with_its_place_and_alone_it_is_no_background(tmp_path, line, reason):
    files = {
        "classes.txt": "red",
        "a.jpg": None,
        "a.txt": LINE + line,
        "b.jpg": None,
        "b.txt": line,
    }
    first, _, frame = read_data_set(make(tmp_path, files), "teaching").skipped
    assert (first.source, reason in first.reason) == (f"{tmp_path / 'a.txt'}, line 2", True)
    assert (boxes_in(tmp_path), frame.source) == ({"a.jpg": RED}, str(tmp_path / "b.jpg"))


def test_names_stay_text(tmp_path):
    lines = "".join(f"{number} 0.2 0.2 0.2 0.2\n" for number in range(4))
    make(tmp_path, {"data.yaml": "names: [no, 007, 1.10, null]", "a.jpg": None, "a.txt": lines})
    assert [label for label, _ in boxes_in(tmp_path)["a.jpg"]] == ["no", "007", "1.10", "null"]


def test_what_lacks_its_other_half_is_named(tmp_path):
    files = {"classes.txt": "red", "a.jpg": None, "a.txt": LINE, "bare.jpg": None, "lone.txt": LINE}
    data = read_data_set(make(tmp_path, files | {"bad.jpg": "?", "bad.txt": LINE}), "teaching")
    assert sorted(one.source for one in data.skipped) == [
        str(tmp_path / n) for n in ("bad.jpg", "lone.txt")
    ]
    assert [(one.kind, "bare.jpg" in one) for one in data.warnings] == [("no-annotations", True)]


@pytest.mark.parametrize("size", [(0, 0), (100, 200), (400, 200), (640, 480), ("", "?")])
def test_a_wrong_size_does_not_move_the_boxes(tmp_path, size):
    boxes = [*RED, ("red", (180, 90, 60, 60))]
    make(tmp_path, {"a.jpg": None, "a.xml": voc("a.jpg", size, boxes)})
    assert boxes_in(tmp_path) == {"a.jpg": [*RED, ("red", (180, 90, 20, 10))]}


def test_pictures_that_were_shrunk_after_labelling_take_their_boxes_along(tmp_path):
    boxes = [("red", (4 * x, 40, 160, 80)) for x in (20, 80, 140)]
    make(tmp_path, {"a.jpg": None, "a.xml": voc("a.jpg", (800, 400), boxes)})
    assert [box for _, box in boxes_in(tmp_path)["a.jpg"]] == [
        (x, 10, 40, 20) for x in (20, 80, 140)
    ]
    assert "scaled" in read_data_set(tmp_path, "teaching").warnings[0]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("tool_turns_it", [True, False])
def test_boxes_end_on_the_upright_picture(tmp_path, orientation, tool_turns_it):
    (stored := Image.new("RGB", SIZE)).paste("white", (20, 10, 60, 30))
    (exif := Image.Exif())[274] = orientation
    stored.save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as picture:
        left, top, right, bottom = (upright := ImageOps.exif_transpose(picture)).getbbox()
    expected = [("red", (left, top, right - left, bottom - top))]
    text = voc("a.png", upright.size, expected) if tool_turns_it else voc("a.png", SIZE, RED)
    assert boxes_in(make(tmp_path, {"a.xml": text})) == {"a.png": expected}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"bbox": [], "segmentation": [[20, 10, 60, 10, 40, 30]]}, RED),
        ({"bbox": ["20", "10", "40.0", "20"], "image_id": "0", "category_id": 1.0}, RED),
        *(
            ({name: value}, None)
            for name, value in [
                ("iscrowd", 1),
                ("bbox", [1, 2, None, 4]),
                ("category_id", 9),
                ("bbox", {}),
            ]
        ),
    ],
)
def test_cocos_annotations(tmp_path, changes, expected):
    make(tmp_path, {"a.jpg": None, "a.json": one_coco(**changes)})
    assert boxes_in(tmp_path).get("a.jpg") == expected


_LAUGHS = '<!DOCTYPE a [<!ENTITY a "ha"><!ENTITY b "&a;&a;">]><annotation>&b;</annotation>'
_LEAK = '<!DOCTYPE a [<!ENTITY a SYSTEM "a.jpg">]><annotation>&a;</annotation>'


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (_LAUGHS, "entities"),
        (_LEAK, "entities"),
        (XML[:-9], "not valid XML"),
        ("<annotations/>", "not a VOC"),
        ("<a>" * 10**5, "not valid XML"),
    ],
    ids=range(5),
)
def test_bad_xml_costs_only_its_own_frame(tmp_path, text, reason):
    make(tmp_path, {"a.jpg": None, "a.xml": XML, "b.jpg": None, "b.xml": text})
    (skipped,) = read_data_set(tmp_path, "teaching").skipped
    assert (boxes_in(tmp_path), reason in skipped.reason) == ({"a.jpg": RED}, True)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "does not name its classes"),
        ({"classes.txt": "red\n\ngreen"}, "blank line"),
        ({"classes.txt": "gr\xfcn".encode("latin-1")}, "Save it as UTF-8"),
        ({"data.yaml": "names: [red"}, "not valid YAML"),
        ({"data.yaml": "names: " + "[" * 5000}, "nested too deeply"),
        ({"data.yaml": "names: !!python/object/apply:os.getcwd [[a]]"}, "neither a list"),
        ({"data.yaml": "#" * 2 * 10**6}, "limit of 1 MB"),
        ({"a.json": json.dumps(one_coco())[:-9]}, "not valid JSON"),
        ({"a.json": '{"file_name":' + "[" * 10**5}, "nested too deeply"),
        ({"a.json": {"images": one_coco()["images"]}}, "not a COCO file"),
        ({"val.json": one_coco()}, "no training split"),
    ],
)
def test_what_cannot_be_read_at_all_says_why(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_data_set(
            make(tmp_path / "in/a/set", {"a.jpg": None, "a.txt": LINE, **files}), "teaching"
        )


def test_only_a_splits_own_name_counts():
    names = ["train2017", "obj_train_data", "Validation", "latest", "test tubes", "train_station"]
    assert list(map(tree.split_named, names)) == ["train", "train", "val", None, None, None]
