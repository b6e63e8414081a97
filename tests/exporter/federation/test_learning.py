import json
import threading
import zipfile
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from benchmarks.federated.simulation import Simulation
from edge_sdk.errors import InputError
from edge_sdk.protocol.recipe import BUILT_IN, CONVOLUTIONAL, Recipe
from edge_sdk.store import Store
from edge_sdk.store.layout import Home
from exporter.building.checkpoints import metadata_for, read_checkpoint, save_checkpoint
from exporter.building.loading import UNTRAINED, load_network
from exporter.building.space import mint_space
from exporter.errors import ExportError
from exporter.federation.learner import Learner
from exporter.federation.material import in_folder, kept_in
from exporter.federation.own_classifier import keep_classifier, restore_classifier
from exporter.federation.participant import Participant
from exporter.federation.tasks import prepare_learner
from exporter.options import Options
from tests import GOLDEN
from tests.broker_server.rounds.parts import Gateway
from tests.commands import teach
from tests.exporter.federation.learning import assert_as_simulated, play, simulate, small, task_for
from tests.exporter.training.symbols import write_symbols

GOLDEN_FILE = GOLDEN / "weights-v1.zip"
FUSIONS = ("fusion-conv", "fusion-multi", "fusion-single")
SIZES = {"conv4": 16, "resnet18": 32, "mnist-cnn": 16, "cifar-cnn": 24, "mnist-dense": 8}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("symbols")
    return [
        write_symbols(root / "x", range(2), shots=4),
        write_symbols(root / "y", range(1, 4), shots=5),
    ]


@pytest.fixture
def take_part(office, tmp_path):
    with ExitStack() as stack:

        def join(name, material, **options):
            gateway = Gateway(tmp_path / name, office)
            participant = Participant(gateway.files, material, **options)
            stack.enter_context(gateway.files.taking_part())
            gateway.files.post_offer(participant.offer())
            gateway.carry()
            gateway.carry()
            return gateway, participant

        yield join


def write_weights(simulation, path):
    save_file(simulation.weights, path, metadata_for(simulation.network.options))
    return path


@torch.no_grad()
def assert_same_vectors(first, second, preprocessing):
    images = torch.rand(3, *preprocessing.shape[1:], generator=torch.Generator().manual_seed(0))
    assert first(images).std() > 0
    torch.testing.assert_close(first(images), second(images), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "recipe",
    [small(), small("fusion-conv", precision="float16"), small("fusion-multi", augment="affine")],
    ids=lambda recipe: recipe.strategy,
)
def test_the_protocol_and_the_benchmark_give_the_same_weights(office, take_part, folders, recipe):
    fleet = [take_part(folder.name, in_folder(folder)) for folder in folders]
    office.start(recipe, rounds=2)
    play(office, fleet)
    assert_as_simulated(office.weights(), recipe, folders, 2)


@pytest.mark.parametrize(
    ("architecture", "strategy"),
    [
        *(("conv4", strategy) for strategy in ("fedavg", *FUSIONS)),
        *((name, "fusion-conv") for name in CONVOLUTIONAL[1:]),
        ("mnist-dense", "fedavg"),
    ],
)
def test_a_result_folds_to_one_stream_that_computes_the_same(
    tmp_path, folders, architecture, strategy
):
    recipe = small(strategy, architecture=architecture, size=SIZES[architecture])
    simulation = simulate(recipe, folders[:1], 1)
    built = load_network(architecture, Options(), write_weights(simulation, tmp_path / "result"))
    assert built.preprocessing == simulation.network.preprocessing
    assert not any("frozen" in key or "fusion" in key for key in built.module.state_dict())
    assert_same_vectors(simulation.global_model().pooled, built.module, built.preprocessing)


def test_every_built_in_architecture_can_be_built():
    assert set(BUILT_IN) == SIZES.keys() <= {"resnet18", *UNTRAINED}


def test_a_fused_result_starts_another_run_undisturbed_and_folds_again(tmp_path, folders):
    recipe = small("fusion-conv")
    first = simulate(recipe, folders, 1)
    task = task_for(recipe, labels=first.labels)
    network, learner = prepare_learner(task, write_weights(first, tmp_path / "first"), given=())
    assert_same_vectors(first.global_model().pooled, learner.pooled, network.preprocessing)

    second = Simulation(network, recipe, first.clients)
    second.step()
    result, model = write_weights(second, tmp_path / "second"), second.global_model().pooled
    _, next_round = prepare_learner(replace(task, round=2), result, given=())
    save_checkpoint(load_network("conv4", Options(), result), tmp_path / "saved")
    saved = load_network("conv4", Options(), tmp_path / "saved")
    for other in (next_round.pooled, saved.module):
        assert_same_vectors(model, other, network.preprocessing)


def test_weights_of_version_1_build_the_same_encoder_and_train_on(tmp_path):
    """From a real round of fusion-conv, rounded coarsely so that the file is small."""
    with zipfile.ZipFile(GOLDEN_FILE) as archive:
        weights = Path(archive.extract("weights.safetensors", tmp_path))
    built = load_network("conv4", Options(), weights)
    with torch.no_grad():
        vector = built.module(torch.linspace(0, 1, 256).reshape(1, 1, 16, 16))[0].numpy()
    assert vector[:3] == pytest.approx([0.011658, 0.077684, -0.084482], abs=1e-5)
    assert mint_space(built, vector) == "78e8dd9d186bb2ef"

    with safe_open(weights, "np") as file:
        about = json.loads(file.metadata()["edge_fewshot_run"])
    assert (about["v"], about["rounds"]) == (1, 1)
    task = task_for(Recipe(**about["recipe"]), 2, about["labels"])
    _, learner = prepare_learner(task, weights, given=())
    np.testing.assert_equal(learner.weights(), load_file(weights))


def test_timms_resnet18_can_be_fused(tmp_path):
    import timm
    from safetensors.torch import save_model

    model = timm.create_model("resnet18").eval()
    save_model(model, tmp_path / "timm")
    task = task_for(small("fusion-multi", architecture="resnet18", size=32, grey=None))
    network, learner = prepare_learner(task, tmp_path / "timm", given=())
    model.reset_classifier(0)
    assert_same_vectors(model, learner.pooled, network.preprocessing)


@pytest.mark.parametrize("strategy", FUSIONS)
def test_the_frozen_stream_stays_as_received_while_the_rest_learns(folders, strategy):
    simulation = simulate(small(strategy), folders, 1)
    learner = simulation.global_model()
    learner.fit(simulation.clients[1], 2)
    for key, tensor in learner.pooled.backbone.model.frozen.state_dict().items():
        assert (tensor.numpy() == simulation.weights[key]).all()
    moved = {k for k, v in learner.weights().items() if (v != simulation.weights[k]).any()}
    assert {key.split(".")[0] for key in moved} == {"encoder", "fusion", "fleet_classifier"}
    assert {"encoder.0.1.running_mean", "encoder.0.1.num_batches_tracked"} <= moved


@pytest.mark.parametrize("trained", [True, False], ids=["trained", "untrained"])
def test_a_checkpoints_statistics_last_through_a_run_if_it_has_any(
    office, take_part, folders, tmp_path, trained
):
    start = simulate(small(), folders, int(trained))
    start.weights = start.global_model().weights()
    fleet = [take_part(folder.name, in_folder(folder)) for folder in folders]
    office.start(small("fusion-conv"), write_weights(start, tmp_path / "start"), rounds=2)
    play(office, fleet)
    result = office.weights()
    kept = {key for key, tensor in start.weights.items() if np.array_equal(result[key], tensor)}
    assert kept >= {key for key in result if "running_" in key} if trained else not kept
    assert not kept & {"encoder.0.0.weight", "encoder.0.1.weight"}


def test_float16_updates_are_half_the_size_and_nearly_the_same(folders):
    whole, halved = (simulate(small(precision=p), folders, 1) for p in ("float32", "float16"))
    sizes = [sum(t.nbytes for t in one.updates[0][1].values()) for one in (whole, halved)]
    assert sizes[1] < 0.52 * sizes[0]
    for key, tensor in whole.weights.items():
        np.testing.assert_allclose(halved.weights[key], tensor, atol=2e-4)


def test_new_labels_keep_the_rows_of_the_old(folders):
    simulation = simulate(small(), folders, 1)
    learner = Learner(simulation.network, simulation.recipe, [*simulation.labels, "new"])
    learner.load(simulation.weights)
    rows = learner.weights()["fleet_classifier.weight"]
    assert len(rows) == 5
    assert (rows[:4] == simulation.weights["fleet_classifier.weight"]).all()


@pytest.mark.parametrize("strategy", FUSIONS)
def test_a_fusions_first_step_is_fedavgs(folders, strategy):
    plain, fused = (
        simulate(small(one, batch_size=64, rate=0.1), folders, 1).weights
        for one in ("fedavg", strategy)
    )
    for key, tensor in plain.items():
        np.testing.assert_allclose(fused[key], tensor, atol=1e-5)


def test_preparing_a_round_does_not_reset_the_generators_of_gpus(monkeypatch):
    seeds = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeds.append)
    prepare_learner(task_for(small()), None, given=())
    torch.manual_seed(7)
    assert seeds == [7]


def test_a_kept_classifier_follows_its_labels_within_its_run(tmp_path):
    def restored(task):
        classifier = torch.nn.Linear(1, len(task.labels))
        torch.nn.init.zeros_(classifier.weight)
        restore_classifier(classifier, task, tmp_path / "kept")
        return classifier.weight.flatten().tolist()

    trained, task = torch.nn.Linear(1, 3), task_for(small(), 2, "cxa")
    trained.weight.data = torch.tensor([[1.0], [2.0], [3.0]])
    assert restored(task) == [0, 0, 0]
    keep_classifier(trained, task_for(small(), 1, "abc"), tmp_path / "kept")
    assert restored(task) == [3, 0, 1]
    assert restored(replace(task, labels=("x", "y"))) == [0, 0]
    assert restored(replace(task, run=b"next run")) == [0, 0, 0]
    (tmp_path / "kept").write_bytes(b"rot")
    assert restored(task) == [0, 0, 0]


def test_the_server_cannot_have_code_imported_or_a_pickle_read(tmp_path):
    with pytest.raises(ExportError, match="was not given"):
        prepare_learner(task_for(small(architecture="absent_module:make")), None, given=())
    torch.save(load_network("conv4", Options()).module.backbone.model.state_dict(), tmp_path / "w")
    assert read_checkpoint(tmp_path / "w").tensors
    with pytest.raises(ExportError, match="not a checkpoint"):
        prepare_learner(task_for(small(grey=False)), tmp_path / "w", given=())


def test_a_given_architecture_trains_and_builds(office, take_part, folders):
    name = "tests.exporter.training.symbols:tiny_network"
    fleet = [take_part(folder.name, in_folder(folder), given=[name]) for folder in folders]
    office.start(small(architecture=name), rounds=2)
    play(office, fleet)
    built = load_network(name, Options(), office.shelf.weights_of(office.shelf.run()))
    assert built.preprocessing.shape == (1, 1, 16, 16)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"size": 4}, "too small"),
        ({"architecture": "mnist-dense", "rate": 10.0, "epochs": 30}, "learning rate"),
    ],
    ids=["size", "divergence"],
)
def test_a_recipe_that_cannot_work_is_explained(office, take_part, folders, changes, reason):
    gateway, participant = take_part("y", in_folder(folders[1]))
    office.start(small(**changes), quorum=1)
    for _ in range(3):
        gateway.carry()
        participant.work(threading.Event())
    assert reason in office.shelf.run().open.refused["y"]


def test_passing_trouble_does_not_stall_a_run_that_needs_the_participant(
    office, take_part, folders
):
    faults = [OSError("No space left on device")]

    def fail_once(*_):
        if faults:
            raise faults.pop()

    fleet = [take_part("x", in_folder(folders[0]), progress=fail_once)]
    office.start(small(), quorum=1, rounds=1, deadline_s=5)
    play(office, fleet)
    assert not faults
    assert office.history()[0].participants == ["x"]


def test_training_stops_when_the_round_is_over(office, take_part, folders):
    def end_the_round(*_):
        gateway.files.post_standing(replace(gateway.files.standing(), task_hash=None))

    gateway, participant = take_part("x", in_folder(folders[0]), progress=end_the_round)
    office.start(small(epochs=1000), quorum=1)
    gateway.carry()
    assert gateway.files.standing().task_hash
    assert participant.work(threading.Event()) is gateway.files.outcome() is None


def test_kept_pictures_follow_teaching_and_forgetting(office, take_part, open_device, tmp_path):
    device = open_device("kept")
    teach(device, "cat", 0, range(3))
    with closing(Store.open(Home.create(tmp_path / "kept").database)) as store:
        with pytest.raises(InputError, match="two classes"):
            Participant(None, kept_in(store)).offer()
        forgettable = teach(device, "dog", 1, range(3)).example_ids[0]
        gateway, participant = take_part("kept", kept_in(store))
        office.start(small(), quorum=1, rounds=2)
        gateway.carry()
        participant.work(threading.Event())
        device.forget_example(forgettable)
        play(office, [(gateway, participant)])
    assert [record.examples for record in office.history()] == [6, 5]
