"""Run by .ci/boards: an emulated device learns, predicts and syncs beside a native one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from edge_sdk import Device
from edge_sdk.base.files import sha256_of
from edge_sdk.encoder.default.making import fetch_default
from exporter.photographs import photographs
from tests import ROOT

# onnxruntime chooses its kernels by the core that /proc/cpuinfo names.
ARM_CORES = {"cortex-a76": ("0xd0b", "fphp asimdhp asimddp"), "cortex-a53": ("0xd03", "")}
CPUINFO = """processor\t: {number}
Features\t: fp asimd {features}
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: {part}
CPU revision\t: 0

"""


def emulator(core, folder):
    """The command that starts Python on that core, and the folders that it imports from."""
    if core not in ARM_CORES:
        return ["qemu-x86_64", "-cpu", core, sys.executable], [ROOT]
    unpacked, root = Path(os.environ["EDGE_FEWSHOT_BOARDS"], "root"), folder / "root"
    (root / "proc").mkdir(parents=True)
    for name in ("usr", "lib"):
        (root / name).symlink_to(unpacked / name)
    part, features = ARM_CORES[core]
    cores = (CPUINFO.format(number=n, part=part, features=features) for n in range(os.cpu_count()))
    (root / "proc" / "cpuinfo").write_text("".join(cores))
    command = ["qemu-aarch64", "-cpu", core, "-L", root, root / "usr/bin/python3"]
    return command, [ROOT, unpacked / "wheels"]


@pytest.mark.parametrize("core", [*ARM_CORES, "Haswell"])
def test_an_emulated_device_agrees_with_a_native_one(core, default_encoder, site, tmp_path):
    python, paths = emulator(core, tmp_path)
    environment = {name: os.environ[name] for name in ("HOME", "PATH", "ORT_DISABLE_TELEMETRY")}
    environment["PYTHONPATH"] = os.pathsep.join(map(str, paths))

    def board(*words):
        command = [*python, "-m", "edge_sdk", *words, "--home", tmp_path / "board", "--json"]
        done = subprocess.run(list(map(str, command)), env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return list(map(json.loads, done.stdout.splitlines()))

    photos = [tmp_path / f"{number}.png" for number in range(3)]
    for photo, file in zip(photographs(), photos, strict=False):
        photo.save(file)
    with Device.open(tmp_path / "native", encoder=default_encoder) as native:
        native.learn("first", photos[0])
        native.join(site.enroll("native"))
        native.sync()

        board("configure", "--precision", "int8")
        board("learn", "--class", "second", photos[1])
        board("join", site.enroll("board"))
        assert [one["label"] for one in board("predict", photos[0])] == ["first"]
        native.sync()
        assert native.predict(photos[1]).label == "second"

        fetch_default(int8 := tmp_path / "int8.onnx", precision="int8")
        assert [file.stem for file in (tmp_path / "board/encoders").iterdir()] == [sha256_of(int8)]
        expected = np.array(list(map(native.embed, photos)))
    in_int8 = [one["vector"] for one in board("embed", *photos)]
    (in_float32,) = board("embed", photos[0], "--encoder", default_encoder)
    cosines = (in_int8 * expected).sum(axis=1).min(), in_float32["vector"] @ expected[0]
    print("{}: int8 {:.4f}, float32 {:.6f}".format(core, *cosines))
    assert (cosines[0] >= 0.985, cosines[1] >= 0.9999) == (True, True)
