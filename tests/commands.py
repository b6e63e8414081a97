"""Calling the product's commands: inside the test's process for speed, or as real processes."""

import json
import subprocess
import sys
import time

import typer
from PIL import Image
from typer.core import TyperGroup
from typer.testing import CliRunner

import broker_server.cli
import edge_sdk.cli
import exporter.cli
from tests.encoders import picture
from tests.shapes import check_output

PROGRAMS = {
    "edge-sdk": edge_sdk.cli.main,
    "broker-server": broker_server.cli.main,
    "exporter": exporter.cli.main,
}


def every_command():
    """Each program, group and command, hidden ones too, by its name: "broker-server rounds start".

    The values are contexts: `.command` has the help and the `params`, `.get_help()` is what
    `--help` prints, and `.get_usage()` its first line.
    """

    def walk(word, command, parent=None):
        context = typer.Context(command, parent, word, **command.context_settings)
        yield context.command_path, context
        if isinstance(command, TyperGroup):
            for inner in command.list_commands(context):
                yield from walk(inner, command.get_command(context, inner), context)

    return {
        name: context
        for program, app in PROGRAMS.items()
        for name, context in walk(program, typer.main.get_command(app))
    }


def invoke(program, words, stdin=None):
    words = list(map(str, words))
    result = CliRunner().invoke(PROGRAMS[program], words, stdin, catch_exceptions=False)
    if "--json" in words and result.exit_code == 0:
        check_output([program, *words], result.stdout)
    return result


def _expecting(program, words, expect, stdin):
    result = invoke(program, words, stdin)
    assert result.exit_code == expect, result.output
    return result


def sdk(*words, expect=0, stdin=None):
    return _expecting("edge-sdk", words, expect, stdin)


def operator(*words, expect=0, stdin=None):
    return _expecting("broker-server", words, expect, stdin)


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


def changes(result):
    """What `watch` printed before the line that says it stopped."""
    *lines, last = records(result)
    assert last["stopped"]
    return lines


def counts(device):
    return {known.label: known.count for known in device.classes()}


def eventually(condition, timeout_s=60):
    """Wait for something that another thread or process does. The limit only ends a failure."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result
