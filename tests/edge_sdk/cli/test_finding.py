"""`learn --boxes`, `find`, zones and `evaluate --boxes`, as commands."""

import contextlib
import io
import re
from dataclasses import replace
from html import escape

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from PIL import Image

from edge_sdk import Detection, Found
from edge_sdk.images.boxes.boxed import Boxed
from edge_sdk.tools.box_evaluation import BoxEvaluation, Outcome
from tests.commands import records, save_pictures, sdk
from tests.scenes import COLOURS, coco, tray, write_coco, write_voc, write_yolo

FRAMES = {f"{'train' if seed < 6 else 'valid'}/{seed}": tray(seed) for seed in range(9)}


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch, open_finder):
    open_finder()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EDGE_SDK_HOME", str(tmp_path / "home"))


@pytest.fixture
def taught(tmp_path):
    return sdk("learn", "--boxes", write_yolo(tmp_path / "set", FRAMES))


def test_teach_find_list_and_forget(taught):
    assert taught.stdout.splitlines()[-2:] == [
        "Learned red from 12 boxes.",
        "Learned where objects are from 6 frames.",
    ]
    path = "set/valid/images/6.png"
    assert sdk("find", path).stdout == f"{path}: 1 blue, 1 green, 2 red\n"
    (found,) = records(sdk("find", path, "--json"))
    assert (list(found), found["counts"]["red"]) == (["path", "objects", "counts", "knowledge"], 2)
    assert list(found["objects"][0])[:4] == ["box", "label", "score", "confidence"]
    again = records(sdk("learn", "--boxes", "set/data.yaml", "--json"))
    assert [(one["label"], one["example_ids"]) for one in again] == [
        (c, []) for c in sorted(COLOURS)
    ]
    first, *_ = records(sdk("examples", "--frames", "--json"))
    assert sdk("forget", "--frame", first["id"]).stdout == "Forgot 1 frame.\n"
    assert len(sdk("examples", "--frames").stdout.splitlines()) == 1 + 5


def test_a_device_without_a_finder_says_how_to_get_one(tmp_path):
    tray(0)[0].save("a.png")
    assert "`edge-sdk learn --boxes" in sdk("find", "a.png", expect=1).stderr


@pytest.mark.parametrize("write", [write_yolo, write_voc, write_coco])
@pytest.mark.parametrize("names", [["train/0", "valid/1"], ["0"]])
@pytest.mark.parametrize("command", ["learn", "evaluate"])
def test_a_data_set_without_the_flag_names_it_and_teaches_nothing(tmp_path, write, names, command):
    folder = write(tmp_path / "set", {name: tray(0) for name in names})
    assert "Add --boxes." in sdk(command, folder, expect=1).stderr
    assert sdk("classes", "--json").stdout == ""


def test_classes_with_captions_beside_their_pictures_are_still_classes(tmp_path):
    (save_pictures(tmp_path / "pets/cat", 0, [0]) / "0.txt").write_text("0 0.5 0.5 1 1")
    assert sdk("learn", "pets").stdout == "Learned cat from 1 image.\n"


def test_drawn_pictures_show_the_boxes_and_namesakes_keep_apart(taught, tmp_path):
    picture, _ = tray(50, size=(384, 384), side=60)
    for folder in "ab":
        (tmp_path / folder).mkdir()
        picture.save(f"{folder}/x.png")
    (found, _) = records(sdk("find", "a", "b", "--draw", "out/new", "--json"))
    assert sorted(file.name for file in tmp_path.glob("out/new/*")) == [
        "x-2-found.jpg",
        "x-found.jpg",
    ]
    with Image.open("out/new/x-found.jpg") as drawn:
        assert drawn.height > picture.height
        for x, y, width, height in (one["box"] for one in found["objects"]):
            assert (
                sum(drawn.getpixel((x + width, y + height))) > 150 > sum(picture.getpixel((0, 0)))
            )


def test_zones(taught):
    picture, boxes = tray(50)
    picture.save("tray.png")
    zones = [f"--zone=a={n}={','.join(map(str, box))}" for n, (_, box) in enumerate(boxes)]
    answers = records(sdk("predict", "tray.png", *zones, "--json"))
    assert [(one["zone"], one["label"]) for one in answers] == [
        (f"a={n}", label) for n, (label, _) in enumerate(boxes)
    ]
    assert sdk("predict", "tray.png", zones[1]).stdout.startswith("tray.png: a=1: green (score")
    assert (
        "tray.png: the region" in sdk("predict", "tray.png", "--zone=a=900,0,9,9", expect=1).stderr
    )


@pytest.mark.parametrize(
    "words",
    [
        "predict a.png --zone 1,2,3,4",
        "predict a.png --zone a=1,2,3",
        "predict a.png --zone a=1,2,3,4 --zone a=2,2,3,4",
        "predict a.png --zone a=1,2,3,4 --region 1,2,3,4",
        "watch a.mp4 --find --zone a=1,2,3,4",
        "watch a.mp4 --tiles 2",
        "learn --boxes set --class cat",
        "learn set --tiles 2",
        "evaluate set --min-confidence 0.5",
        "fetch-encoder -o a.onnx --patches --size 224",
    ],
)
def test_options_that_do_not_go_together_are_a_wrong_call(words):
    assert "Error" in sdk(*words.split(), expect=2).stderr


def test_evaluating_gives_figures_and_draws_the_worst_frames(taught, tmp_path):
    (figures,) = records(sdk("evaluate", "--boxes", "set", "--json"))
    assert [figures[key] for key in ("frames", "ap", "precision", "recall", "count_error")] == [
        3,
        1,
        1,
        1,
        0,
    ]
    assert "taught 6 of these frames" in sdk("evaluate", "--boxes", "set/train").stderr

    (picture, boxes), label = tray(50), "<b>ghost</b>"
    frames = {"a": (picture, [(escape(label), boxes[0][1]), *boxes[1:3]]), "b": tray(51)}
    result = sdk("evaluate", "--boxes", write_voc(tmp_path / "odd", frames), "--report", "r.html")
    assert re.search(r"count off by +0.50 of 3.5", result.stdout)
    page = (tmp_path / "r.html").read_text()
    assert (page.count("<img"), label in page, "2 wrong, 1 missed" in page) == (1, False, True)


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_ap_is_that_of_pycocotools(seed):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    chance, labels, outcomes, results = np.random.default_rng(seed), list(COLOURS), [], []
    for frame in range(5):
        places = chance.integers(10, 40, (chance.integers(frame == 0, 12), 4)).tolist()
        truth = [(labels[chance.integers(3)], tuple(box)) for box in places]
        objects = [
            Detection(tuple(map(int, box + chance.integers(-5, 6, 4))), label, 1, chance.random())
            for label, box in truth * 2
            if chance.random() < 0.7
        ]
        objects = [replace(o, label=labels[0]) if chance.random() < 0.2 else o for o in objects]
        outcomes.append(
            Outcome(Boxed("", truth), Found.of(sorted(objects, key=lambda o: -o.confidence)))
        )
        results += [
            {"image_id": frame, "category_id": labels.index(o.label) + 1}
            | {"bbox": list(o.box), "score": o.confidence}
            for o in objects
        ]
    with contextlib.redirect_stdout(io.StringIO()):
        theirs = COCO()
        theirs.dataset = {
            "info": {},
            **coco({f"{n}": ((99, 99), o.frame.boxes) for n, o in enumerate(outcomes)}),
        }
        theirs.createIndex()
        judge = COCOeval(theirs, theirs.loadRes(results), "bbox")
        judge.evaluate()
        judge.accumulate()
        judge.summarize()
    assert BoxEvaluation(outcomes).overall.ap == pytest.approx(judge.stats[1])
