"""The tutorial, followed from its own text with the default encoder."""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from benchmarks.services import free_port
from tests import ROOT

pytestmark = pytest.mark.slow

# What to type, and after any prose the output that the reader is shown; or a key to press.
STEP = re.compile(
    r"```sh\n(?P<typed>.*?)```(?:(?:(?!```).)*```text\n(?P<shown>.*?)```)?|Ctrl-C", re.DOTALL
)
SCORE = re.compile(r"(?<=score )\d\.\d+")
SENT = re.compile(r"[\d,]+(?= bytes)")
# These depend on whether the server has published its new metric yet.
UNSTEADY = re.compile(r"[\d,]+(?= received)|(?<= for )\w+(?=\))")
# tests/project/test_install.py installs the package; here it is installed already.
INSTALLING = re.compile(r"^(python3 -m venv |\. \.venv|pip install ).*\n", re.MULTILINE)


def assert_alike(printed, shown):
    """The same words, with nearly the same scores and bytes sent."""

    def words(text):
        return UNSTEADY.sub("N", SENT.sub("N", SCORE.sub("N", text)))

    def numbers(pattern, text):
        return [float(number.replace(",", "")) for number in pattern.findall(text)]

    assert words(printed) == words(shown)
    assert numbers(SCORE, printed) == pytest.approx(numbers(SCORE, shown), abs=0.05)
    assert numbers(SENT, printed) == pytest.approx(numbers(SENT, shown), rel=0.25)


def test_the_reader_sees_what_the_tutorial_shows(tmp_path, default_encoder):
    page = (ROOT / "docs" / "guide" / "tutorial.md").read_text(encoding="utf-8")
    page = page.replace("1883", str(free_port())).replace("~/", f"{tmp_path}/")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    terminal = {"env": {**os.environ, "PATH": path}, "text": True, "stdout": subprocess.PIPE}
    folder, server, compared = tmp_path, None, 0
    with ExitStack() as servers:
        for step in STEP.finditer(page):
            if step["typed"] is None:
                server.send_signal(signal.SIGINT)
                assert server.wait(timeout=60) == 0
                continue
            typed = INSTALLING.sub("", step["typed"])
            if typed.startswith("broker-server run"):
                server = subprocess.Popen(["bash", "-c", f"exec {typed}"], cwd=tmp_path, **terminal)
                servers.enter_context(server)
                servers.callback(server.terminate)
                printed = server.stdout.readline()
                assert "ready" in printed
            else:
                done = subprocess.run(["bash", "-ec", f"{typed}pwd"], cwd=folder, **terminal)
                assert done.returncode == 0, typed
                *lines, last = done.stdout.splitlines(keepends=True)
                printed, folder = "".join(lines), last.strip()
            if step["shown"]:
                assert_alike(printed, step["shown"])
                compared += 1
    assert compared == page.count("```text") > 0
