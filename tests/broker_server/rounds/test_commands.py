import shutil
import time
import zipfile

import pytest
from filelock import FileLock
from safetensors.numpy import load_file
from typer.testing import CliRunner

import exporter.cli
from benchmarks.services import free_port
from edge_sdk.store.layout import Home
from tests import GOLDEN
from tests.broker_server.rounds.parts import Gateway, Office, Puppet
from tests.commands import operator, records, teach

GOLDEN_FILE = GOLDEN / "rounds-v1.zip"


@pytest.fixture
def rounds(office):
    office.now = time.time()
    return lambda *words, **options: operator(
        "rounds", *words, "--home", office.home.path, **options
    )


def test_a_run_from_start_to_result(rounds, office, tmp_path):
    output = tmp_path / "result.safetensors"
    assert "exporter federate" in rounds("status").stdout
    assert "No run" in rounds("stop", expect=1).output
    x, y = Puppet(office, "x"), Puppet(office, "y")
    assert "has 2 so far" in rounds("start", "--quorum", 2, "--precision", "float16").stdout
    assert "under way" in rounds("start", expect=1).output
    assert "No round has finished" in rounds("result", "-o", output, expect=1).output
    x.train(1)
    y.train(3)
    assert x.task.recipe.precision == "float16"
    y.ask()
    y.ask(trouble="No \x1b[2J memory.")
    shown = rounds("status").stdout
    assert all(text in shown for text in ("1 of 20", "50.0%", r"y: No \x1b[2J memory."))
    (report,) = records(rounds("status", "--json"))
    assert (report["state"], report["awaited"], len(report["history"])) == ("running", ["x"], 1)

    assert "stopped, after 1 round" in rounds("stop").stdout
    assert "--yes" in rounds("start", expect=1).output
    rounds("result", "--wait", "-o", output)
    assert (load_file(output)["kernel"] == 2).all()
    rounds("start", "--yes")


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("--quorum 3 --sample 2", "cannot make a quorum"),
        ("--architecture conv5", "unknown"),
        ("--architecture mnist-dense --strategy fusion-conv", "Fusion needs"),
        ("--learning-rate nan", "nan"),
        ("--checkpoint CHECKPOINT", "Only safetensors"),
    ],
)
def test_a_run_that_cannot_work_does_not_start(rounds, office, words, reason):
    words = [__file__ if word == "CHECKPOINT" else word for word in words.split()]
    assert reason in rounds("start", *words, expect=1).output
    assert office.shelf.run() is None


def test_federate_says_what_a_device_lacks(open_device, tmp_path):
    def federate():
        result = CliRunner().invoke(exporter.cli.main, ["federate", "--home", tmp_path / "home"])
        assert result.exit_code == 1
        return result.output

    device = open_device("home")
    assert "edge-sdk join" in federate()
    teach(device, "cat", 0, range(2))
    device.join(f"mqtt://127.0.0.1:{free_port()}")
    with FileLock(Home.create(tmp_path / "home").sync_lock):  # As a running app holds it.
        assert "two classes" in federate()


def test_a_run_and_a_mailbox_of_version_1_go_on(tmp_path):
    """Round 2 of 2 has x's update of ones. The gateway's, of threes, waits to be sent."""
    with zipfile.ZipFile(GOLDEN_FILE) as archive:
        archive.extractall(tmp_path)
    office = Office(tmp_path / "server")
    gateway = Gateway(tmp_path / "gateway", office)
    offer = shutil.copy(gateway.files.folder / "offer.msgpack", tmp_path)
    with gateway.files.taking_part():
        shutil.copy(offer, gateway.files.folder)
        for _ in range(3):
            gateway.carry()
    assert gateway.files.standing().state == "finished"
    assert (office.weights()["kernel"] == 2).all()
    assert [record.participants for record in office.history()] == [["gateway", "x"]] * 2
