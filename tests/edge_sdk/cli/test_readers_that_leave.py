import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.commands import records, sdk, spawn

LEARN = "learn", "tree", "--encoder", "tiny.onnx", "--home", "home"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's pipes and devices")


@contextmanager
def unread_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        yield pipe


def finish(module, *words, stdout, stderr=subprocess.PIPE):
    process = spawn(module, *words, stdout=stdout, stderr=stderr, text=True)
    remarks = process.communicate(timeout=120)[1]
    return process.returncode, remarks


def classes():
    return len(records(sdk("classes", "--json", "--home", "home")))


def test_learn_finishes_when_nobody_reads_its_results_or_its_remarks():
    Path("tree/class-0/broken.png").touch()  # For a remark, and for a logged warning.
    Path("tree/loose.png").touch()
    with unread_pipe() as pipe:
        assert finish("edge_sdk", *LEARN, stdout=pipe, stderr=pipe)[0] == 0
    assert classes() == 5


@on_linux
def test_learn_finishes_when_its_output_has_no_room_and_says_so():
    with Path("/dev/full").open("wb") as full:
        status, remarks = finish("edge_sdk", *LEARN, stdout=full)
    assert (status, classes()) == (1, 5)
    assert remarks.endswith("The work is done, but its output is lost: No space left on device.\n")


def test_predict_ends_quietly_at_the_first_answer_that_nobody_reads():
    sdk(*LEARN)
    Path("tree/class-4/broken.png").touch()
    with unread_pipe() as pipe:
        assert finish("edge_sdk", "predict", "tree", "--home", "home", stdout=pipe) == (1, "")


def test_enroll_says_that_secrets_are_lost():
    with unread_pipe() as pipe:
        status, remarks = finish("broker_server", "enroll", "a", "b", stdout=pipe)
    assert status == 1
    assert "Enroll again each one whose URL you lack." in remarks


@on_linux
def test_enroll_notices_a_reader_that_takes_only_the_first_line():
    code = "import edge_sdk.cli.console.output as o, broker_server.cli as c\n"
    code += "o._HANDOVER_PATIENCE_S = 100; c.main()"  # So that a busy machine changes nothing.
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, "enroll", "a", "b"], **pipes) as process:
        assert process.stdout.readline().startswith(b"mqtt://a:")
        process.stdout.close()
        assert b"Enroll again" in process.stderr.read()
    assert process.returncode == 1


def test_enroll_serves_a_reader_that_first_waits_for_it_to_end():
    with spawn("broker_server", "enroll", "a", "b", stdout=subprocess.PIPE) as process:
        assert process.wait(120) == 0
        assert len(process.stdout.readlines()) == 2
