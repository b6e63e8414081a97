"""The product as a user gets it: installed outside the checkout, without torch."""

import json
import os
import re
import shlex
import subprocess
import sys
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from PIL import Image
from skimage import data

from benchmarks.services import free_port
from tests import ROOT
from tests.commands import eventually

pytestmark = pytest.mark.slow


def call(*command, expect=0, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == expect, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_a_git_url_installs_the_commands_and_data_of_the_wheel(wheel, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    url = f"git+{ROOT.as_uri().replace('//', '//localhost', 1)}"  # pip 23 wants a host.
    install = sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile"
    call(*install, "--target", tmp_path, f"edge-fewshot @ {url}")
    with zipfile.ZipFile(wheel) as archive:
        files = [name for name in archive.namelist() if not name.endswith(".py")]
    files += ["bin/edge-sdk", "bin/broker-server", "bin/exporter", "edge_sdk/device/__init__.py"]
    assert [name for name in files if not (tmp_path / name).exists()] == []


def test_a_fresh_install_learns_predicts_and_serves(tmp_path, wheel, default_encoder, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    url, tools = wheel.as_uri(), tmp_path / "venv" / "bin"
    call(sys.executable, "-m", "venv", "--without-pip", tools.parent)
    install = sys.executable, "-m", "pip", "--python", tools / "python", "install", "--no-compile"
    call(*install, f"edge-fewshot @ {url}")
    call(tools / "python", "-c", "import torch", expect=1)
    assert 'pip install ".[server]"' in call(tools / "broker-server", "run", expect=1).stderr
    building = call(tools / "exporter", "build", "conv4", "--output", "x.onnx", expect=1)
    assert 'pip install ".[exporter]"' in building.stderr

    for label, photo in (("cat", data.chelsea()), ("cup", data.coffee())):
        (tmp_path / "set" / label).mkdir(parents=True)
        for shot in range(3):
            Image.fromarray(photo[20 * shot :, 30 * shot :]).save(f"set/{label}/{shot}.jpg")
    Image.fromarray(data.chelsea()[:-30, :-50]).save("new.jpg")

    def sdk(*words, home="one", **options):
        return call(tools / "edge-sdk", *words, "--home", home, **options)

    offline = {**os.environ, "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    offline["XDG_CACHE_HOME"] = str(tmp_path / "empty-cache")
    assert "fetch-encoder" in sdk("learn", "set", env=offline, expect=1).stderr
    sdk("learn", "--class", "cat", "set/cat")
    sdk("learn", "--class", "cup", "set/cup", env=offline)
    assert json.loads(sdk("predict", "new.jpg", "--json", env=offline).stdout)["label"] == "cat"
    sdk("evaluate", "set", "--report", "report.html")

    call(*install, f"edge-fewshot[server] @ {url}")
    serving = [tools / "broker-server", "run", "--home", "server", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(serving, stdout=subprocess.PIPE, text=True) as server:
        try:
            fleet = server.stdout.readline().split()[-1]
            sdk("join", fleet)
            sdk("join", fleet, home="two")
            assert "new.jpg: cat" in sdk("predict", "new.jpg", home="two").stdout
        finally:
            server.terminate()
    assert server.returncode == 0


def test_the_demo_runs(default_encoder):
    assert "12 of 12 right" in call(sys.executable, ROOT / "examples" / "demo.py").stdout


def open_the_page(words, folder, environment):
    """With curl for a browser."""
    browser = "curl --silent --location --cookie-jar jar --output page.html %s"
    here = {"cwd": folder, "env": environment | {"BROWSER": browser}}
    with subprocess.Popen([*words, "--listen", "127.0.0.1:0"], **here) as server:
        try:
            eventually(lambda: any("Recognise" in one.read_text() for one in folder.glob("*.html")))
        finally:
            server.terminate()


def test_the_readmes_commands_and_program_run(tmp_path, default_encoder):
    readme, port = (ROOT / "README.md").read_text(encoding="utf-8"), free_port()
    readme = readme.replace("1883", str(port)).replace("8080", str(free_port()))
    lines = re.findall(r"^\$ (.*)", readme, re.MULTILINE)
    lines += "".join(re.findall(r"```sh\n(.*?)```", readme, re.DOTALL)).splitlines()
    (program,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    (tmp_path / "images").mkdir()
    for shot in range(5):
        Image.fromarray(data.chelsea()[9 * shot :, 9 * shot :]).save(
            tmp_path / f"images/{shot}.jpg"
        )
    Image.fromarray(data.chelsea()[:-30, :-50]).save(tmp_path / "photo.jpg")
    Image.fromarray(data.rocket()).save(tmp_path / "rocket.jpg")
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "XDG_DATA_HOME": str(tmp_path / "data"),
    }
    here, said = {"cwd": tmp_path, "env": environment}, []
    with ExitStack() as servers:
        for words in (shlex.split(line, comments=True) for line in lines):
            if words[-1] == "&":
                server = subprocess.Popen([*words[:-1], "--listen", f"127.0.0.1:{port}"], **here)
                servers.enter_context(server)
                servers.callback(server.terminate)
                eventually(lambda: (tmp_path / "data/edge-fewshot/server/server.json").exists())
            elif "serve" in words:
                open_the_page(words, tmp_path, environment)
            elif words[0] != "pip":
                said.append(call(*words, **here).stdout)
        assert said[0] in readme
        assert re.match("photo.jpg: cat .*\nrocket.jpg: unknown", said[1])
        assert said[-2].startswith("photo.jpg: cat")
        assert "/?ticket=" in said[-1]
        assert call(sys.executable, "-c", program, **here).stdout.startswith("cat 0.")
