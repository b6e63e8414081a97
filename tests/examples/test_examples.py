"""Each example, run as its first lines say."""

import configparser
import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pytest

from benchmarks.services import free_port, is_listening
from tests import ROOT
from tests.commands import counts, eventually, records, save_pictures, sdk, teach
from tests.edge_sdk.camera.films import CAT, DOG, Stream
from tests.encoders import picture

EXAMPLES = ROOT / "examples"
UNIT = ROOT / "deploy" / "edge-sdk-sync.service"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EDGE_SDK_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for label, kind in (("cat", CAT), ("dog", DOG)):
        save_pictures(Path("pets", label), kind, range(3))


@pytest.fixture
def device(open_device):
    """The home that the examples find, with the tiny encoder."""
    return open_device()


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@contextmanager
def running(*command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
    assert process.returncode == 0


def test_the_readme_lists_every_example():
    listing = (EXAMPLES / "README.md").read_text(encoding="utf-8")
    names = [path.name for path in EXAMPLES.iterdir() if path.name[0].islower()]
    assert names
    assert [name for name in names if f"({name}" not in listing] == []


def test_the_till_asks_once_about_a_new_product(device):
    teach(device, "dog", DOG, range(5))
    photos = "pets/dog/0.png", "pets/cat/0.png", "missing.png", "pets/cat/1.png"
    result = run("python", EXAMPLES / "embedded.py", *photos, input="\ncat\n")
    question = "What is in pets/cat/0.png? (dog?) "
    assert result.stdout == f"Ringing up dog.\n{question * 2}Ringing up cat.\nRinging up cat.\n"
    assert "missing.png" in result.stderr
    assert counts(device) == {"cat": 1, "dog": 5}


@pytest.mark.parametrize("name", ["embedded.py", "opencv_loop.py", "asyncio_service.py"])
def test_without_arguments_an_example_says_how_to_run_it(name):
    done = subprocess.run(["python", EXAMPLES / name], capture_output=True, text=True, check=False)
    assert (done.returncode, f"python examples/{name}" in done.stderr) == (1, True)


def test_the_opencv_loop_does_not_hide_a_failed_lesson_while_the_camera_runs(device):
    Path("pets", "bat").mkdir()
    with closing(Stream(picture(DOG, 9))) as stream:
        command = ["python", EXAMPLES / "opencv_loop.py", stream.url, "pets"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert "Nothing to learn for 'bat'" in done.stderr


def test_the_opencv_loop_sees_what_its_other_thread_teaches(device):
    Path("pets", ".thumbnails").mkdir()
    with (
        closing(Stream(picture(DOG, 9))) as stream,
        running("python", EXAMPLES / "opencv_loop.py", stream.url, "pets") as loop,
    ):
        assert "I see dog.\n" in loop.stdout
        stream.pixels = picture(CAT, 9)
        assert "I see cat.\n" in loop.stdout
        stream.pixels = None
        loop.wait()


def test_the_asyncio_service_learns_predicts_and_explains(device):
    def post(path, body):
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", path, body)
            response = connection.getresponse()
            return response.status, json.load(response)

    with running("python", EXAMPLES / "asyncio_service.py", port := free_port()) as service:
        eventually(lambda: is_listening(port) or service.poll() is not None)
        for photo in Path("pets").glob("*/[01].png"):
            assert post(f"/classes/{photo.parent.name}", photo.read_bytes())[1]["example_ids"]
        assert post("/predict", Path("pets/cat/2.png").read_bytes())[1]["label"] == "cat"
        status, answer = post("/predict", b"no image")
        assert status == 400
        assert "not a JPEG" in answer["error"]


@pytest.mark.slow
def test_a_custom_backbone_becomes_a_devices_encoder():
    assert "64 dimensions" in run("python", EXAMPLES / "custom_backbone.py", "own.onnx").stdout
    sdk("learn", "--encoder", "own.onnx", "pets")
    assert {one["label"] for one in records(sdk("predict", "--json", "pets/dog"))} == {"dog"}


@pytest.mark.slow
def test_a_bundle_installs_and_learns_without_a_network(tmp_path, default_encoder):
    run(EXAMPLES / "air_gapped" / "bundle.sh", "on a stick")
    nowhere = f"http://127.0.0.1:{free_port()}"
    offline = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path / "no-caches"),
        "PIP_COMPILE": "0",  # Which halves the time.
        **dict.fromkeys(("http_proxy", "https_proxy", "PIP_INDEX_URL", "HF_ENDPOINT"), nowhere),
    }
    advice = run("sh", "on a stick/install.sh", tmp_path / "opt", env=offline).stdout
    shutil.rmtree("on a stick")
    Path("pets/cat").rename("images")
    assert "cat from 3 images" in run(*advice.splitlines()[-1].split(), env=offline).stdout
    assert ": cat" in run("opt/bin/edge-sdk", "predict", "images/0.png", env=offline).stdout


def test_the_units_command_syncs_until_it_is_stopped(site, member, device):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(UNIT)
    program, *words = shlex.split(unit["Service"]["ExecStart"])
    device.join(site.enroll("service"))
    teach(other := member(site, "other"), "cat", CAT, range(3))
    other.sync()
    with running(Path(program).name, *words):
        eventually(lambda: counts(device) == {"cat": 3})


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("file", [UNIT, UNIT.with_stem("edge-sdk-serve")], ids=["sync", "serve"])
def test_systemd_finds_no_fault_in_the_unit(file):
    def complaints(text):
        Path(UNIT.name).write_text(text)
        result = run("systemd-analyze", "verify", f"./{UNIT.name}")
        return set((result.stdout + result.stderr).splitlines())

    # systemd exits 0 on most faults, names the unit in only some, and also judges the host's units.
    of_the_host = complaints(f"[Service]\nExecStart={sys.executable}\n")
    unit = file.read_text().replace("/opt/edge-sdk", sys.prefix)
    assert complaints(unit) - of_the_host == set()
    assert complaints(unit.replace("Restart=", "Restrat=")) - of_the_host
    assert complaints(unit.replace("User=edge", "User=two words")) - of_the_host


@pytest.mark.slow
def test_counting_parts(default_encoder):
    said = run(sys.executable, EXAMPLES / "count_parts.py").stdout
    (found,) = records(sdk("find", "tray.jpg", "--json"))
    assert (f"holds {len(found['objects'])} parts" in said, len(found["counts"])) == (True, 3)


def test_inspecting_parts(default_encoder):
    good, torn = run(sys.executable, EXAMPLES / "inspect_parts.py").stdout.splitlines()
    assert (good, torn.startswith("torn/25.jpg: fail (")) == ("good/20.jpg: pass", True)


def test_the_pi_example_follows_frames_with_four_channels(device):
    teach(device, "cat", CAT, range(3))
    Path("picamera2.py").write_text(
        "import numpy as np, contextlib\n"
        "from PIL import Image\n"
        "class Picamera2(contextlib.ExitStack):\n"
        "    def start(self): self.frame = Image.open('pets/cat/0.png').convert('RGBX')\n"
        "    def capture_array(self): return np.asarray(self.frame)\n"
    )
    program = f"import runpy; runpy.run_path({str(EXAMPLES / 'pi_camera.py')!r}, None, '__main__')"
    with subprocess.Popen(["python", "-c", program], stdout=subprocess.PIPE, text=True) as process:
        first = process.stdout.readline()
        process.kill()
    assert first == "cat\n"
