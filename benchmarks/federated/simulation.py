"""Rounds without a broker: the participants' training and the server's averaging, in a loop."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from broker_server.rounds.averaging import Tensors, average
from edge_sdk.protocol.recipe import CLASSIFIER_PREFIX, Recipe
from exporter.building.network import Network
from exporter.federation.learner import Learner
from exporter.training.data import ImageSet

_BATCH = 250


@dataclass
class Simulation:
    network: Network
    recipe: Recipe
    clients: Sequence[ImageSet]
    device: str = "cpu"
    own_classifiers: bool = False
    """Each client keeps one to itself, as in a real run. In the papers they share one."""
    round: int = 0
    weights: Tensors = field(default_factory=dict)
    updates: list[tuple[int, Tensors]] = field(default_factory=list)
    learners: list[Learner] = field(default_factory=list)
    """Each client's model from before the last averaging."""

    @property
    def labels(self) -> list[str]:
        return sorted({label for client in self.clients for label in client.rows})

    def global_model(self) -> Learner:
        return self._brought_up_to_date(self._learner(self.labels))

    def step(self) -> None:
        self.round += 1
        self.learners = self.learners or [
            self._learner(sorted(client.rows) if self.own_classifiers else self.labels)
            for client in self.clients
        ]
        self.updates = []
        for learner, images in zip(self.learners, self.clients, strict=True):
            effort = self._brought_up_to_date(learner).fit(images, self.round)
            self.updates.append((effort.examples, self._sent_by(learner)))
        self.weights = average(self.updates, self.weights)

    def _learner(self, labels: Sequence[str]) -> Learner:
        return Learner(self.network, self.recipe, labels).to(self.device)

    def _brought_up_to_date(self, learner: Learner) -> Learner:
        if self.weights:
            learner.load({**learner.weights(), **self.weights})
        return learner

    def _sent_by(self, learner: Learner) -> Tensors:
        return {
            name: tensor
            for name, tensor in learner.weights(self.recipe.precision).items()
            if not (self.own_classifiers and name.startswith(CLASSIFIER_PREFIX))
        }


@torch.no_grad()
def outputs_of(module: torch.nn.Module, images: ImageSet, rows: NDArray[np.int64]) -> torch.Tensor:
    device = next(module.parameters()).device
    batches = np.split(rows, range(_BATCH, len(rows), _BATCH))
    return torch.cat(
        [module(images.standardise(images.images(batch).to(device))) for batch in batches]
    ).cpu()


def confusion(learner: Learner, images: ImageSet) -> NDArray[np.int64]:
    """Counts, with a row for each true class and a column for each answer."""
    rows, targets = learner.examples_in(images)
    answers = outputs_of(learner, images, rows).argmax(dim=1)
    counts = np.zeros((learner.classifier.out_features,) * 2, np.int64)
    np.add.at(counts, (targets.numpy(), answers.numpy()), 1)
    return counts


def percent_right(learner: Learner, images: ImageSet) -> float:
    counts = confusion(learner, images)
    return round(float(100 * counts.trace() / counts.sum()), 3)
