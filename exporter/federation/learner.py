"""What a participant does in a round: start from the global weights, and train on its images."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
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
        self._recipe = recipe
        self._labels = labels
        self.pooled = copy_of(network.module).eval()
        backbone, example = self.pooled.backbone, torch.zeros(network.preprocessing.shape)
        with torch.no_grad(), _seeded(recipe.seed):
            self.classifier = nn.Linear(self.pooled(example).shape[1], len(labels))
            if recipe.strategy != "fedavg":
                backbone.model = TwoStreams(backbone.model, recipe.strategy, example=example)
        self.to(memory_format=torch.channels_last).eval()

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
        recipe, device = self._recipe, self.classifier.weight.device
        rows, targets = self.examples_in(images)
        optimiser = torch.optim.SGD(
            [parameter for parameter in self.parameters() if parameter.requires_grad],
            lr=recipe.rate_in(round_),
            momentum=recipe.momentum,
            weight_decay=recipe.weight_decay,
        )
        # A remainder is spread over the batches, since batch norm cannot learn from one image.
        batches = max(1, len(rows) // recipe.batch_size)
        self.train()
        with _seeded(recipe.seed, round_, images.digest, device=device):
            for epoch in range(recipe.epochs):
                loss_sum = right = 0.0
                for step, batch in enumerate(torch.randperm(len(rows)).tensor_split(batches)):
                    pixels = augment(images.images(rows[batch.numpy()]).to(device), recipe.augment)
                    logits, wanted = self(images.standardise(pixels)), targets[batch].to(device)
                    loss = functional.cross_entropy(logits, wanted)
                    optimiser.zero_grad()
                    loss.backward()  # type: ignore[no-untyped-call]
                    optimiser.step()
                    loss_sum += loss.item() * len(batch)
                    right += (logits.argmax(dim=1) == wanted).sum().item()
                    progress("Training", epoch * batches + step + 1, recipe.epochs * batches)
        self.eval()
        return Effort(len(rows), loss_sum / len(rows), right / len(rows))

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
