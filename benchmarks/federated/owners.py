"""Eight owners of MNIST, together and each alone (after Oplenskedal 2022)."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.federated.data import CLASSES, joined, read_mnist
from benchmarks.federated.simulation import Simulation, confusion, percent_right
from edge_sdk.protocol.recipe import Recipe
from exporter.backbones.federated import open_paper_network
from exporter.building.network import Network
from exporter.federation.learner import Learner
from exporter.options import Options

OWNERS = 8
ROUNDS = 24
SPLITS = ("equal", "unequal", "skewed")
RECIPE = Recipe(architecture="mnist-dense", epochs=1, batch_size=64, rate=0.08, rate_decay=0.94)
_TRAINING_SHARE = 0.7
_ALONE_TESTED_EVERY = 6


def shares_of(split: str, chance: np.random.Generator) -> Any:
    """Each owner's share of each digit, (owners, digits)."""
    shares = np.ones((OWNERS, CLASSES))
    if split == "unequal":
        return shares * np.array([1, 2, 4, 7, 11, 17, 25, 33])[:, None]
    if split == "skewed":
        shares = chance.dirichlet(np.full(CLASSES, 2.0), OWNERS)
        shares[-1] = np.where(np.arange(CLASSES) < 3, 1, 0.001)
        for _ in range(100):  # Sinkhorn's scaling: every digit is dealt, every owner gets as many.
            shares /= shares.sum(axis=0)
            shares /= shares.sum(axis=1, keepdims=True)
    return shares


def run_owners(folder: Path, split: str, rounds: int) -> dict[str, Any]:
    chance = np.random.default_rng(0)
    everything = joined(read_mnist(folder)).shuffled(chance)
    cut = round(_TRAINING_SHARE * len(everything))
    torch.manual_seed(0)
    network = Network.from_backbone(open_paper_network(RECIPE.architecture, Options()), Options())
    parts = everything[:cut].deal(shares_of(split, chance))
    owners = [part.image_set(network.preprocessing) for part in parts]
    test = everything[cut:].image_set(network.preprocessing)

    together = Simulation(network, RECIPE, owners)
    alone = [Learner(network, RECIPE, together.labels) for _ in owners]
    global_curve, alone_curves = [], {}
    for round_ in range(1, rounds + 1):
        together.step()
        global_curve.append(percent_right(together.global_model(), test))
        for learner, images in zip(alone, owners, strict=True):
            learner.fit(images, round_)
        if round_ in (1, 3, rounds) or round_ % _ALONE_TESTED_EVERY == 0:
            alone_curves[str(round_)] = [percent_right(learner, test) for learner in alone]
    weakest = alone[int(np.argmin(alone_curves[str(rounds)]))]
    return {
        "held": [np.bincount(part.classes, minlength=CLASSES).tolist() for part in parts],
        "global": global_curve,
        "alone": alone_curves,
        "global_confusion": confusion(together.global_model(), test).tolist(),
        "weakest_confusion": confusion(weakest, test).tolist(),
    }
