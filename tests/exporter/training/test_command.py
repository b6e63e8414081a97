import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from typer.testing import CliRunner

from edge_sdk.device import Device
from exporter.building.checkpoints import save_checkpoint
from exporter.building.loading import load_network
from exporter.cli import main
from exporter.options import Options
from exporter.training.recipe import Recipe
from exporter.training.run import _starting_network, _warn_unless_better
from tests.exporter.training.symbols import symbol, tiny_trainer, write_symbols

TINY = ["--backbone", "tests.exporter.training.symbols:tiny_network", "--size", 8, "--grayscale"]


def exporter(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def records(result):
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def accuracy_on_new_classes(encoder, home):
    kinds = range(100, 120)
    with Device.open(home, encoder=encoder, threads=1) as device:
        device.configure(classifier="euclidean")
        for kind in kinds:
            device.learn(str(kind), [symbol(kind, shot) for shot in range(3)])
        return np.mean(
            [
                device.predict(symbol(kind, shot), threshold=0).label == str(kind)
                for kind in kinds
                for shot in range(3, 10)
            ]
        )


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_symbols(tmp_path_factory.mktemp("symbols"), range(40))


@pytest.mark.slow
def test_a_tiny_run_makes_an_encoder_that_learns_new_classes_better(data, tmp_path):
    network = ["--size", 16, "--grayscale", "--pool", "gem"]
    recipe = ["--episodes", 120, "--ways", 12, "--validate-every", 40, "--rotate-classes"]
    output = tmp_path / "out" / "signs.onnx"
    *checks, summary = records(
        exporter("train", data, "--backbone", "conv4", *network, *recipe, "-o", output, "--json")
    )
    assert [check["episode"] for check in checks] == [0, 40, 80, 120]
    assert checks[-1]["loss"] < checks[1]["loss"] / 2
    assert summary["validation_accuracy"] == max(check["validation_accuracy"] for check in checks)
    assert summary["cosine"] >= 0.9999
    assert sorted(path.name for path in output.parent.iterdir()) == [
        "signs.curve.png",
        "signs.onnx",
        "signs.safetensors",
    ]
    with Image.open(summary["curve"]) as curve:
        assert curve.width > 500

    records(exporter("build", "conv4", *network, "-o", tmp_path / "raw.onnx", "--json"))
    untrained = accuracy_on_new_classes(tmp_path / "raw.onnx", tmp_path / "raw")
    trained = accuracy_on_new_classes(output, tmp_path / "trained")
    assert trained > max(0.8, untrained + 0.3)

    again = ["--checkpoint", summary["checkpoint"], "-o", tmp_path / "again.onnx", "--json"]
    assert records(exporter("build", "conv4", *again))[0]["space"] == summary["space"]


@pytest.mark.slow
def test_a_killed_run_resumes_and_ends_as_if_nothing_had_happened(data, tmp_path):
    def command(name, *more):
        recipe = ["--episodes", 150, "--ways", 4, "--validate-every", 50]
        return ["train", data, *TINY, *recipe, "-o", tmp_path / f"{name}.onnx", "--json", *more]

    program = [sys.executable, "-c", "from exporter.cli import main; main()"]
    with subprocess.Popen([*program, *map(str, command("killed"))], stdout=subprocess.PIPE) as run:
        reached = [json.loads(run.stdout.readline())["episode"] for _ in range(2)]
        run.kill()
    assert reached == [0, 50]
    assert not (tmp_path / "killed.onnx").exists()

    changed = exporter(*command("killed", "--dropout", 0.5))
    assert changed.exit_code == 1
    assert "dropout was 0.0 and is now 0.5" in changed.stderr

    *checks, resumed = records(exporter(*command("killed")))
    assert all(check["episode"] > 50 for check in checks)
    assert resumed["space"] == records(exporter(*command("whole")))[-1]["space"]
    assert not (tmp_path / "killed.resume").exists()


@pytest.mark.slow
def test_fine_tuning_is_gentle_and_validates_on_a_folder(tmp_path):
    start = tmp_path / "start.safetensors"
    save_checkpoint(load_network(TINY[1], Options(size=8, grey=True, normalise=False)), start)
    (tmp_path / "tuned.resume").write_text("left by another run")
    result = exporter(
        *("train", write_symbols(tmp_path / "train", range(2)), *TINY[:2], "--checkpoint", start),
        *("--validation", write_symbols(tmp_path / "other", range(1, 4))),
        *("--episodes", 5, "--restart", "-o", tmp_path / "tuned.onnx"),
    )
    assert result.exit_code == 0, result.output
    assert "on 3 held-out classes" in result.stdout
    assert "not normalised" in result.stdout
    before, after = load_file(start), load_file(tmp_path / "tuned.safetensors")
    assert 0 < (after["0.weight"] - before["0.weight"]).abs().max() < 2e-3
    assert after["1.running_mean"].equal(before["1.running_mean"])


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--shots", 5, "--queries", 5], 1, "'sign-01' has 6"),
        (["--ways", 37], 1, "--ways 37 needs more classes to train on than 36 classes"),
        (["--size", 8], 1, "Check --size"),
        (["-o", "weights.safetensors"], 1, "must end in .onnx"),
        (["--hold-out", "a", "--validation", "."], 2, "not both"),
        pytest.param(
            ["--device", "cuda"],
            1,
            "finds no CUDA device",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is one"),
        ),
    ],
    ids=["images", "ways", "size", "output", "both", "cuda"],
)
def test_a_run_that_cannot_work_says_why_and_writes_nothing(
    data, tmp_path, arguments, code, message
):
    output = [] if "-o" in arguments else ["-o", tmp_path / "a.onnx"]
    result = exporter("train", data, *output, *arguments)
    assert result.exit_code == code
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_run_that_only_equals_its_start_says_so(caplog):
    trainer, _ = tiny_trainer(Recipe(episodes=1, learning_rate=0), fine_tuning=True)
    trainer.advance()
    trainer.advance()
    _warn_unless_better(trainer)
    assert "never beat the starting weights" in caplog.text


@pytest.mark.parametrize("backbone", ["conv4", "mnist-dense"])
def test_the_seed_decides_the_starting_weights(backbone):
    first, again, other = (
        next(_starting_network(backbone, Options(), None, seed=seed).module.parameters())
        for seed in (1, 1, 2)
    )
    assert first.equal(again)
    assert not first.equal(other)


def test_the_starting_checkpoint_is_never_overwritten(data, tmp_path):
    start = tmp_path / "a.safetensors"
    start.write_bytes(b"precious")
    result = exporter("train", data, "--checkpoint", start, "-o", tmp_path / "a.onnx")
    assert result.exit_code == 1
    assert "would overwrite" in result.stderr
    assert start.read_bytes() == b"precious"


def test_a_finished_runs_weights_are_not_replaced_unasked(data, tmp_path):
    (tmp_path / "out.safetensors").write_bytes(b"hours of work")
    result = exporter("train", data, *TINY, "--episodes", 1, "-o", tmp_path / "out.onnx")
    assert result.exit_code == 1
    assert "--restart to replace them" in result.stderr
    assert (tmp_path / "out.safetensors").read_bytes() == b"hours of work"
