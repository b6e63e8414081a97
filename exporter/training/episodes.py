"""Which classes and images make up an episode."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from exporter.training.data import ImageSet
from exporter.training.recipe import Recipe

# A look-alike is any of this many nearest classes: the very nearest may be a duplicate.
_NEIGHBOURHOOD = 8


@dataclass(frozen=True)
class Episode:
    classes: list[int]
    """Rows of the sampler's `prototypes`."""
    images: Tensor
    """(ways, shots + queries, c, h, w), from 0 to 1."""
    shots: int


class Sampler:
    """Draws episodes in which some classes resemble others.

    Classes picked at random soon become too easy to tell apart, and then teach nothing.
    Each orientation of a label is a class of its own.
    """

    def __init__(
        self, data: ImageSet, labels: Sequence[str], recipe: Recipe, *, dimensions: int
    ) -> None:
        self._data = data
        self._recipe = recipe
        self._rows = [data.rows[label] for label in labels]
        self._orientations = recipe.orientations
        self._ways = recipe.ways_for(classes=len(labels), size=data.preprocessing.size)
        self.prototypes = torch.zeros(len(labels) * len(self._orientations), dimensions)
        """Each class's direction in the last episode that held it; zero before the first."""

    def draw(self, random: np.random.Generator) -> Episode:
        recipe = self._recipe
        shots = int(random.integers(recipe.shots)) + 1 if recipe.random_shots else recipe.shots
        classes = self._pick_classes(random)
        images = [self._pick_images(index, shots + recipe.queries, random) for index in classes]
        return Episode(classes, torch.stack(images), shots)

    def remember(self, episode: Episode, vectors: Tensor) -> None:
        """Note where the episode's vectors (ways, images, d) lay."""
        directions = torch.nn.functional.normalize(vectors.detach().mean(dim=1), dim=1)
        self.prototypes[episode.classes] = directions.cpu()

    def _pick_classes(self, random: np.random.Generator) -> list[int]:
        wanted = int(self._ways * self._recipe.look_alikes)
        picked = random.choice(len(self.prototypes), self._ways - wanted, replace=False).tolist()
        if not wanted:
            return list(picked)
        anchors = np.resize(picked, wanted)
        likeness = (self.prototypes[anchors] @ self.prototypes.T).numpy()
        likeness += random.uniform(0, 1e-4, len(self.prototypes))  # Breaks ties among the unseen.
        labels = np.arange(len(self.prototypes)) // len(self._orientations)
        for anchor, row in zip(anchors, likeness, strict=True):
            row[labels == labels[anchor]] = -2  # A symmetric shape is its own nearest neighbour.
            row[picked] = -np.inf
            count = min(_NEIGHBOURHOOD, len(row) - len(picked))
            picked.append(int(random.choice(np.argpartition(row, -count)[-count:])))
        return list(picked)

    def _pick_images(self, index: int, count: int, random: np.random.Generator) -> Tensor:
        label, orientation = divmod(index, len(self._orientations))
        turns, mirrored = self._orientations[orientation]
        images = self._data.images(random.choice(self._rows[label], count, replace=False))
        return (images.flip(3) if mirrored else images).rot90(turns, dims=(2, 3))
