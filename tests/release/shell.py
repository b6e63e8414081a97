"""Runs under the release: takes a command on each line, so that its imports are paid for once."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout

import broker_server.cli
import edge_sdk.cli

PROGRAMS = {"edge-sdk": edge_sdk.cli.main, "broker-server": broker_server.cli.main}


def run(program, *words):
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        try:
            PROGRAMS[program](words)
        except SystemExit as end:
            return end.code, stdout.getvalue(), stderr.getvalue()


if __name__ == "__main__":
    print(edge_sdk.__file__, flush=True)
    lines, sys.stdin = sys.stdin, io.StringIO()  # A command that asks must not eat the next line.
    for line in lines:
        print(json.dumps(run(*json.loads(line))), flush=True)
