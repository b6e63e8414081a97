"""A home holds a patch encoder beside the one that its classes use."""

import numpy as np
import pytest

from edge_sdk import Device, EncoderError, InputError
from edge_sdk.base.files import sha256_of
from edge_sdk.encoder.default import making
from edge_sdk.encoder.patches import MOST_TILES_IN_ALL, Tiling
from edge_sdk.encoder.runtime import Encoder
from tests import GOLDEN
from tests.commands import counts, records, sdk, teach
from tests.encoders import write_tiny_encoder
from tests.scenes import GRID, finds_exactly, teach_trays, tray, write_tiny_patch_encoder


def files(home):
    return sorted(file.stem for file in (home / "encoders" / "patches").iterdir())


def test_it_never_becomes_the_classes_encoder(open_device, tiny_encoder, tiny_patches, tmp_path):
    device = open_device(encoder=None)
    device.switch_patch_encoder(tiny_patches)
    assert (device.status().space, device.status().encoder) == (None, None)
    with pytest.raises(EncoderError, match="is no patch encoder"):
        device.switch_patch_encoder(tiny_encoder)
    for command in ("switch-encoder",), ("predict", "x.png", "--encoder"):
        result = sdk(*command, tiny_patches, "--home", tmp_path / "home", expect=1)
        assert "configure --patch-encoder" in result.stderr


def test_the_finder_outlasts_a_switch_and_a_roll_out(site, open_finder, tiny_patches, tmp_path):
    (device := open_finder("till")).join(site.enroll("till"))
    teach_trays(device, tmp_path / "set", range(6))
    device.switch_encoder(write_tiny_encoder(tmp_path / "other.onnx", seed=8))
    device.sync()
    before = device.status().space
    site.run("rollout", "stage", write_tiny_encoder(tmp_path / "next.onnx", seed=9))
    device.sync()
    site.run("rollout", "activate")
    device.sync()
    assert (device.status().space != before, counts(device)["red"]) == (True, 12)
    assert files(tmp_path / "till") == [sha256_of(tiny_patches)]
    picture, boxes = tray(50)
    assert finds_exactly(device.find(picture), boxes)


def test_another_learns_the_kept_frames_and_a_bad_one_changes_nothing(open_finder, tmp_path):
    teach_trays(device := open_finder(), tmp_path / "set", range(6))
    second = write_tiny_patch_encoder(tmp_path / "second.onnx", seed=7, dimensions=80)
    sdk("configure", "--patch-encoder", second, "--home", tmp_path / "home")
    (bad := tmp_path / "bad.onnx").write_bytes(second.read_bytes()[:500])
    with pytest.raises(EncoderError, match=r"bad\.onnx"):
        device.switch_patch_encoder(bad)
    assert files(tmp_path / "home") == [sha256_of(second)]
    picture, boxes = tray(50)
    assert finds_exactly(device.find(picture), boxes)


def test_each_keeps_its_role_when_the_database_is_lost(tmp_path, tiny_encoder, tiny_patches):
    with Device.open(home := tmp_path / "home", encoder=tiny_encoder) as device:
        device.switch_patch_encoder(tiny_patches)
        before = device.status()
    (home / "device.db").write_bytes(b"")
    sdk("doctor", "--start-afresh", "--home", home)
    with Device.open(home) as device:
        assert (device.status().space, device.status().patch_encoder) == (
            before.space,
            before.patch_encoder,
        )


def test_a_lost_one_is_asked_for_and_does_not_stop_forgetting(open_finder, open_device, tmp_path):
    first, *_ = teach_trays(open_finder(), tmp_path / "set", range(3)).frame_ids
    for file in (tmp_path / "home/encoders/patches").iterdir():
        file.unlink()
    (device := open_device()).forget_frame(first)
    with pytest.raises(EncoderError, match="patch encoder is missing"):
        device.find(tray(9)[0])
    assert len(device.frames()) == 2
    assert open_finder().find(tray(9)[0]).objects


def test_a_device_without_a_finder_makes_nothing(open_device, monkeypatch, tmp_path):
    monkeypatch.setattr(making, "checkpoint_file", None)
    teach(device := open_device(), "cat", 0, range(2))
    with pytest.raises(InputError) as raised:
        device.find(tray(0)[0])
    assert raised.value.kind == "no-finder"
    assert not (tmp_path / "home/encoders/patches").exists()


@pytest.mark.parametrize(("size", "tiles"), [((90, 90), 3), ((900, 100), 1), ((40, 9000), 4)])
def test_tiles_make_one_grid_that_shows_each_place_where_it_is(tiny_patches, size, tiles):
    encoder = Encoder.open(tiny_patches, patches=True)
    tiling = Tiling(encoder.info, size, tiles)
    assert min(tiling.rows, tiling.columns) == GRID + 14 * (tiles - 1)
    assert tiling.rows * tiling.columns <= MOST_TILES_IN_ALL * GRID**2
    (picture := tray(0, size=size, count=0)[0]).paste("white", (size[0] // 2, size[1] // 2, *size))
    grid = tiling.embed(encoder, picture)
    inner = grid[2:-2, 2:-2]
    bright = np.linalg.norm(inner - inner[-1, -1], axis=2) < 0.05
    ys, xs = np.nonzero(bright)
    assert bright[ys.min() :, xs.min() :].all()
    assert (xs.min() + 1, ys.min() + 1) == pytest.approx(
        (tiling.columns / 2, tiling.rows / 2), abs=1
    )


def test_a_stored_one_opens(open_device):
    (device := open_device()).switch_patch_encoder(GOLDEN / "encoder-v2.onnx")
    assert device.status().patch_encoder.startswith("tiny-patches-0")


@pytest.mark.slow
def test_the_default_one_is_made_at_first_use_and_follows_the_precision(
    default_encoder, open_device, tmp_path
):
    (device := open_device()).configure(precision="float32")
    device.learn_boxes(*tray(0))
    assert ", float32," in device.status().patch_encoder
    picture, boxes = tray(1)
    device.configure(precision="int8")
    assert len(device.find(picture).objects) == len(boxes)
    fetch = "fetch-encoder", "--patches", "--precision", "int8", "--json", "-o", tmp_path / "p.onnx"
    assert records(sdk(*fetch))[0]["space"] in device.status().patch_encoder
    assert files(tmp_path / "home") == [sha256_of(tmp_path / "p.onnx")]
