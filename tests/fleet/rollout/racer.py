"""What each of two processes does to run a command at the same instant as the other."""

import os
from importlib import import_module

from typer.testing import CliRunner

_start = []


def share_a_barrier(barrier):
    _start.append(barrier)


def run_with_another(program, words, folder):
    os.chdir(folder)
    main = import_module(f"{program}.cli").main
    _start[0].wait(120)
    result = CliRunner().invoke(main, [*words, "--home", "home"], catch_exceptions=False)
    return result.exit_code, result.output
