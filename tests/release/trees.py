"""The commands of the release and of this tree, behind one interface."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.services import is_listening
from tests import ROOT
from tests.commands import eventually, operator, records, sdk

RELEASE = "b81ed49566506fcebe5fa2e72a2db7b966198bf9"


def install_release(folder):
    """From this checkout's history, into `folder / "site"`. It uses this tree's dependencies."""
    source = folder / "source"
    source.mkdir(parents=True, exist_ok=True)
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        lack = f"the commit {RELEASE}: {archive.stderr.decode(errors='replace')}"
        assert "CI" not in os.environ, f"CI must have {lack}"
        pytest.skip(f"this checkout lacks {lack}")
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    install = sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"
    subprocess.run([*install, "--target", folder / "site", source], check=True)


class ThisTree:
    sdk, operator = staticmethod(sdk), staticmethod(operator)

    def spawn(self, *words, **options):
        return subprocess.Popen([sys.executable, *map(str, words)], text=True, **options)

    @contextmanager
    def serving(self, home, port):
        words = "run", "--home", home, "--listen", f"127.0.0.1:{port}", "--require-credentials"
        with self.spawn("-m", "broker_server", *words, stdout=subprocess.PIPE) as server:
            try:
                assert "ready" in server.stdout.readline()
                yield
            finally:
                server.terminate()
        eventually(lambda: not is_listening(port))

    def ask(self, command, home, *words):
        """A device's answer, in JSON."""
        return records(self.sdk(command, *words, "--home", home, "--json"))

    def counts(self, home):
        return {one["label"]: one["count"] for one in self.ask("classes", home)}

    def survey(self, command, home):
        """The server's answer, in JSON."""
        return records(self.operator(*command.split(), "--home", home, "--json"))

    def fleet_counts(self, home):
        return {one["label"]: one["count"] for one in self.survey("classes", home)}


class Release(ThisTree):
    def __init__(self, folder):
        self._folder = folder
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._shell = self.spawn(Path(__file__).with_name("shell.py"), **pipes)
        assert self._shell.stdout.readline().startswith(str(folder / "site"))

    def close(self):
        self._shell.communicate()

    def spawn(self, *words, **options):
        environment = {**os.environ, "PYTHONPATH": str(self._folder / "site")}
        return super().spawn(*words, cwd=self._folder, env=environment, **options)

    def sdk(self, *words, expect=0):
        return self._run("edge-sdk", words, expect)

    def operator(self, *words, expect=0):
        return self._run("broker-server", words, expect)

    def write_tiny_encoders(self, *paths):
        """With the metadata of the release, and each in a space of its own."""
        program = (
            "import sys; from source.tests.encoders import write_tiny_encoder as write\n"
            "for seed, path in enumerate(sys.argv[1:]): write(path, seed=seed)"
        )
        assert self.spawn("-c", program, *paths).wait() == 0

    def _run(self, program, words, expect):
        print(json.dumps([program, *map(str, words)]), file=self._shell.stdin, flush=True)
        status, stdout, stderr = json.loads(self._shell.stdout.readline())
        assert status == expect, stdout + stderr
        return SimpleNamespace(stdout=stdout, stderr=stderr)
