import signal
import subprocess
import sys
from dataclasses import replace

import onnx
import pytest

from edge_sdk import EncoderError, SyncError
from edge_sdk.encoder.default.making import fetch_default
from edge_sdk.encoder.metadata import read_info
from tests.commands import counts, eventually, records, teach
from tests.encoders import picture, write_tiny_encoder

BALLAST_BYTES = 1_000_000

KILLED_IN_MID_DOWNLOAD = """if True:
    import os, sys
    from edge_sdk import Device

    def progress(task, done, total):
        if task.startswith("Downloading") and done > total / 2:
            os.kill(os.getpid(), 9)

    Device.open(sys.argv[1]).sync(progress=progress)
"""


@pytest.fixture
def new_encoder(tmp_path):
    path = tmp_path / "new.onnx"
    return write_tiny_encoder(path, seed=1, dimensions=48, ballast_bytes=BALLAST_BYTES)


def relabelled(encoder, path, **changes):
    model = onnx.load(encoder)
    onnx.helper.set_model_props(model, replace(read_info(encoder), **changes).to_metadata())
    onnx.save(model, path)
    return path


def move_a_fleet(site, devices, folder, new_encoder, images):
    """Stage, lose a device in mid-download, activate without another, catch up, and roll back."""
    steady, killed, away = devices.values()
    old_space, new_space = steady.status().space, read_info(new_encoder).space
    for label, device in zip(images, devices.values(), strict=True):
        device.learn(label, images[label][:-1])
    for device in (steady, killed, away) * 2:
        device.sync()
    expected = {label: len(shots) - 1 for label, shots in images.items()}

    def check(device, space):
        assert (device.status().space, counts(device)) == (space, expected)
        for label, shots in images.items():
            assert device.predict(shots[-1], threshold=0).label == label

    site.run("rollout", "stage", new_encoder)
    steady.start_sync()
    steady.sync()
    dying = subprocess.run([sys.executable, "-c", KILLED_IN_MID_DOWNLOAD, folder / "killed"])
    assert dying.returncode == -signal.SIGKILL
    before = killed.status().bytes_received
    killed.sync()
    assert killed.status().bytes_received - before < 0.6 * new_encoder.stat().st_size
    check(steady, old_space)

    (status,) = records(site.run("rollout", "status", "--json"))
    assert (status["staged"], status["devices_ready"], status["devices"]) == (new_space, 2, 3)
    missing = list(images)[-1]
    assert [one["label"] for one in status["coverage"] if not one["covered"]] == [missing]
    assert missing in site.run("rollout", "activate", expect=1).stderr
    site.run("rollout", "activate", "--force")
    eventually(lambda: steady.status().space == new_space)

    for device in (away, killed, steady):
        device.sync()
        check(device, new_space)
    assert site.counts() == expected

    first = next(iter(images))
    steady.learn(first, images[first][-1])
    expected[first] += 1
    site.run("rollout", "rollback")
    site.run("rollout", "rollback", expect=1)
    eventually(lambda: steady.status().space == old_space)
    for device in (steady, killed, away):
        device.sync()
        check(device, old_space)


def test_a_fleet_moves_and_moves_back_with_every_class(any_site, member, tmp_path, new_encoder):
    devices = {name: member(any_site, name) for name in ("steady", "killed", "away")}
    images = {f"class {kind}": [picture(kind, n) for n in range(4 + kind)] for kind in range(3)}
    move_a_fleet(any_site, devices, tmp_path, new_encoder, images)


@pytest.mark.slow
def test_a_fleet_moves_from_resnet_to_dinov2(site, member, tmp_path):
    from skimage import data

    import exporter
    from exporter.quantising.copies import quantize

    resnet, dinov2, int8 = (tmp_path / f"{name}.onnx" for name in ("resnet", "dinov2", "int8"))
    exporter.build("timm:resnet18.a1_in1k", resnet, size=112)
    fetch_default(dinov2, size=112)
    quantize(dinov2, int8, precision="int8")  # A quarter of the chunks to send to each device.
    devices = {name: member(site, name, encoder=resnet) for name in ("steady", "killed", "away")}
    photos = {"cat": data.chelsea(), "cup": data.coffee(), "rocket": data.rocket()}
    images = {name: [photo[9 * n :, 12 * n :] for n in range(4)] for name, photo in photos.items()}
    move_a_fleet(site, devices, tmp_path, int8, images)


def test_a_new_device_gets_the_fleets_encoder(site, member, tiny_encoder, new_encoder):
    teacher = member(site, "teacher", encoder=new_encoder)
    teach(teacher, "cat", 0, range(3))
    teacher.sync()
    bare = member(site, "bare", encoder=None)
    with pytest.raises(EncoderError, match="rollout stage"):
        bare.predict(picture(0, 9))
    site.run("rollout", "stage", new_encoder)
    assert bare.predict(picture(0, 9)).label == "cat"

    foreign = member(site, "foreign", encoder=tiny_encoder)
    teach(foreign, "dog", 1, range(2))
    foreign.sync()
    assert site.counts() == counts(foreign) == {"cat": 3, "dog": 2}


def test_an_app_that_names_its_first_encoder_starts_until_it_leaves(
    site, member, open_device, new_encoder, caplog
):
    device = member(site, "till")
    taught = teach(device, "cat", 0, range(3))
    device.sync()
    site.run("rollout", "stage", new_encoder)
    device.sync()
    device.forget_example(taught.example_ids[0])  # Edits hold in every space.
    device.sync()
    site.run("rollout", "activate")
    device.sync()
    restarted = open_device("till")
    assert (restarted.status().encoder, counts(restarted)) == ("tiny-1", {"cat": 2})
    assert "Using the fleet's encoder" in caplog.text
    device.leave()
    with pytest.raises(EncoderError, match="switch encoders"):
        open_device("till")


def test_a_copy_that_fails_its_probe_gives_way_to_the_next(site, member, tmp_path, new_encoder):
    device = member(site, "till")
    teach(device, "cat", 0, range(3))
    device.sync()
    probe = tuple(reversed(read_info(new_encoder).probe))
    site.run("rollout", "stage", relabelled(new_encoder, tmp_path / "bad.onnx", probe=probe))
    device.sync()
    assert "No copy" in device.status().warning
    assert "No copy" in site.run("rollout", "status").stdout
    site.run("rollout", "activate", "--force")
    with pytest.raises(SyncError, match="No copy"):
        device.sync()
    assert device.predict(picture(0, 9)).label == "cat"

    for_npu = relabelled(new_encoder, tmp_path / "npu.onnx", precision="qdq", target="qnn")
    for_cpu = relabelled(new_encoder, tmp_path / "cpu.onnx", precision="int8")
    site.run("rollout", "stage", for_npu, for_cpu)
    device.sync()
    in_use = device._encoders.info_for(device.status().space)
    assert (in_use.precision, site.counts()) == ("int8", {"cat": 3})


def test_a_damaged_download_starts_again(site, member, tmp_path, new_encoder):
    device = member(site, "till")
    device.sync()
    site.run("rollout", "stage", new_encoder)
    (staged,) = (site.home / "encoders").iterdir()
    (tmp_path / "till" / "encoders" / f"{staged.stem}.partial").write_bytes(b"left by a power cut")
    device.sync()
    assert (tmp_path / "till" / "encoders" / staged.name).read_bytes() == new_encoder.read_bytes()
    (tmp_path / "till" / "encoders" / staged.name).write_bytes(b"worn out")
    device.sync()
    assert (tmp_path / "till" / "encoders" / staged.name).read_bytes() == new_encoder.read_bytes()


def test_examples_without_pictures_follow_once_taught_again(site, member, new_encoder):
    device = member(site, "till")
    device.configure(keep_pictures=False)
    teach(device, "cat", 0, range(3))
    device.sync()
    site.run("rollout", "stage", new_encoder)
    device.sync()
    assert "cat" in site.run("rollout", "activate", expect=1).stderr
    site.run("rollout", "activate", "--force")
    device.sync()
    assert counts(device) == {}
    assert "3 of cat" in device.status().warning
    assert teach(device, "cat", 0, range(3)).example_ids == ()
    device.sync()
    assert site.counts() == {"cat": 3}


def test_calling_off_a_staged_encoder_frees_the_disk(
    site, member, tmp_path, tiny_encoder, new_encoder
):
    device = member(site, "till")
    device.sync()
    assert "space" in site.run("rollout", "stage", new_encoder, tiny_encoder, expect=1).stderr
    site.run("rollout", "stage", new_encoder)
    device.sync()
    assert len(list((tmp_path / "till" / "encoders").iterdir())) == 2
    site.run("rollout", "rollback")
    device.sync()
    assert len(list((tmp_path / "till" / "encoders").iterdir())) == 1
    assert not list((site.home / "encoders").iterdir())
    assert "no roll-out" in site.run("rollout", "rollback", expect=1).stderr
