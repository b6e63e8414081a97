import json
import re
import runpy

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks.federated.comparison import MEASURES, summarise
from benchmarks.federated.data import Labelled
from benchmarks.federated.owners import SPLITS, shares_of
from benchmarks.federated_training import main
from tests import ROOT


@pytest.fixture
def benchmark(tmp_path, monkeypatch):
    """Runs on a made-up MNIST, in which a digit is a bright row."""
    arrays = {}
    for part, count in (("train", 900), ("test", 60)):
        digits = np.arange(count) % 10
        pixels = np.random.default_rng(count).integers(0, 60, (count, 28, 28), np.uint8)
        pixels[np.arange(count), 2 * digits + 4] = 255
        arrays |= {f"x_{part}": pixels, f"y_{part}": digits}
    np.savez(tmp_path / "mnist.npz", **arrays)
    for setting in ("set_flush_denormal", "set_num_threads"):  # They would outlast the test.
        monkeypatch.setattr(f"torch.{setting}", lambda _: None)
    return lambda *words: CliRunner().invoke(main, ["--data", tmp_path, *map(str, words)])


def test_the_owners_experiment_ends_with_the_global_accuracy(benchmark, tmp_path):
    words = ("--experiment", "owners", "--rounds", 6, "--results", tmp_path / "kept", "--json")
    result = benchmark(*words)
    *_, alone, together = map(json.loads, result.stdout.splitlines())
    assert list(together["global_accuracy"]) == list(SPLITS)
    assert together["global_accuracy"]["skewed"] > 60 > alone["alone_accuracy"]["skewed"][-1]
    again = benchmark(*words)
    assert (again.stdout, again.stderr) == (result.stdout, "")


def test_a_missing_data_set_is_named(benchmark):
    assert "lacks cifar10.zip" in benchmark("--experiment", "cifar-iid").output


@pytest.mark.parametrize("split", SPLITS)
def test_every_image_goes_to_one_owner(split):
    everything = Labelled(np.arange(8000), np.arange(8000) % 10)
    parts = everything.deal(shares_of(split, np.random.default_rng(0)))
    assert sorted(np.concatenate([part.pixels for part in parts])) == list(range(8000))
    assert (np.ptp([len(part) for part in parts]) < 20) == (split != "unequal")
    assert (np.mean(parts[-1].classes < 3) > 0.95) == (split == "skewed")


def test_all_strategies_are_held_to_fedavgs_target():
    curves = {"fedavg": [50, 89, 90, 90, 90], "quick": [95] * 5, "poor": [80] * 5}
    runs = {name: [dict.fromkeys(MEASURES, curve)] for name, curve in curves.items()}
    summary = summarise(dict.fromkeys(curves, 0.1), runs)
    assert [summary[name]["global"]["steps_to_target"] for name in curves] == [[2], [1], [None]]


@pytest.mark.slow
def test_the_example_improves_unseen_classes_with_a_participant_killed(capsys):
    # In this process, which has imported torch already.
    runpy.run_path(str(ROOT / "examples" / "federated_rounds.py"), run_name="__main__")
    output = capsys.readouterr().out
    before, after = map(float, re.findall(r"encoder, ([\d.]+)%", output))
    assert "east is killed" in output
    assert "5 of 5" in output
    assert after > before + 5
