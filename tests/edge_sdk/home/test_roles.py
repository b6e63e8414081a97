"""A home holds encoders for other jobs beside the one that its classes use."""

import pytest

from edge_sdk import Device, EncoderError
from edge_sdk.base.files import sha256_of
from tests.commands import counts, sdk, teach
from tests.encoders import picture, write_tiny_encoder


def install(device, file):
    patches = device._encoders.role("patches")
    with patches.changing():
        patches.install(file)
    return patches


def files(home):
    return sorted(file.stem for file in (home / "encoders" / "patches").iterdir())


@pytest.fixture
def second(tmp_path):
    return write_tiny_encoder(tmp_path / "second.onnx", seed=7, dimensions=8)


def test_it_never_becomes_the_classes_encoder(open_device, second):
    device = open_device(encoder=None)
    install(device, second)
    assert (device.status().space, device.status().encoder) == (None, None)


def test_it_outlasts_a_switch_and_a_roll_out(site, member, second, tmp_path):
    device = member(site, "till")
    teach(device, "cat", 0, range(3))
    patches = install(device, second)
    device.switch_encoder(write_tiny_encoder(tmp_path / "other.onnx", seed=8))
    device.sync()
    before = device.status().space
    site.run("rollout", "stage", write_tiny_encoder(tmp_path / "next.onnx", seed=9))
    device.sync()
    site.run("rollout", "activate")
    device.sync()
    assert (device.status().space != before, counts(device)) == (True, {"cat": 3})
    assert files(tmp_path / "till") == [patches.name] == [sha256_of(second)]
    assert patches.load(patches.name).embed(picture(0, 9)).shape == (8,)


def test_another_replaces_it_and_a_bad_one_does_not(open_device, tiny_encoder, second, tmp_path):
    device = open_device()
    install(device, tiny_encoder)
    install(device, second)
    (bad := tmp_path / "bad.onnx").write_bytes(second.read_bytes()[:500])
    with pytest.raises(EncoderError, match=r"bad\.onnx"):
        install(device, bad)
    assert files(tmp_path / "home") == [sha256_of(second)]
    assert teach(device, "cat", 0, range(2)).example_ids


def test_each_keeps_its_role_when_the_database_is_lost(tmp_path, tiny_encoder, second):
    with Device.open(home := tmp_path / "home", encoder=tiny_encoder) as device:
        install(device, second)
        space = device.status().space
    (home / "device.db").write_bytes(b"")
    sdk("doctor", "--start-afresh", "--home", home)
    with Device.open(home) as device:
        assert device.status().space == space
        assert device._encoders.role("patches").name == sha256_of(second)
