"""A device without a fleet keeps its own catalogue, and any device can move an example."""

import io
import stat

import pytest
from PIL import Image

from edge_sdk import InputError
from tests.commands import counts, records, save_pictures, sdk, teach
from tests.encoders import picture, write_tiny_encoder
from tests.items import item


@pytest.fixture
def device(open_device):
    teach(device := open_device(), "cat", 0, range(3))
    teach(device, "dog", 1, range(4))
    return device


@pytest.fixture
def run(device, tmp_path):
    return lambda *words, **options: sdk(*words, "--home", tmp_path / "home", **options)


def test_details_come_with_each_answer_in_every_process_and_are_the_callers_own(
    device, run, tmp_path
):
    assert device.predict(picture(0, 9)).details == {}
    assert run("describe", "cat", "article=0042", "note=a=b").stdout == "Set 2 details.\n"
    run("retire", "cat")
    device.predict(picture(0, 9)).details.clear()
    said = device.predict(picture(0, 9))
    assert (said.label, said.details, said.retired) == (
        "cat",
        {"article": "0042", "note": "a=b"},
        True,
    )
    assert hash(said) == hash(device.predict(picture(0, 9)))
    photos = save_pictures(tmp_path / "photos", 0, [9])
    assert "retired, article=0042, note=a=b)" in run("predict", photos).stdout
    assert "article=0042" in run("classes").stdout
    assert device.predict(picture(0, 9), threshold=1).details == {}


@pytest.mark.parametrize(
    ("label", "details", "message"),
    [
        ("fox", {"a": "b"}, "no class 'fox'"),
        ("cat", {"article": 42}, 'text, such as "0042"'),
        ("cat", {"Retired": "yes"}, "No detail can be called"),
        ("cat", {"": "x"}, "name is empty"),
        ("cat", "a=b", "a dict"),
    ],
)
def test_bad_details_are_refused(device, label, details, message):
    with pytest.raises(InputError, match=message):
        device.describe(label, details)


def test_a_rename_takes_all_along_and_frees_the_name(device, run):
    device.describe("cat", {"article": "1"})
    assert run("rename-class", "cat", "kitten").stdout == "Renamed cat to kitten.\n"
    teach(device, "cat", 2, range(2))
    assert counts(device) == {"cat": 2, "dog": 4, "kitten": 3}
    assert [device.predict(picture(kind, 9)).details for kind in (0, 2)] == [{"article": "1"}, {}]
    device.describe("cat", retired=True)
    assert run("rename-class", "cat", "dog").stdout == "Merged cat into dog.\n"
    assert [(one.count, one.retired) for one in device.classes()] == [(6, False), (3, False)]
    assert device.status().queued == 3  # The three lessons, and none of these decisions.


def test_renames_and_prices_follow_by_pack_in_any_order(device, open_device, tmp_path):
    old, new = tmp_path / "old.pack", tmp_path / "new.pack"
    device.describe("cat", {"price": "1"})
    device.pack(old)
    device.rename_class("cat", "kitten")
    device.describe("kitten", {"price": "2"})
    device.pack(new)
    for name, packs in {"a": (old, new), "b": (new, old)}.items():
        for pack in packs:
            (other := open_device(name)).unpack(pack)
        assert counts(other) == {"dog": 4, "kitten": 3}
        assert other.predict(picture(0, 9)).details == {"price": "2"}


def test_removal_deletes_here_what_others_taught_and_takes_nothing_from_them(
    device, open_device, tmp_path
):
    device.describe("cat", {"price": "1"})
    device.pack(pack := tmp_path / "a.pack")
    (other := open_device("other")).unpack(pack)
    teach(other, "cat", 0, [7])
    with pytest.raises(InputError, match="`edge-sdk remove-class`"):
        other.forget_class("dog")
    assert sdk("remove-class", "cat", "--home", tmp_path / "other").stdout.endswith("4 examples.\n")
    assert (counts(other), other.examples()) == ({"dog": 4}, [])
    assert other.predict(picture(0, 9), threshold=0).label == "dog"
    other.pack(pack)
    device.unpack(pack)
    assert (counts(device), len(device.examples("cat"))) == ({"cat": 3, "dog": 4}, 3)
    assert device.predict(picture(0, 9)).details == {"price": "1"}


def test_an_example_moves_with_its_picture_its_source_and_its_other_vectors(open_device, tmp_path):
    device, photos = open_device(), save_pictures(tmp_path / "photos", 1, [0])
    teach(device, "cat", 0, range(3))
    (wrong,) = device.learn("cat", photos).example_ids
    kept, first = device.picture(wrong), tmp_path / "first.onnx"
    device.switch_encoder(write_tiny_encoder(tmp_path / "second.onnx", seed=5))
    (photos / "0.png").unlink()
    moved = device.move_example(wrong, "dog", variant="asleep")
    (example,) = device.examples("dog")
    assert (example.id, example.variant, example.source) == (moved, "asleep", str(photos / "0.png"))
    assert device.picture(moved) == kept
    assert device.move_example(moved, "dog") == moved
    device.configure(keep_pictures=False)
    device.switch_encoder(write_tiny_encoder(first))
    assert (counts(device), device.predict(picture(1, 9)).label) == ({"cat": 3, "dog": 1}, "dog")


def test_the_command_moves_all_or_none_and_warns_of_a_typo(device, run):
    teach(device, "banana", 2, range(2))
    ids = [one.id for one in device.examples("dog")[:2]]
    assert "no example 'ab'" in run("move", *ids, "ab", "--class", "cat", expect=1).stderr
    assert counts(device)["dog"] == 4
    said = run("move", *ids, "--class", "bananna", "--json")
    assert (len(records(said)[0]["example_ids"]), "typo of 'banana'" in said.stderr) == (2, True)


def test_exported_pictures_stay_in_their_folder_are_private_and_teach_the_same(
    device, run, tmp_path
):
    hostile = ["../up", "/abs", "..", "CON", "a:b", "Cat", "猫" * 200, ".hidden"]
    for kind, label in enumerate(hostile, 2):
        teach(device, label, kind, [0])
    out = tmp_path / "deep" / "out"
    assert "Wrote 15 pictures" in run("examples", "--export", out).stderr
    files = [one for one in (tmp_path / "deep").rglob("*") if one.is_file()]
    assert {one.parent.parent for one in files} == {out}
    assert {stat.S_IMODE(one.stat().st_mode) for one in files} == {0o600}
    taught = records(
        sdk(
            "learn",
            out,
            "--home",
            tmp_path / "b",
            "--json",
            "--encoder",
            write_tiny_encoder(tmp_path / "e.onnx"),
        )
    )
    assert {one["label"]: len(one["example_ids"]) for one in taught} == counts(device)
    assert Image.open(io.BytesIO(device.picture(device.examples("cat")[0].id))).size == (64, 64)
    device.configure(keep_pictures=False)
    assert "No picture was kept of 4" in run("examples", "--class", "dog", "--export", out).stderr


def test_a_renamed_class_takes_nothing_from_its_names_last_owner(device, run):
    device.describe("cat", {"price": "1", "article": "old"})
    run("retire", "cat")
    device.forget_class("cat")
    device.describe("dog", {"price": "9"})
    device.rename_class("dog", "cat")
    assert [(one.details, one.retired) for one in device.classes()] == [({"price": "9"}, False)]


def test_names_that_differ_in_case_are_one_detail(device):
    device.describe("cat", {"price": "1", "Price": "2"})
    device.describe("cat", {"PRICE": "3"})
    device.describe("dog", {"Price": "4"})
    assert device.classes()[0].details == {"price": "3"}
    device.rename_class("cat", "dog")
    assert device.classes()[0].details == {"price": "4"}


def test_a_retired_class_wants_no_more_photos(device, run):
    run("retire", "cat")
    assert {one["label"] for one in records(run("review", "--json")) if one["photos"]} == {"dog"}


def test_moving_a_good_picture_says_that_inspection_loses_it(open_finder, tmp_path):
    good = open_finder().learn("disc", list(map(item, range(3))), good=True)
    said = sdk("move", good.example_ids[0], "--class", "plate", "--home", tmp_path / "home")
    assert "no longer count for inspection" in said.stderr
