"""Rounds without a broker: the participants' training and the server's averaging, in a loop."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from broker_server.rounds.averaging import Tensors, average
from edge_sdk.protocol.recipe import Recipe
from exporter.building.network import Network
from exporter.federation.learner import Learner
from exporter.training.data import ImageSet

_BATCH = 250


@dataclass
class Simulation:
    network: Network
    recipe: Recipe
    clients: Sequence[ImageSet]
    round: int = 0
    weights: Tensors = field(default_factory=dict)
    updates: list[tuple[int, Tensors]] = field(default_factory=list)

    @property
    def labels(self) -> list[str]:
        return sorted({label for client in self.clients for label in client.rows})

    def global_model(self) -> Learner:
        learner = Learner(self.network, self.recipe, self.labels)
        if self.weights:
            learner.load(self.weights)
        return learner

    def step(self) -> list[Learner]:
        """Play one round, and return each client's model from before the averaging."""
        self.round += 1
        learners = [self.global_model() for _ in self.clients]
        self.updates = [
            (learner.fit(images, self.round).examples, learner.weights(self.recipe.precision))
            for learner, images in zip(learners, self.clients, strict=True)
        ]
        self.weights = average(self.updates, self.weights)
        return learners


@torch.no_grad()
def confusion(learner: Learner, images: ImageSet) -> NDArray[np.int64]:
    """Counts, with a row for each true class and a column for each answer."""
    rows, targets = learner.examples_in(images)
    answers = [
        learner(images.standardise(images.images(batch))).argmax(dim=1)
        for batch in np.split(rows, range(_BATCH, len(rows), _BATCH))
    ]
    counts = np.zeros((learner.classifier.out_features,) * 2, np.int64)
    np.add.at(counts, (targets.numpy(), torch.cat(answers).numpy()), 1)
    return counts


def percent_right(learner: Learner, images: ImageSet) -> float:
    counts = confusion(learner, images)
    return round(float(100 * counts.trace() / counts.sum()), 3)
