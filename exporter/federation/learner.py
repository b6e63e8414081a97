"""What a participant does in a round: start from the global weights, and train on its images."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from edge_sdk.base import Progress, no_progress
from edge_sdk.protocol import CLASSIFIER_PREFIX, Precision, Recipe
from exporter.backbones.fusion import FROZEN_PREFIX, TwoStreams
from exporter.backbones.weights import refuse_mismatch
from exporter.building.network import GEM_KEY, Network, copy_of
from exporter.federation.statistics import hold_given_statistics
from exporter.training.augment import augment
from exporter.training.data import ImageSet, Rows

Arrays = Mapping[str, NDArray[Any]]

_LARGEST_HALF = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class Effort:
    """The loss and the accuracy (0 to 1) are those met while training, in the last epoch."""

    examples: int
    loss: float
    accuracy: float


class Learner(nn.Module):
    """An encoder's network, any fusion, and a linear classifier over these labels."""

    def __init__(self, network: Network, recipe: Recipe, labels: Sequence[str]) -> None:
        """What is added starts alike on every participant."""
        super().__init__()
        self.recipe = recipe
        self._labels = labels
        self.pooled = copy_of(network.module).eval()
        backbone, example = self.pooled.backbone, torch.zeros(network.preprocessing.shape)
        with torch.no_grad(), _seeded(recipe.seed):
            self.classifier = nn.Linear(self.pooled(example).shape[1], len(labels))
            if recipe.strategy != "fedavg":
                backbone.model = TwoStreams(backbone.model, recipe.strategy, example=example)
        self.to(memory_format=torch.channels_last).eval()

    @property
    def device(self) -> torch.device:
        return self.classifier.weight.device

    def train(self, mode: bool = True) -> "Learner":
        super().train(mode)
        hold_given_statistics(self)
        return self

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.pooled(images))
        return logits

    def load(self, weights: Arrays) -> None:
        """Take global weights, with as many of the classifier's rows as they have."""
        own = self._tensors()
        for key in own.keys() & weights.keys():
            if key.startswith(CLASSIFIER_PREFIX):
                own[key] = own[key][: len(weights[key])]
        refuse_mismatch(
            missing=sorted(own.keys() - weights.keys()),
            unexpected=sorted(weights.keys() - own.keys()),
            misshapen=[
                (key, weights[key].shape, tensor.shape)
                for key, tensor in own.items()
                if key in weights and weights[key].shape != tensor.shape
            ],
        )
        for key, array in weights.items():
            own[key].copy_(torch.tensor(array))
        if isinstance(model := self.pooled.backbone.model, TwoStreams):
            model.freeze()

    def weights(self, precision: Precision = "float32") -> dict[str, NDArray[Any]]:
        """In float16, only matrices and kernels are halved: the rest is small and sensitive."""

        def to_send(tensor: Tensor) -> NDArray[Any]:
            large = tensor.ndim > 1 and tensor.is_floating_point()
            if precision == "float16" and large and tensor.abs().max() < _LARGEST_HALF:
                tensor = tensor.half()
            return tensor.cpu().numpy().copy()

        return {key: to_send(tensor) for key, tensor in self._tensors().items()}

    def fit(self, images: ImageSet, round_: int, *, progress: Progress = no_progress) -> Effort:
        """Train for the recipe's epochs. The same images and round give the same weights."""
        recipe, device = self.recipe, self.device
        rows, targets = self.examples_in(images)
        optimiser = self.optimiser_for(round_)
        self.train()
        with self.seeded_for(images, round_):
            for epoch in range(recipe.epochs):
                batches = self.draw_batches(len(rows))
                loss_sum = right = 0.0
                for step, batch in enumerate(batches, epoch * len(batches) + 1):
                    inputs = self.inputs_from(images, rows[batch.numpy()])
                    wanted = targets[batch].to(device)
                    loss, logits = self.descend(optimiser, inputs, wanted)
                    loss_sum += loss.item() * len(batch)
                    right += (logits.argmax(dim=1) == wanted).sum().item()
                    progress("Training", step, recipe.epochs * len(batches))
        self.eval()
        return Effort(len(rows), loss_sum / len(rows), right / len(rows))

    def optimiser_for(self, round_: int) -> torch.optim.SGD:
        """Without the last round's momentum, which belongs to weights that are gone."""
        return torch.optim.SGD(
            [parameter for parameter in self.parameters() if parameter.requires_grad],
            lr=self.recipe.rate_in(round_),
            momentum=self.recipe.momentum,
            weight_decay=self.recipe.weight_decay,
        )

    def seeded_for(self, images: ImageSet, round_: int) -> AbstractContextManager[None]:
        return _seeded(self.recipe.seed, round_, images.digest, device=self.device)

    def draw_batches(self, examples: int) -> tuple[Tensor, ...]:
        """A remainder is spread over the batches, since batch norm cannot learn from one image."""
        return torch.randperm(examples).tensor_split(max(1, examples // self.recipe.batch_size))

    def inputs_from(self, images: ImageSet, rows: Rows) -> Tensor:
        return images.standardise(augment(images.images(rows).to(self.device), self.recipe.augment))

    def descend(
        self, optimiser: torch.optim.SGD, inputs: Tensor, wanted: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Take one step, and return the loss and the logits from before it."""
        logits = self(inputs)
        loss = functional.cross_entropy(logits, wanted)
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        return loss.detach(), logits.detach()

    def examples_in(self, images: ImageSet) -> tuple[Rows, Tensor]:
        """The rows of the images that have one of the labels, and each one's class."""
        held = {
            index: images.rows[label]
            for index, label in enumerate(self._labels)
            if label in images.rows
        }
        targets = np.repeat(list(held), [len(rows) for rows in held.values()])
        return np.concatenate(list(held.values())), torch.from_numpy(targets)

    def _tensors(self) -> dict[str, Tensor]:
        """What travels, by its name in a checkpoint. These share memory with the network."""
        tensors = {
            key: tensor
            for key, tensor in self.pooled.backbone.model.state_dict().items()
            if not key.startswith(FROZEN_PREFIX)
        }
        if self.pooled.gem is not None:
            tensors[GEM_KEY] = self.pooled.gem.p.detach()
        return tensors | self.classifier.state_dict(prefix=CLASSIFIER_PREFIX)


@contextmanager
def _seeded(*parts: object, device: torch.device | None = None) -> Iterator[None]:
    """On a GPU, augmentation and dropout draw on that GPU's own generator."""
    seed = int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4], "big")
    gpus = [device.index] if device and device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield
