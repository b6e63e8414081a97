import io
import shutil
import sqlite3
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from edge_sdk import Device, EncoderError, ImageError, InputError, StorageError
from edge_sdk.home import teaching
from edge_sdk.store.outbox import Contributions
from tests.commands import counts, save_pictures, spawn, teach
from tests.encoders import picture, write_tiny_encoder


@pytest.fixture
def device(open_device):
    return open_device()


def png(pixels):
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "PNG")
    return content.getvalue()


def test_a_class_works_at_once_and_in_a_copy_of_the_home(device, tmp_path):
    assert device.predict(picture(0, 9)).label is None
    teach(device, "cat", 0, range(3))
    teach(device, "dog", 1, range(3))
    assert device.predict(picture(1, 9)).label == "dog"
    assert device.predict(picture(1, 9), labels=["cat"], threshold=0).label == "cat"
    shutil.copytree(tmp_path / "home", tmp_path / "copy")
    with Device.open(tmp_path / "copy") as copy:
        assert copy.classify(copy.embed(picture(0, 9))).label == "cat"


def test_one_image_counts_once_in_whatever_form(device, tmp_path):
    folder, pixels = save_pictures(tmp_path / "cat", 0, [0]), picture(0, 0)
    forms = [folder, str(folder / "0.png"), png(pixels), Image.fromarray(pixels), pixels]
    learned = device.learn("cat", forms)
    assert len(learned.example_ids) == 1
    assert [skipped.duplicate for skipped in learned.skipped] == [True] * 4
    assert [device.learn("cat", form).example_ids for form in forms] == [()] * 5
    assert len(device.learn("other", folder).example_ids) == 1
    assert len(device.learn("cat", folder, region=(0, 0, 32, 32)).example_ids) == 1


def test_broken_images_are_named_and_the_rest_are_learned(device, tmp_path):
    folder = save_pictures(tmp_path / "cat", 0, range(2))
    (folder / "broken.jpg").write_bytes(b"\xff\xd8 not really")
    (folder / "notes.txt").write_text("litter")
    learned = device.learn("cat", [folder, tmp_path / "missing.png", np.zeros((8, 8, 3))])
    assert len(learned.example_ids) == 2
    sources = [str(folder / "broken.jpg"), str(tmp_path / "missing.png"), "image 5"]
    assert [skipped.source for skipped in learned.skipped] == sources
    assert "uint8" in learned.skipped[-1].reason


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([], "Nothing to learn"),
        ("", "Nothing to learn"),
        (np.zeros((8, 8, 3), np.float32), "uint8"),
        (np.zeros((2, 8, 8, 3), np.uint8), "shape"),
    ],
)
def test_nothing_usable_is_an_error(device, images, message):
    with pytest.raises(ImageError, match=message):
        device.learn("cat", images)
    assert device.classes() == []


def test_labels_are_trimmed_and_composed_and_case_counts(device):
    teach(device, " cafe\u0301 ", 0, [0])
    assert teach(device, "café", 0, [1]).label == "café"
    assert "only in case" in teach(device, "CAFÉ", 1, [0]).warnings[0]
    hostile = "'; DROP TABLE examples; --\n../#+\x1b[2J<b>猫"
    teach(device, hostile, 2, [0])
    assert counts(device) == {"café": 2, "CAFÉ": 1, hostile: 1}


@pytest.mark.parametrize("label", ["", " \t", "x" * 201, "a\0b", "\udce9", 7])
def test_a_bad_label_is_refused(device, label):
    with pytest.raises(InputError, match="label"):
        teach(device, label, 0, [0])


def test_variants_have_their_own_prototypes_and_one_label(device):
    teach(device, "apple", 0, range(3), variant="loose")
    teach(device, "apple", 1, range(3), variant="bagged")
    teach(device, "pear", 2, range(3))
    assert [device.predict(picture(kind, 9)).label for kind in (0, 1)] == ["apple"] * 2
    assert counts(device) == {"apple": 6, "pear": 3}
    assert {example.variant for example in device.examples("apple")} == {"loose", "bagged"}


def test_forgetting_is_as_if_never_taught(device, open_device):
    other = open_device("other")
    for one in (device, other):
        teach(one, "cat", 0, range(4))
        teach(one, "dog", 1, range(4))
    (mistake,) = teach(device, "cat", 1, [7]).example_ids
    teach(device, "bird", 2, range(2))
    device.forget_example(mistake)
    assert device.forget_class("bird") == 2
    assert device.predict(picture(0, 9)) == other.predict(picture(0, 9))
    assert device.status().picture_bytes == other.status().picture_bytes
    for forget, name in ((device.forget_example, mistake), (device.forget_class, "bird")):
        with pytest.raises(InputError, match=name):
            forget(name)


def test_a_failed_write_changes_nothing(device, monkeypatch):
    teach(device, "cat", 0, range(2))
    with monkeypatch.context() as patch:
        patch.setattr(Contributions, "put", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            teach(device, "dog", 1, range(2))
    assert len(device.examples()) == 2
    teach(device, "dog", 1, range(2))
    assert counts(device) == {"cat": 2, "dog": 2}


def test_a_generator_is_stored_in_groups(device, monkeypatch):
    monkeypatch.setattr(teaching, "GROUP", 4)
    stored = []

    def frames():
        for shot in range(10):
            stored.append(len(device.examples()))
            yield picture(0, shot)

    assert len(device.learn("cat", frames()).example_ids) == 10
    assert stored == [0] * 4 + [4] * 4 + [8] * 2


def test_pictures_stop_at_their_cap_and_can_be_deleted(device):
    teach(device, "cat", 0, range(2))
    assert device.status().picture_bytes > 0
    device.configure(picture_cap_mb=0)
    learned = teach(device, "cat", 0, range(2, 4))
    assert len(learned.example_ids) == 2
    assert "cap of 0 MB" in learned.warnings[0]
    device.configure(keep_pictures=False)
    assert (device.status().picture_bytes, counts(device)) == (0, {"cat": 4})


def test_jpegs_that_are_decoded_ahead_keep_their_order_and_their_errors(device, tmp_path):
    paths = [tmp_path / name for name in ("0.jpg", "1.JPG", "2.jpg", "3.png", "4.jpeg", "5.jpg")]
    for shot, path in enumerate(paths):
        Image.fromarray(picture(0, shot)).save(path)
    paths[2].write_bytes(b"")
    learned = device.learn("cat", [*paths, paths[-1]])
    assert [(one.source, one.duplicate) for one in learned.skipped] == [
        (str(paths.pop(2)), False),
        (str(paths[-1]), True),
    ]
    assert [example.source for example in device.examples()] == list(map(str, paths))
    for path, id_ in zip(paths, learned.example_ids, strict=True):
        assert device.predict(path, explain=True).neighbours[0].id == id_
    assert not [one for one in threading.enumerate() if "decoding" in one.name]


def test_predict_does_not_wait_for_a_writer(device, monkeypatch):
    teach(device, "cat", 0, range(3))
    device.warm_up()
    writing, go_on, real = threading.Event(), threading.Event(), Contributions.put

    def stall(*arguments):
        writing.set()
        go_on.wait(60)
        real(*arguments)

    monkeypatch.setattr(Contributions, "put", stall)
    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(teach, device, "dog", 1, range(3))
        writing.wait(60)
        assert device.predict(picture(0, 9)).label == "cat"
        assert not learning.done()
        go_on.set()
    assert device.predict(picture(1, 9)).label == "dog"


def test_threads_that_teach_and_predict_see_their_own_writes(device):
    def work(kind):
        teach(device, f"class {kind}", kind, range(3))
        return device.predict(picture(kind, 9), threshold=0).label

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(24))) == [f"class {kind}" for kind in range(24)]


def test_processes_share_a_new_home_and_notice_each_other(tmp_path, tiny_encoder):
    folder = save_pictures(tmp_path / "cat", 0, range(6))
    words = (
        "learn",
        "--class",
        "cat",
        folder,
        "--home",
        tmp_path / "new",
        "--encoder",
        tiny_encoder,
    )
    others = [spawn("edge_sdk", *words) for _ in range(3)]
    with Device.open(tmp_path / "new", encoder=tiny_encoder) as device:
        device.warm_up()
        assert [process.wait() for process in others] == [0, 0, 0]
        assert (device.predict(picture(0, 9)).label, counts(device)) == ("cat", {"cat": 6})


def test_another_encoder_is_refused_and_then_switched_to(device, open_device, tmp_path):
    other = write_tiny_encoder(tmp_path / "other.onnx", seed=1, dimensions=24)
    ids = teach(device, "cat", 0, range(3)).example_ids
    with pytest.raises(EncoderError, match="switch encoders"):
        open_device(encoder=other)
    open_device().switch_encoder(other)
    assert device.embed(picture(0, 9)).shape == (24,)
    assert device.predict(picture(0, 9)).label == "cat"
    assert tuple(example.id for example in device.examples()) == ids
    assert len(list((tmp_path / "home" / "encoders").iterdir())) == 1


def test_switching_refuses_to_lose_a_class_unless_forced(device, tmp_path, tiny_encoder):
    other = write_tiny_encoder(tmp_path / "other.onnx", seed=1)
    device.configure(keep_pictures=False)
    teach(device, "cat", 0, range(3))
    with pytest.raises(EncoderError, match="no pictures of cat"):
        device.switch_encoder(other)
    assert counts(device) == {"cat": 3}
    device.switch_encoder(other, force=True)
    assert counts(device) == {}
    device.switch_encoder(tiny_encoder)
    assert counts(device) == {"cat": 3}


def test_a_provider_that_is_named_fails_at_open_and_leaves_no_encoder(tmp_path, tiny_encoder):
    with pytest.raises(EncoderError, match="npu"):
        Device.open(tmp_path / "new", encoder=tiny_encoder, provider="npu")
    assert not list(tmp_path.glob("new/encoders/*"))


def test_a_home_that_cannot_be_used_is_explained(device, tmp_path):
    with pytest.raises(StorageError, match="is a file"):
        Device.open(tmp_path / "home" / "device.db")
    with closing(sqlite3.connect(tmp_path / "home" / "device.db")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(StorageError, match="version 99"):
        Device.open(tmp_path / "home")


@pytest.mark.parametrize("threshold", [-0.1, 1.5, float("nan")])
def test_a_bad_threshold_is_refused(device, threshold):
    with pytest.raises(InputError, match="0 to 1"):
        device.predict(picture(0, 0), threshold=threshold)


@pytest.mark.parametrize("keep_pictures", [True, False])
def test_a_lesson_during_a_switch_follows_it_or_says_so(device, tmp_path, keep_pictures):
    other = write_tiny_encoder(tmp_path / "other.onnx", seed=1)
    device.configure(keep_pictures=keep_pictures)

    def frames():
        yield picture(0, 0)
        device.switch_encoder(other)
        yield picture(0, 1)

    learned = device.learn("cat", frames())
    if not keep_pictures:
        assert "2 of cat" in learned.warnings[-1] == device.status().warning
        teach(device, "cat", 0, range(2))
    assert (counts(device), device.status().warning) == ({"cat": 2}, None)


def test_a_damaged_encoder_is_reported_and_replaced(device, open_device, tmp_path):
    teach(device, "cat", 0, range(3))
    (file,) = (tmp_path / "home" / "encoders").iterdir()
    file.write_bytes(file.read_bytes()[:1000])
    assert "damaged" in open_device(encoder=None).status().warning
    assert open_device().predict(picture(0, 9)).label == "cat"


def test_a_closed_home_is_private_and_keeps_what_a_full_disk_could_not_make(tmp_path, tiny_encoder):
    with Device.open(tmp_path, encoder=tiny_encoder) as device:
        teach(device, "cat", 0, range(3))
    modes = {file.name: file.stat().st_mode & 0o777 for file in tmp_path.glob("device.db*")}
    assert modes == {"device.db": 0o600, "device.db-wal": 0o600, "device.db-shm": 0o600}
    assert (tmp_path / "device.db-wal").stat().st_size == 0


def test_an_open_file_is_not_taken_for_a_list_of_its_lines(open_device):
    with pytest.raises(InputError, match="BytesIO"):
        open_device().learn("cat", io.BytesIO(b"one\ntwo\n"))


def test_a_setting_that_is_no_truth_value_is_refused(open_device):
    with pytest.raises(InputError, match="True or False"):
        open_device().configure(share_spread="no")


def test_a_closed_device_lets_go_of_its_encoder(open_device):
    device = open_device()
    device.predict(picture(0, 0))
    encoder = weakref.ref(device._snapshots.encoder())
    device.close()
    assert encoder() is None


def test_pictures_are_kept_large_until_they_take_half_of_the_cap(open_device):
    device, noise = open_device(), np.random.default_rng(0)
    device.configure(picture_cap_mb=1)
    frames = [noise.integers(256, size=(600, 600, 3), dtype=np.uint8) for _ in range(5)]
    learned = device.learn("noise", frames)
    with device._store.reading():
        kept = [device._store.examples.picture(bytes.fromhex(id_)) for id_ in learned.example_ids]
    assert [Image.open(io.BytesIO(one)).width for one in kept] == [512] * 3 + [256] * 2
