import json
import random
from pathlib import Path

import pytest
import torch
from hypothesis import given, strategies as st
from PIL import Image
from typer.testing import CliRunner

from benchmarks.incremental.baselines import Learner, Rule
from benchmarks.incremental.draws import Data, files_of, plan_campaign, pooled
from benchmarks.incremental.start import Start
from benchmarks.reconnaissance import main
from benchmarks.vectors import CachedEncoder
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import InputError
from exporter.building.checkpoints import save_checkpoint
from exporter.building.export import export_network
from exporter.building.loading import load_network
from exporter.options import Options
from tests.encoders import picture, write_tiny_encoder
from tests.exporter.training.symbols import write_symbols

NAMES = Data({str(kind): [Path(f"{kind}/{n}") for n in range(12)] for kind in range(10)}, tests=3)


def benchmark(*arguments):
    result = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@given(seed=st.integers(), clients=st.integers(1, 3), ways=st.integers(1, 4))
def test_no_image_is_taught_twice_or_both_taught_and_tested(seed, clients, ways):
    rng = random.Random(seed)
    campaign = plan_campaign(
        NAMES.draw(10, rng), rng, clients=clients, ways=ways, shots=3, missions=50
    )
    lessons = [lesson for mission in campaign.missions for lesson in mission]
    paths = files_of(pooled([campaign.base, campaign.tests, *lessons]))
    assert len(set(paths)) == len(paths)
    assert {len(files_of(lesson)) for lesson in lessons} == {3 * ways}
    assert not pooled(lessons).keys() & campaign.base.keys()


def test_data_too_small_for_a_mission_is_refused():
    rng = random.Random(0)
    with pytest.raises(InputError, match="Lower --ways or --shots"):
        plan_campaign(NAMES.draw(10, rng), rng, clients=5, ways=5, shots=3, missions=1)


def test_icarl_keeps_to_its_budget_and_keeps_the_most_typical_images():
    angles = {"a": [0.0, 0.5, 0.2], "b": [2.0, 2.1, 2.3]}
    lessons = {label: [Path(str(angle)) for angle in own] for label, own in angles.items()}

    def on_a_circle(path):
        return torch.view_as_real(torch.tensor(1j * float(path.name)).exp())

    learner = Learner(Start(on_a_circle, torch.nn.Identity(), 2), Rule(name="", memory=2), seed=0)
    learner.learn(lessons, steps=1)
    assert learner.memory == {"a": [Path("0.2")], "b": [Path("2.1")]}


@pytest.mark.slow
def test_missions_merge_to_what_one_device_would_know(tmp_path):
    for kind in range(12):
        (tmp_path / "data" / str(kind)).mkdir(parents=True)
        for shot in range(8):
            Image.fromarray(picture(kind, shot)).save(tmp_path / "data" / str(kind) / f"{shot}.png")
    encoder = write_tiny_encoder(tmp_path / "tiny.onnx", dimensions=8)
    report = benchmark(
        *("missions", tmp_path / "data", "--encoder", encoder, "--test-images", 4, "--steps", 20),
        *("--clients", 2, "--ways", 2, "--shots", 2, "--missions", 2, "--runs", 1),
        *("--plot", tmp_path / "missions.png"),
    )
    figures = {name: runs[0]["figures"] for name, runs in report["methods"].items()}
    ours, curves = figures["prototypes"], report["methods"]["prototypes"][0]["curves"]
    assert len(figures) == 5
    assert report["answers_unlike_one_devices"] == report["float16_cost"] == 0
    assert curves["whole_field_before"][0] < curves["field_after"][0]
    assert ours["all_after"] > 90
    assert ours["forgetting_among_base"] == 0
    assert figures["SGD on everything"]["all_after"] > 90
    assert 0 < ours["bytes_sent"] < figures["SGD on everything"]["bytes_sent"]
    assert (tmp_path / "missions.png").exists()


@pytest.mark.slow
def test_the_single_clients_curve_is_what_the_device_answered_on_the_way(tmp_path):
    network = load_network("conv4", Options(size=16, grey=True))
    export_network(network, tmp_path / "conv4.onnx")
    save_checkpoint(network, tmp_path / "conv4.safetensors")
    data = write_symbols(tmp_path / "data", range(12), shots=5)
    report = benchmark(
        *("single", data, "--encoder", tmp_path / "conv4.onnx", "--test-images", 3, "--runs", 1),
        *(
            "--checkpoint",
            tmp_path / "conv4.safetensors",
            "--steps",
            2,
            "--plot",
            tmp_path / "a.png",
        ),
    )
    (curve,) = report["curves"]["prototypes"]
    assert list(curve) == [str(count) for count in range(1, 13)]
    assert curve["1"] == pytest.approx(100)
    assert curve["12"] < 90
    assert report["gap_between_listener_and_learner"] < 1e-9
    assert len(report["accuracy"]) == 5

    encoder = CachedEncoder(Encoder.open(tmp_path / "conv4.onnx"), tmp_path)
    paths = sorted(data.glob("*/0.png"))
    start = Start.inside_conv4(encoder, tmp_path / "conv4.safetensors")
    vectors = torch.nn.functional.normalize(start.body(start.inputs(paths)))
    torch.testing.assert_close(vectors, torch.tensor(encoder.vectors(paths)))
