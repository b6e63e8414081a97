"""Skipped without a CUDA device."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.federated.data import Labelled
from benchmarks.federated.simulation import Simulation, step_together
from edge_sdk.protocol.recipe import Recipe
from exporter.building.loading import load_network
from exporter.options import Options

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

# With dropout, and batches of two sizes.
RECIPE = Recipe(architecture="mnist-cnn", epochs=2, batch_size=16)


@pytest.fixture(autouse=True)
def repeatable():
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        yield


def simulation(recipe):
    network = load_network(recipe.architecture, Options())
    pixels = np.random.default_rng(0).integers(0, 256, (2, 500, 1, 28, 28), np.uint8)
    clients = [
        Labelled(own, np.arange(500) % 10).image_set(network.preprocessing) for own in pixels
    ]
    return Simulation(network, recipe, clients, "cuda")


def test_replayed_rounds_give_the_weights_of_ordinary_ones():
    strategies = ("fedavg", "fusion-single", "fusion-multi", "fusion-conv")
    ordinary, replayed = (
        [simulation(replace(RECIPE, strategy=one)) for one in strategies] for _ in range(2)
    )
    for _ in range(3):
        step_together(replayed)
        for one, other in zip(ordinary, replayed, strict=True):
            one.step()
            np.testing.assert_equal(other.weights, one.weights)


def test_each_round_draws_its_own_augmentation_and_leaves_the_gpus_generator_alone():
    def noise_in(round_):
        one = simulation(RECIPE)
        learner = one.global_model()
        with learner.seeded_for(one.clients[0], round_):
            return torch.rand(4, device="cuda").tolist()

    torch.cuda.manual_seed(5)
    before = torch.cuda.get_rng_state()
    assert noise_in(1) == noise_in(1) != noise_in(2)
    assert torch.equal(torch.cuda.get_rng_state(), before)
