"""FedAvg against FedFusion's three operators, scaled down to a CPU."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.federated.data import CLASSES, Labelled, read_cifar10, read_mnist
from benchmarks.federated.simulation import Simulation, percent_right
from edge_sdk.protocol.recipe import Recipe, Strategy
from exporter.backbones.base import Backbone
from exporter.backbones.federated import PAPER_NETWORKS
from exporter.building.network import Network
from exporter.options import Options

STRATEGIES: tuple[Strategy, ...] = ("fedavg", "fusion-single", "fusion-multi", "fusion-conv")
WIDTH = 0.25
"""Of the paper's networks."""
_TUNING_SEED = 100

Client = tuple[Labelled, Labelled]
"""What it trains on, and what it is tested on."""
Deal = Callable[[Labelled, Labelled, np.random.Generator], list[Client]]


def _permuted(train: Labelled, test: Labelled, chance: np.random.Generator) -> list[Client]:
    orders = [chance.permutation(train.pixels[0].size) for _ in range(3)]
    return [
        (train[index::3][:1000].with_pixels_in(order), test[index::3][:500].with_pixels_in(order))
        for index, order in enumerate(orders)
    ]


def _few_classes(train: Labelled, test: Labelled, chance: np.random.Generator) -> list[Client]:
    order = chance.permutation(CLASSES)
    held = (order[:5], order[5:], order[::2])
    return [
        (train[index::3].only(classes)[:1000], test.only(classes)[:500])
        for index, classes in enumerate(held)
    ]


def _iid(train: Labelled, test: Labelled, chance: np.random.Generator) -> list[Client]:
    return [(train[index::3][:1000], test[index::3][:500]) for index in range(3)]


@dataclass(frozen=True)
class Setting:
    read: Callable[[Path], tuple[Labelled, Labelled]]
    deal: Deal
    """The last client takes no part in the rounds. It is the new one."""
    recipe: Recipe
    rates: tuple[float, ...]
    """Each strategy tries them all, and takes its best."""
    rounds: int
    new_client_epochs: int


_MNIST = Recipe(architecture="mnist-cnn", epochs=2, rate_decay=0.99)
_CIFAR = Recipe(architecture="cifar-cnn", epochs=2, rate_decay=0.985)
_cifar10 = cache(read_cifar10)
SETTINGS = {
    "permuted": Setting(cache(read_mnist), _permuted, _MNIST, (0.01, 0.03, 0.09), 30, 20),
    "cifar-few": Setting(_cifar10, _few_classes, _CIFAR, (0.005, 0.02), 10, 6),
    "cifar-iid": Setting(_cifar10, _iid, _CIFAR, (0.02,), 10, 6),
}


def run_strategy(
    folder: Path, name: str, strategy: Strategy, *, rate: float, rounds: int, seed: int | None
) -> dict[str, Any]:
    """Accuracy by round, and the new client's by epoch.

    Without a seed this is a trial of the rate, which is tested on spare training images.
    """
    setting, tuning = SETTINGS[name], seed is None
    recipe = replace(
        setting.recipe, strategy=strategy, rate=rate, seed=_TUNING_SEED if seed is None else seed
    )
    chance = np.random.default_rng(recipe.seed)
    train, test = (part.shuffled(chance) for part in setting.read(folder))
    if tuning:
        train, test = train[: -len(test)], train[-len(test) :]
    torch.manual_seed(recipe.seed)
    make, defaults = PAPER_NETWORKS[recipe.architecture]
    backbone = Backbone(make(width=WIDTH), architecture=None, defaults=defaults)
    network = Network.from_backbone(backbone, Options())
    *clients, newcomer = (
        [part.image_set(network.preprocessing) for part in client]
        for client in setting.deal(train, test, chance)
    )

    simulation = Simulation(network, recipe, [images for images, _ in clients])
    tests = [images for _, images in clients]
    curves: dict[str, list[float]] = {"personalised": [], "global": [], "new_client": []}
    for round_ in range(1, rounds + 1):
        learners = simulation.step()
        if not tuning or round_ > rounds - 3:
            shared = simulation.global_model()
            curves["personalised"].append(float(np.mean([*map(percent_right, learners, tests)])))
            curves["global"].append(float(np.mean([percent_right(shared, t) for t in tests])))
    if not tuning:
        learner = replace(simulation, recipe=replace(recipe, epochs=1)).global_model()
        for epoch in range(1, setting.new_client_epochs + 1):
            learner.fit(newcomer[0], rounds + epoch)
            curves["new_client"].append(percent_right(learner, newcomer[1]))
    return curves
