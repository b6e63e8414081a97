import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from edge_sdk.errors import InputError
from edge_sdk.folders import class_folders
from edge_sdk.images.listing import find_images
from tests.commands import sdk
from tests.edge_sdk.images.samples import saved, scene

JPEG = saved(scene(8, 8), "JPEG")


def put(folder, *names, content=JPEG):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def found(folder):
    return [path.relative_to(folder).as_posix() for path in find_images(folder)]


def test_images_are_found_at_any_depth_in_order(tmp_path):
    names = ["A.JPG", "b/c/d.WebP", "b/e.heic", "z.tiff", "写真/قط.jpeg"]
    put(tmp_path, *reversed(names))
    assert found(tmp_path) == names


def test_litter_is_passed_over_in_silence(tmp_path, caplog):
    put(tmp_path, "a.jpg", "._a.jpg", ".DS_Store", "Thumbs.db", "notes.txt", "a.jpg.part")
    put(tmp_path, "__MACOSX/a.jpg", ".thumbnails/a.jpg", "@eaDir/a.jpg/thumb.jpg")
    assert found(tmp_path) == ["a.jpg"]
    assert not caplog.records


def test_hidden_folder_is_read_when_asked_for(tmp_path):
    put(tmp_path, ".photos/a.jpg")
    assert found(tmp_path / ".photos") == ["a.jpg"]


def test_file_without_an_extension_is_judged_by_its_content(tmp_path):
    put(tmp_path, "capture", "frame.001", "shot 10.30 am")
    put(tmp_path, "README", content=b"Some cats.")
    put(tmp_path, "NOTES", content=b"BMW parts, photographed on Monday.")
    os.mkfifo(tmp_path / "pipe")
    assert found(tmp_path) == ["capture", "frame.001", "shot 10.30 am"]


def test_broken_images_are_kept_so_that_they_get_reported(tmp_path):
    put(tmp_path, "empty.jpg", content=b"")
    (tmp_path / "gone.jpg").symlink_to("nowhere")
    (tmp_path / "loop.jpg").symlink_to("loop.jpg")
    assert found(tmp_path) == ["empty.jpg", "gone.jpg", "loop.jpg"]


def test_raw_photos_are_not_dropped_in_silence(tmp_path, caplog):
    put(tmp_path, "a.NEF", "b.dng")
    assert found(tmp_path) == []
    assert "a.NEF and 1 more" in caplog.text


def test_links_are_followed_but_not_in_circles_or_upwards(tmp_path):
    put(tmp_path, "set/cat/a.jpg", "set/dog/b.jpg", "elsewhere/c.jpg")
    cat = tmp_path / "set/cat"
    for name, target in {"more": "../../elsewhere", "self": ".", "up": ".."}.items():
        (cat / name).symlink_to(target)
    (tmp_path / "elsewhere/back").symlink_to(cat)
    (tmp_path / "set/all").symlink_to(".")
    assert found(cat) == ["a.jpg", "more/c.jpg"]
    sizes = {label: len(images) for label, images in class_folders(tmp_path / "set").items()}
    assert sizes == {"cat": 2, "dog": 1}


def test_folder_names_that_spell_one_label_are_one_class(tmp_path):
    put(tmp_path, "cafe\u0301/a.jpg", "caf\u00e9 /b.jpg", "__MACOSX/tea/._a.jpg")
    assert {label: len(images) for label, images in class_folders(tmp_path).items()} == {"café": 2}


def test_loose_images_and_empty_classes_are_reported(tmp_path, caplog):
    put(tmp_path, "cat/a.jpg", "stray.jpg", "dog/notes.txt")
    assert list(class_folders(tmp_path)) == ["cat"]
    assert "stray.jpg: not in any class's subfolder" in caplog.text
    assert "dog: no images there" in caplog.text


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.jpg", "images but no subfolder of images"),
        ("cat/notes.txt", "holds no images"),
        (" /a.jpg", "cannot name a class"),
    ],
)
def test_folder_without_classes_is_explained(name, message, tmp_path):
    put(tmp_path, name)
    with pytest.raises(InputError, match=message):
        class_folders(tmp_path)


def test_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot list .*gone: No such file"):
        find_images(tmp_path / "gone")


@pytest.fixture
def nest(tmp_path, monkeypatch):
    """Makes d/d/d... with an image at the bottom. pytest would overflow its stack removing it."""

    def make(depth):
        monkeypatch.chdir(tmp_path)
        for _ in range(depth):
            Path("d").mkdir()
            os.chdir("d")
        put(Path(), "a.jpg")
        os.chdir(tmp_path)

    yield make
    subprocess.run(["rm", "-rf", tmp_path / "d"], check=True)


def test_a_deep_folder_costs_no_more_calls_than_its_depth(nest, monkeypatch):
    nest(1200)
    calls = []
    with monkeypatch.context() as patch:
        for name in ("stat", "lstat", "scandir", "listdir"):
            real = getattr(os, name)
            patch.setattr(os, name, lambda *a, real=real, **k: calls.append(1) or real(*a, **k))
        images = find_images(Path("d"))
    assert images == [Path("d/" * 1200, "a.jpg")]
    assert len(calls) < 2 * 1200


def test_what_lies_below_the_longest_path_is_not_dropped_in_silence(nest, caplog):
    nest(2100)
    put(Path("d"), "top.jpg")
    assert find_images(Path("d")) == [Path("d/top.jpg")]
    assert "its path is longer than the system allows" in caplog.text
    assert len(caplog.text) < 400


def test_what_file_servers_keep_is_no_class_but_a_bin_may_be_one(tmp_path):
    litter = "@Recycle", "#recycle", "#Recycle", "$Recycle.Bin", "RECYCLER", "@Recently-Snapshot"
    litter += (
        "#snapshot",
        "~snapshot",
        "trashbox",
        "@GMT-2026.01.02-03.04.05",
        "Network Trash Folder",
    )
    classes = "Recycle Bin", "bolt", "recycle", "recycler", "snapshot", "trash"
    put(tmp_path, *(f"{name}/bolt/a.jpg" for name in (*litter, *classes)))
    assert tuple(class_folders(tmp_path)) == classes


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ("train/red/a.jpg val/red/b.jpg", "such as .*train"),
        ("Testing/red/a.jpg Training/red/b.jpg", "such as .*Training"),
        ("seg_test/red/a.jpg seg_train/red/b.jpg seg_pred/c.jpg", "such as .*seg_train"),
        ("train/red/a.jpg valid/red/b.jpg samples/c.jpg", "such as .*train"),
        ("train/a.jpg test/b.jpg", "splits"),
        ("train/red/a.jpg", "such as .*train"),
        ("export/train/red/a.jpg export/test/red/b.jpg", "such as .*export.train"),
        ("train/red/a.jpg test/b.jpg annotations/a.txt", "such as .*train"),
        ("data/train/red/a.jpg data/val/red/b.jpg docs/a.md", "such as .*data.train"),
        ("a.jpg _classes.csv", "_classes.csv names the classes"),
        ("train/a.jpg train/_classes.csv test/b.jpg", "_classes.csv names the classes"),
    ],
)
def test_splits_and_lists_are_not_taken_for_classes(tmp_path, open_device, files, words):
    put(tmp_path / "set", *files.split())
    device = open_device()
    said = sdk("learn", tmp_path / "set", "--home", tmp_path / "home", expect=1).stderr
    assert re.search(words, said)
    assert ("--class" in said, device.classes()) == (False, [])


def test_an_archive_is_to_be_unpacked(tmp_path):
    put(tmp_path / "set", "red/a.jpg")
    with pytest.raises(InputError, match="Unpack it"):
        class_folders(Path(shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")))


@pytest.mark.parametrize(
    "names",
    ["bus train", "valid not_valid", "covid_test flu_test", "toy_train train", "control test"],
)
@pytest.mark.parametrize("below", ["a.jpg", "monday/a.jpg"])
def test_a_class_may_be_called_like_a_split(tmp_path, names, below):
    put(tmp_path, *(f"{name}/{below}" for name in names.split()))
    assert set(class_folders(tmp_path)) == set(names.split())
