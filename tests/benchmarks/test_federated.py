import json
import re
import runpy
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from benchmarks.federated.authors import CroppedFirst, random_crops
from benchmarks.federated.comparison import EXPERIMENTS, summarise
from benchmarks.federated.data import Labelled
from benchmarks.federated.owners import SPLITS, shares_of
from benchmarks.federated.results import Results, code_key
from benchmarks.federated.sites import SITES, few_shot_scores, split_classes
from benchmarks.federated.strategies import FULL
from benchmarks.federated.trials import Trial
from benchmarks.federated_training import main
from exporter.building.checkpoints import save_checkpoint
from exporter.building.loading import load_network
from exporter.options import Options
from tests import ROOT
from tests.exporter.training.symbols import write_symbols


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
    runs = {name: [{"global": curve}] for name, curve in curves.items()}
    summary = summarise(dict.fromkeys(curves, 0.1), runs, ["global"])
    assert [summary[name]["global"]["steps_to_target"] for name in curves] == [[2], [1], [None]]
    assert [summary[name]["global"]["steps_to_95"] for name in curves] == [[None], [1], [None]]


def test_strategies_are_tuned_compared_and_drawn(benchmark, tmp_path, monkeypatch):
    short = replace(EXPERIMENTS["permuted"], rates=(1e-6, 0.03), new_client_epochs=2)
    monkeypatch.setitem(EXPERIMENTS, "permuted", short)
    words = ("--experiment", "permuted", "--strategy", "conv-random", "--rounds", 3, "--seeds", 1)
    words += ("--results", tmp_path / "kept")
    summary = json.loads(benchmark(*words, "--json").stdout)["strategies"]
    assert {name: row["rate"] for name, row in summary.items()} == dict.fromkeys(
        ("fedavg", "conv-random"), 0.03
    )
    assert "epochs to target" in benchmark(*words, "--plots", tmp_path).stdout
    assert (tmp_path / "federated-strategies.png").exists()


def test_in_the_authors_setting_each_client_has_five_digits_and_trains_on_crops(
    benchmark, tmp_path
):
    setting = replace(FULL["permuted-authors"], new_client_epochs=1)
    digits = Labelled(np.zeros((20, 1, 28, 28), np.uint8), np.arange(20) % 10)
    even, odd, _ = setting.deal(digits, digits, np.random.default_rng(0))
    assert (set(even.train.classes % 2), set(odd.test.classes % 2)) == ({0}, {1})

    short = replace(setting, recipe=replace(setting.recipe, epochs=1))
    cropped, whole = (
        replace(short, cropped=one).run(tmp_path, Trial("fedavg", 0.01, 0), rounds=1, device="cpu")
        for one in (True, False)
    )
    assert cropped["personalised"] < whole["personalised"]


def test_kept_results_are_not_reused_once_the_code_has_changed(tmp_path):
    def key_after_writing(name):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        with (tmp_path / name).open("a") as file:
            file.write("# More.\n")
        return code_key(tmp_path)

    sources = ["exporter/backbones/fusion.py"] * 2 + ["broker_server/rounds/averaging.py"]
    keys = [*map(key_after_writing, [*sources, "benchmarks/federated/strategies.py"])]
    assert len(set(keys)) == 4
    assert key_after_writing("benchmarks/federated/plots.py") == keys[-1]
    assert Results.under(tmp_path, "cpu").folder == tmp_path / f"cpu-{code_key()}"


def test_crops_are_made_before_the_pixels_are_permuted():
    ramp = np.broadcast_to(np.arange(0, 252, 9, np.uint8)[:, None], (50, 1, 28, 28))
    order = np.random.default_rng(0).permutation(784)
    permuted = Labelled(ramp, np.zeros(50, int)).with_pixels_in(order).image_set(None)
    images = CroppedFirst(**vars(permuted), order=torch.from_numpy(order))
    upright = images.images(np.arange(50)).flatten(1)[:, order.argsort()].view(50, 28, 28)
    assert upright.diff(dim=1).min() > -1e-5
    assert upright.std(dim=2).max() < 1e-5
    assert len(upright[:, 0, 0].round(decimals=3).unique()) > 5


def test_crops_are_drawn_as_torchvisions():
    transforms = pytest.importorskip("torchvision.transforms")
    crop = transforms.Compose([transforms.RandomResizedCrop(28), transforms.RandomHorizontalFlip()])
    image = torch.zeros(1, 28, 28)
    image[:, 4:14, 6:12] = 1
    torch.manual_seed(0)
    theirs = torch.stack([crop(image) for _ in range(2000)])
    ours = random_crops(image.expand(2000, -1, -1, -1))
    torch.testing.assert_close(ours.mean(dim=0), theirs.mean(dim=0), atol=0.05, rtol=0)


def test_few_shot_scores_tell_one_camera_from_another():
    classes = np.broadcast_to(np.eye(4)[:, None], (4, 8, 4))
    scores = few_shot_scores(np.array([classes, classes[[1, 0, 2, 3]]]))
    assert scores == {"same_camera": 100, "other_camera": 50}


def test_sites_train_on_some_classes_and_are_scored_on_others(tmp_path):
    with zipfile.ZipFile(tmp_path / "grocery.zip", "w") as archive:
        for photo in write_symbols(tmp_path / "symbols", range(12), shots=6).glob("*/*"):
            archive.write(photo, f"grocery/train/{photo.parent.name}/{photo.stem}.jpg")
    network = load_network("resnet18-untrained", Options(size=32))
    save_checkpoint(network, tmp_path / "resnet18.safetensors")
    taught, unseen = split_classes(tmp_path, tuning=False)
    assert (len(taught), len({*taught, *unseen})) == (8, 12)
    assert sorted(sum(split_classes(tmp_path, tuning=True), ())) == sorted(taught)

    sites = replace(SITES["sites"], recipe=replace(SITES["sites"].recipe, size=32))
    curves = sites.run(tmp_path, Trial("fedavg", 0.01, 0), rounds=1, device="cpu")
    untrained = sites.untrained(tmp_path, "cpu")
    assert untrained["same_camera"] > untrained["other_camera"]
    assert curves["same_camera"] != [untrained["same_camera"]]


@pytest.mark.slow
def test_the_example_improves_unseen_classes_with_a_participant_killed(capsys):
    # In this process, which has imported torch already.
    runpy.run_path(str(ROOT / "examples" / "federated_rounds.py"), run_name="__main__")
    output = capsys.readouterr().out
    before, after = map(float, re.findall(r"encoder, ([\d.]+)%", output))
    assert "east is killed" in output
    assert "5 of 5" in output
    assert after > before + 5
