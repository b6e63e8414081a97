"""`--encoder FILE` runs that file or fails, and changes no home that has an encoder."""

import pytest

from edge_sdk import Device, EncoderError
from edge_sdk.encoder.metadata import read_info
from edge_sdk.home.spaces.installed import InstalledEncoders
from tests.commands import counts, save_pictures, sdk, teach
from tests.encoders import picture
from tests.fleet.rollout.parts import files_in
from tests.fleet.rollout.test_moving import relabelled


def state_of(home):
    with Device.open(home) as device:
        return device.status(), counts(device), files_in(home / "encoders")


@pytest.mark.parametrize("taught", [True, False])
def test_predict_does_not_move_a_home_to_another_space(
    open_device, tmp_path, other_encoder, taught
):
    with open_device() as device:
        if taught:
            teach(device, "cat", 0, range(3))
    home, images = tmp_path / "home", save_pictures(tmp_path / "cat", 0, [9])
    before = state_of(home)
    refusal = sdk("predict", images, "--home", home, "--encoder", other_encoder, expect=1)
    assert "switch-encoder" in refusal.stderr
    assert state_of(home) == before


def test_another_copy_runs_as_asked_and_the_home_keeps_its_own(open_device, tmp_path, tiny_encoder):
    with open_device() as device:
        teach(device, "cat", 0, range(3))
    before = state_of(tmp_path / "home")
    copy = relabelled(tiny_encoder, tmp_path / "int8.onnx", precision="int8")
    with open_device(encoder=copy) as device:
        assert device.predict(picture(0, 9)).label == "cat"
        assert device._snapshots.encoder().info.precision == "int8"
        name = device._encoders.name_for(before[0].space)
        as_in_a_forked_child = InstalledEncoders(device._home, device._store)
        assert as_in_a_forked_child.load(name).info.precision == "int8"
    assert state_of(tmp_path / "home") == before

    probe = tuple(reversed(read_info(tiny_encoder).probe))
    with pytest.raises(EncoderError, match=r"bad\.onnx does not run"):
        open_device(encoder=relabelled(tiny_encoder, tmp_path / "bad.onnx", probe=probe))
    assert state_of(tmp_path / "home") == before

    open_device().switch_encoder(copy)
    assert list(files_in(tmp_path / "home" / "encoders").values()) == [copy.read_bytes()]


@pytest.mark.parametrize("joined", [False, True], ids=["left", "joined, but never in step"])
def test_only_a_fleet_may_stand_in_for_the_named_encoder(open_device, other_encoder, joined):
    device = open_device()
    teach(device, "cat", 0, range(3))
    device.switch_encoder(other_encoder)
    with device._store.writing():
        device._store.state.set(receipt=bytes(8))
    if joined:
        device.join("mqtt://127.0.0.1:1")
    with pytest.raises(EncoderError, match="switch encoders"):
        open_device()


def test_a_refused_switch_changes_nothing(open_device, tmp_path, other_encoder):
    device = open_device()
    teach(device, "cat", 0, range(3))
    device.configure(picture_cap_mb=0)
    teach(device, "dog", 1, range(3))
    before, changes = state_of(tmp_path / "home"), device._store._connection.total_changes
    with pytest.raises(EncoderError, match="no pictures of dog"):
        device.switch_encoder(other_encoder)
    assert state_of(tmp_path / "home") == before
    assert device._store._connection.total_changes == changes
