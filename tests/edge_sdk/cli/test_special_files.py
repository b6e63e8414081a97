import os
import stat
from pathlib import Path

import pytest
from typer.testing import CliRunner

from edge_sdk import Device, EdgeError
from tests.commands import PROGRAMS, sdk

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs named pipes")


@pytest.fixture(autouse=True)
def pipe(workplace):
    os.mkfifo("pipe")


@pytest.mark.parametrize(
    "call",
    [
        "edge-sdk learn tree --encoder pipe",
        "edge-sdk learn --class a pipe --encoder tiny.onnx",
        "edge-sdk predict pipe --encoder tiny.onnx",
        "edge-sdk switch-encoder pipe",
        "edge-sdk doctor --encoder pipe",
        "edge-sdk bench --encoder pipe",
        "edge-sdk unpack pipe",
        "edge-sdk join mqtts://127.0.0.1:1 --ca-file pipe",
        "broker-server run --listen 127.0.0.1:0 --cert-file pipe",
        "broker-server rollout stage pipe",
        "broker-server rounds start --checkpoint pipe",
        "exporter inspect pipe",
        "exporter quantize pipe -o copy.onnx",
        "exporter build conv4 --checkpoint pipe -o a.onnx",
    ],
)
def test_a_command_does_not_wait_on_a_pipe(call):
    program, *words = call.split()
    result = CliRunner().invoke(PROGRAMS[program], words, catch_exceptions=False)
    assert result.exit_code != 0
    assert "a pipe, not a" in result.stderr


def test_an_output_does_not_replace_a_pipe():
    sdk("learn", "tree", "--encoder", "tiny.onnx")
    assert "a pipe" in sdk("pack", "--output", "pipe", expect=2).stderr
    assert stat.S_ISFIFO(Path("pipe").stat().st_mode)


@pytest.mark.parametrize(("path", "kind"), [("pipe", "a pipe"), (os.devnull, "a device")])
def test_the_library_reads_only_regular_files(path, kind, open_device):
    device = open_device()
    for call in (
        lambda: Device.open("other", encoder=path),
        lambda: device.switch_encoder(path),
        lambda: device.predict(path),
        lambda: device.learn("a", path),
        lambda: device.join("mqtts://127.0.0.1:1", ca_file=path),
        lambda: device.join("mqtts://127.0.0.1:1", cert_file=path),
    ):
        with pytest.raises(EdgeError, match=f"{kind}, not a regular file"):
            call()
