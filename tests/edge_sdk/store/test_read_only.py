"""A home that cannot be written always predicts, and takes no lesson that it cannot keep."""

import shutil
from contextlib import closing

import pytest

from edge_sdk import Device, StorageError
from edge_sdk.store import Store
from tests import GOLDEN
from tests.commands import counts, records, sdk, teach
from tests.edge_sdk.store.disks import full, read_only
from tests.encoders import picture

each_disk = pytest.mark.parametrize("disk", [read_only, full])


@pytest.fixture
def home(tmp_path, tiny_encoder):
    with Device.open(tmp_path / "home", encoder=tiny_encoder) as device:
        teach(device, "cat", 0, range(3))
        teach(device, "dog", 1, range(3))
    return tmp_path / "home"


def predicts_and_refuses(device):
    assert device.predict(picture(1, 9)).label == "dog"
    with pytest.raises(StorageError, match=r"read-only|full"):
        teach(device, "fox", 2, range(3))
    assert counts(device) == {"cat": 3, "dog": 3}
    assert device.status().examples == len(device.examples()) == 6


@each_disk
@pytest.mark.parametrize("lacking", [(), ("-shm",), ("-wal",), ("-shm", "-wal")], ids=str)
def test_it_predicts_with_or_without_side_files(home, tiny_encoder, disk, lacking):
    for ending in lacking:
        (home / f"device.db{ending}").unlink()
    with disk(home), Device.open(home, encoder=tiny_encoder) as device:
        predicts_and_refuses(device)


@each_disk
@pytest.mark.parametrize("lacking", ["nothing", "*-shm"])
def test_lessons_that_a_power_cut_left_in_the_log_count(open_device, tmp_path, disk, lacking):
    device, cut = open_device("running"), tmp_path / "cut"
    teach(device, "cat", 0, range(3))
    teach(device, "dog", 1, range(3))
    shutil.copytree(tmp_path / "running", cut, ignore=shutil.ignore_patterns(lacking))
    with disk(cut), Device.open(cut) as device:
        predicts_and_refuses(device)
    assert counts(open_device("cut")) == {"cat": 3, "dog": 3}


@each_disk
@pytest.mark.parametrize("side_files", [True, False])
def test_a_released_home_predicts_until_it_can_be_migrated(tmp_path, disk, side_files):
    def seen(device):
        return device.classes(), device.examples(), device.predict(picture(0, 9), threshold=0)

    for name in ("stuck", "free"):
        shutil.unpack_archive(GOLDEN / "homes-v1.zip", tmp_path / name)
    home = tmp_path / "stuck" / "device"
    for file in [] if side_files else home.glob("device.db-*"):
        file.unlink()
    with Device.open(tmp_path / "free" / "device") as device:
        expected = seen(device)
    assert expected[2].label
    with disk(home):
        device = Device.open(home)
        with pytest.raises(StorageError, match=r"read-only|full"):
            teach(device, "new", 5, range(3))
        assert seen(device) == expected
    with device:
        teach(device, "new", 5, range(3))
        assert device.predict(picture(5, 9)).label == "new"
    with Device.open(home) as device:
        assert counts(device)["new"] == 3


@each_disk
def test_it_learns_again_once_the_disk_allows(home, disk):
    with disk(home):
        device = Device.open(home)
        predicts_and_refuses(device)
    with device:
        teach(device, "fox", 2, range(3))
        assert device.predict(picture(2, 9)).label == "fox"


def test_it_follows_a_process_that_may_write(home, open_device):
    for file in home.glob("device.db-*"):
        file.unlink()
    with read_only(home):
        device = Device.open(home)
        predicts_and_refuses(device)
    with device:
        teach(open_device(), "fox", 2, range(3))
        assert device.predict(picture(2, 9)).label == "fox"


@pytest.mark.parametrize("use", ["failed command", "doctor", "store alone"])
def test_every_use_leaves_the_side_files_for_a_disk_that_fills_up(home, tiny_encoder, use):
    if use == "store alone":  # As `bench` looks for the encoder.
        with closing(Store.open(home / "device.db")) as store, store.writing():
            store.state.touch()
    elif use == "doctor":
        sdk("doctor", "--home", home)
    else:
        sdk("predict", "--home", home, "--encoder", home / "mistyped.onnx", tiny_encoder, expect=1)
    assert (home / "device.db-wal").stat().st_size == 0
    assert (home / "device.db-shm").exists()


def test_doctor_warns_of_it(home):
    with read_only(home):
        finding = records(sdk("doctor", "--home", home, "--json"))[0]
    assert (finding["check"], finding["status"]) == ("home", "warning")
    assert "read-only" in finding["summary"]
