"""Runs under the release: takes a command on each line, so that its imports are paid for once."""

import json
import sys

from click.testing import CliRunner

import broker_server.cli
import edge_sdk.cli

PROGRAMS = {"edge-sdk": edge_sdk.cli.main, "broker-server": broker_server.cli.main}

if __name__ == "__main__":
    print(edge_sdk.__file__, flush=True)
    for line in sys.stdin:
        program, *words = json.loads(line)
        result = CliRunner().invoke(PROGRAMS[program], words, catch_exceptions=False)
        print(json.dumps([result.exit_code, result.stdout, result.stderr]), flush=True)
