"""What the three programs have in common."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from importlib.metadata import version
from typing import Annotated

import pytest
from typer import Option
from typer.testing import CliRunner

from edge_sdk.cli.console import say
from edge_sdk.cli.console.groups import From
from edge_sdk.cli.console.programs import command
from edge_sdk.cli.console.vendored import Failure
from tests import ROOT
from tests.commands import PROGRAMS, every_command, operator, sdk


def call(line, **options):
    program, *words = line.split()
    return CliRunner().invoke(
        PROGRAMS[program], words, prog_name=program, catch_exceptions=False, **options
    )


def test_the_walk_reaches_lazy_and_nested_commands():
    assert {"edge-sdk predict", "broker-server rounds start", "exporter"} < set(every_command())


@pytest.mark.parametrize("name", every_command())
def test_help_is_plain_and_has_an_example(name):
    shown = call(f"{name} -h").stdout
    assert shown.startswith(f"Usage: {name} [OPTIONS]")
    assert re.search(rf"Examples?:\n(    .*\n)*    {name}\b", shown)
    assert not re.search(r"[│{]|<[a-z]+[>| ]|Arguments:", shown)


@pytest.mark.parametrize("program", PROGRAMS)
def test_version(program):
    assert call(f"{program} --version").stdout == f"{program}, version {version('edge-fewshot')}\n"


def test_a_failure_is_one_message_or_for_a_caller_in_python_an_exception():
    assert re.fullmatch("Error: There is no device .*\n", call("edge-sdk status --home x").stderr)
    with pytest.raises(Failure, match="There is no device home"):
        PROGRAMS["edge-sdk"](["status", "--home", "x"], standalone_mode=False)


def test_a_mistyped_command_gets_a_suggestion():
    assert "Did you mean 'predict'?" in sdk("predcit", expect=2).stderr


def test_ctrl_c_is_exit_1(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("edge_sdk.Device.status", interrupt)
    assert sdk("status", expect=1).stderr == "\nAborted!\n"


def test_a_question_stays_out_of_the_results():
    words = [sys.executable, "-m", "broker_server", "enroll", "till"]
    operator("enroll", "till")
    asked = subprocess.run(words, input="y\n", capture_output=True, text=True)
    assert "Go on?" in asked.stderr
    assert asked.stdout.startswith("mqtt://till:")


def test_groups_of_options_nest_and_keep_a_dataclasss_defaults():
    @dataclass
    class Box:
        width: int = 1
        depth: int = 2
        private: int = 3

    def stack(box: Annotated[Box, From(Box, depth=Option("--deep"), width=Option())], high=1):
        return [box] * int(high)

    @command()
    def show(boxes: Annotated[list, From(stack)]):
        say(str([(box.width, box.depth, box.private) for box in boxes]))

    assert CliRunner().invoke(show, "--deep 5 --high 2").stdout == "[(1, 5, 3), (1, 5, 3)]\n"
    flags = re.findall(r"--\w+", CliRunner().invoke(show, "--help").stdout)
    assert flags == ["--deep", "--width", "--high", "--help"]


def completions(shell, line):
    """Ask as that shell's script does."""
    program = line.split()[0]
    asking = {
        f"_{program}_COMPLETE".replace("-", "_").upper(): f"complete_{shell}",
        "COMP_WORDS": line,
        "COMP_CWORD": str(line.count(" ")),
        "_TYPER_COMPLETE_ARGS": line,
        "_TYPER_COMPLETE_FISH_ACTION": "get-args",
    }
    offers = call(program, env=asking).stdout
    return re.findall(r'(?:\(\(|^)"(.*?)"' if shell == "zsh" else r"^\S+", offers, re.MULTILINE)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("edge-sdk pre", "predict"),
        ("edge-sdk learn --home new --thr", "--threads"),
        ("edge-sdk configure --classifier ", "metric euclidean"),
        ("edge-sdk predict ", ""),
        ("broker-server ro", "rollout rounds"),
        ("broker-server rounds start --home new --dead", "--deadline"),
        ("exporter ", "build federate inspect quantize train"),
        ("exporter build conv4 --pool a", "average"),
    ],
)
def test_completion_offers_commands_flags_and_choices(shell, line, offers, tmp_path):
    before = set(tmp_path.iterdir())
    assert completions(shell, line) == offers.split()
    assert set(tmp_path.iterdir()) == before


def test_every_flag_is_completed_whatever_its_help_holds():
    """For zsh and fish, typer passes the help through rich."""
    for name, context in every_command().items():
        options = [one for one in context.command.params if one.param_type_name == "option"]
        flags = {flag for one in options for flag in (*one.opts, *one.secondary_opts)}
        assert set(completions("zsh", f"{name} -")) == {*flags, "-h", "--help"}


@pytest.mark.skipif(os.name != "posix" or not shutil.which("bash"), reason="needs bash")
def test_bash_completes_with_the_script_that_is_shown():
    script = """
        eval "$(edge-sdk --show-completion)"
        COMP_WORDS=(edge-sdk fetch-encoder --precision f) COMP_CWORD=3
        _edge_sdk_completion edge-sdk
        echo "${COMPREPLY[@]}"
    """
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    environment = {**os.environ, "PATH": path, "PYTHONPATH": str(ROOT)}
    assert subprocess.check_output(["bash", "-c", script], env=environment) == b"float32\n"


def test_one_module_imports_typers_private_names_and_none_imports_click():
    private = re.compile(r"^\s*(from|import) (click\b|typer\._|typer import _)", re.MULTILINE)
    folders = "edge_sdk", "broker_server", "exporter", "benchmarks", "examples"
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    found = [file.name for file in files if private.search(file.read_text("utf-8"))]
    assert found == ["vendored.py"]
