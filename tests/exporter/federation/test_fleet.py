"""Rounds over real brokers, with real devices and the operator's commands."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from safetensors.numpy import load_file

from edge_sdk.store.layout import Home
from edge_sdk.sync.training_files import TrainingFiles
from exporter.federation.material import in_folder
from exporter.federation.participant import Participant
from tests.commands import counts, eventually, records, teach
from tests.exporter.federation.learning import assert_as_simulated, small
from tests.exporter.training.symbols import write_symbols

SMALL = ("--size", 16, "--grey", "--epochs", 1, "--batch-size", 4, "--learning-rate", 0.002)


@pytest.fixture
def take_part(tmp_path):
    """Runs a participant in a thread, beside the device of that name."""
    stop = threading.Event()
    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor())
        stack.callback(stop.set)

        def start(name, folder, turn, **options):
            participant = Participant(
                TrainingFiles(Home.create(tmp_path / name)), in_folder(folder)
            )
            work = participant.work

            def in_turn(stop):  # Threads share torch's generator, which processes do not.
                with turn:
                    return work(stop)

            participant.work = in_turn
            return threads.submit(participant.take_part, stop, **options)

        yield start


def status(site):
    return records(site.run("rounds", "status", "--json"))[0]


def test_a_run_outlives_a_killed_server_and_equals_the_benchmarks(
    any_site, member, take_part, tmp_path
):
    site, turn = any_site, threading.Lock()
    folders = [write_symbols(tmp_path / f"images-{i}", range(i, i + 2)) for i in range(2)]
    apps = [member(site, name) for name in "xy"]
    for app in apps:
        app.start_sync()
    hold = threading.Event()
    ended = [
        take_part("x", folders[0], turn),
        take_part("y", folders[1], turn, on_update=lambda *_: hold.wait(60)),
    ]
    site.run("rounds", "start", "--strategy", "fusion-single", "--rounds", 3, "--quorum", 2, *SMALL)
    eventually(lambda: (now := status(site))["rounds_done"] == 1 and now["received"] == ["x"])
    teach(apps[0], "cat", 0, range(2))
    eventually(lambda: counts(apps[1]) == {"cat": 2})

    site.kill_server()
    hold.set()
    site.start_server()
    assert [future.result(120).state for future in ended] == ["finished"] * 2
    site.run("rounds", "result", "--wait", "--output", tmp_path / "result.safetensors")
    result = load_file(tmp_path / "result.safetensors")
    assert_as_simulated(result, small("fusion-single"), folders, 3)
    assert [one["participants"] for one in status(site)["history"]] == [["x", "y"]] * 3
    assert "3 of 3" in site.run("rounds", "status").stdout
