"""FedAvg against FedFusion's three operators, on the experiments of its paper."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from benchmarks.federated.authors import CroppedFirst, authors_network
from benchmarks.federated.data import CLASSES, Labelled, read_cifar10, read_mnist
from benchmarks.federated.simulation import Simulation, percent_right
from benchmarks.federated.trials import LAST_ROUNDS, Curves, Trial
from edge_sdk.protocol.recipe import Recipe
from exporter.backbones.base import Backbone
from exporter.backbones.federated import PAPER_NETWORKS, cifar_cnn, mnist_cnn
from exporter.building.network import Network
from exporter.options import Options
from exporter.training.data import ImageSet

_READERS = {"mnist.npz": cache(read_mnist), "cifar10.zip": cache(read_cifar10)}


@dataclass(frozen=True)
class Client:
    train: Labelled
    test: Labelled
    order: NDArray[np.int64] | None = None
    """Of its pixels, if it has one of its own."""

    def permuted(self, chance: np.random.Generator) -> "Client":
        order = chance.permutation(self.train.pixels[0].size)
        return Client(self.train.with_pixels_in(order), self.test.with_pixels_in(order), order)


Deal = Callable[[Labelled, Labelled, np.random.Generator], list[Client]]


def _iid(train: Labelled, test: Labelled, chance: np.random.Generator) -> list[Client]:
    return [Client(train[index::3][:1000], test[index::3][:500]) for index in range(3)]


def _few_classes(train: Labelled, test: Labelled, chance: np.random.Generator) -> list[Client]:
    order = chance.permutation(CLASSES)
    held = (order[:5], order[5:], order[::2])
    return [
        Client(train[index::3].only(classes)[:1000], test.only(classes)[:500])
        for index, classes in enumerate(held)
    ]


def _permuted(train: Labelled, test: Labelled, chance: np.random.Generator) -> list[Client]:
    return [client.permuted(chance) for client in _iid(train, test, chance)]


def _halves(train: Labelled, test: Labelled, chance: np.random.Generator) -> list[Client]:
    return [Client(train[half::2], test).permuted(chance) for half in (0, 1, 0)]


def _even_and_odd(train: Labelled, test: Labelled, chance: np.random.Generator) -> list[Client]:
    digits = np.arange(CLASSES)
    held = (digits[::2], digits[1::2], digits[::2])
    return [Client(train.only(own), test.only(own)).permuted(chance) for own in held]


@dataclass(frozen=True, kw_only=True)
class Setting:
    measures: ClassVar[tuple[str, ...]] = ("personalised", "global", "new_client")

    files: tuple[str]
    deal: Deal
    """The last client takes no part in the rounds. It is the new one."""
    network: Callable[[], nn.Module]
    recipe: Recipe
    rates: tuple[float, ...]
    rounds: int
    new_client_epochs: int
    cropped: bool = False

    def run(self, folder: Path, trial: Trial, *, rounds: int, device: str) -> Curves:
        """Accuracy by round, and the new client's by epoch."""
        recipe, tuning = trial.recipe(self.recipe), trial.seed is None
        chance = np.random.default_rng(recipe.seed)
        train, test = (part.shuffled(chance) for part in _READERS[self.files[0]](folder))
        if tuning:
            train, test = train[: -len(test)], train[-len(test) :]
        torch.manual_seed(recipe.seed)
        _, defaults = PAPER_NETWORKS[recipe.architecture]
        backbone = Backbone(self.network(), architecture=None, defaults=defaults)
        network = Network.from_backbone(backbone, Options())
        clients = self.deal(train, test, chance)
        *members, newcomer = (self._training_set(client, network) for client in clients)
        *tests, newcomers_test = (one.test.image_set(network.preprocessing) for one in clients)

        simulation = Simulation(network, recipe, members, device)
        trial.set_start(simulation)
        curves: Curves = {measure: [] for measure in self.measures}
        for round_ in range(1, rounds + 1):
            simulation.step()
            if not tuning or round_ > rounds - LAST_ROUNDS:
                own, shared = simulation.learners, simulation.global_model()
                curves["personalised"].append(float(np.mean([*map(percent_right, own, tests)])))
                curves["global"].append(float(np.mean([percent_right(shared, t) for t in tests])))
        if not tuning:
            learner = replace(simulation, recipe=replace(recipe, epochs=1)).global_model()
            for epoch in range(1, self.new_client_epochs + 1):
                learner.fit(newcomer, rounds + epoch)
                curves["new_client"].append(percent_right(learner, newcomers_test))
        return curves

    def _training_set(self, client: Client, network: Network) -> ImageSet:
        images = client.train.image_set(network.preprocessing)
        if self.cropped:
            return CroppedFirst(**vars(images), order=torch.from_numpy(client.order))
        return images


_FULL = Setting(
    files=("mnist.npz",),
    deal=_halves,
    network=mnist_cnn,
    recipe=Recipe(architecture="mnist-cnn", epochs=5, rate_decay=0.99),
    rates=(0.002,),
    rounds=20,
    new_client_epochs=10,
)
_CIFAR = Setting(
    files=("cifar10.zip",),
    deal=_iid,
    network=partial(cifar_cnn, width=0.25),
    recipe=Recipe(architecture="cifar-cnn", epochs=2, rate_decay=0.985),
    rates=(0.02,),
    rounds=10,
    new_client_epochs=6,
)
SMALL = {
    "permuted": replace(
        _FULL,
        deal=_permuted,
        network=partial(mnist_cnn, width=0.25),
        recipe=replace(_FULL.recipe, epochs=2),
        rates=(0.01, 0.03, 0.09),
        rounds=30,
        new_client_epochs=20,
    ),
    "cifar-few": replace(_CIFAR, deal=_few_classes, rates=(0.005, 0.02)),
    "cifar-iid": _CIFAR,
}
"""Scaled down to a CPU."""
FULL = {
    "permuted-paper": _FULL,
    "permuted-authors": replace(
        _FULL, deal=_even_and_odd, network=authors_network, cropped=True, rounds=100
    ),
}
"""At full width: as in the paper, and as in its authors' code."""
