"""Calling the product's commands: inside the test's process for speed, or as real processes."""

import json
import subprocess
import sys
import time

from click.testing import CliRunner
from PIL import Image

import broker_server.cli
import edge_sdk.cli
from tests.encoders import picture


def _invoke(program, words, expect, stdin):
    result = CliRunner().invoke(program, list(map(str, words)), stdin, catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result


def sdk(*words, expect=0, stdin=None):
    return _invoke(edge_sdk.cli.main, words, expect, stdin)


def operator(*words, expect=0, stdin=None):
    return _invoke(broker_server.cli.main, words, expect, stdin)


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def spawn(module, *words, **options):
    return subprocess.Popen([sys.executable, "-m", module, *map(str, words)], **options)


def save_pictures(folder, kind, shots):
    folder.mkdir(parents=True, exist_ok=True)
    for shot in shots:
        Image.fromarray(picture(kind, shot)).save(folder / f"{shot}.png")
    return folder


def teach(device, label, kind, shots, **options):
    return device.learn(label, [picture(kind, shot) for shot in shots], **options)


def counts(device):
    return {known.label: known.count for known in device.classes()}


def eventually(condition, timeout_s=60):
    """Wait for something that another thread or process does. The limit only ends a failure."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result
