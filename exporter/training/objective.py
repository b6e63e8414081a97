"""The loss of prototypical networks (Snell et al. 2017)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from exporter.training.recipe import Recipe


class PrototypeLoss(nn.Module):
    """Cross-entropy of the softmax over minus the squared distances to an episode's prototypes."""

    def __init__(self, recipe: Recipe, *, unit_length: bool) -> None:
        super().__init__()
        self._recipe = recipe
        self._unit_length = unit_length
        # Unit vectors lie too close together for a confident softmax, so their scale is learned.
        self.log_scale = nn.Parameter(
            torch.tensor(math.log(24) if unit_length else 0.0), requires_grad=unit_length
        )

    def forward(self, vectors: Tensor, shots: int) -> tuple[Tensor, Tensor]:
        """The loss and the accuracy for vectors (ways, shots + queries, d)."""
        recipe = self._recipe
        vectors = functional.dropout(vectors, recipe.dropout)
        if self._unit_length:
            vectors = functional.normalize(vectors, dim=2)
        support = vectors if recipe.leave_one_out else vectors[:, :shots]
        queries = vectors if recipe.leave_one_out else vectors[:, shots:]
        ways, each, _ = queries.shape
        owners = torch.arange(ways, device=vectors.device).repeat_interleave(each)
        prototypes = support.mean(dim=1)
        prototypes = prototypes + recipe.prototype_noise * torch.randn_like(prototypes)
        distances = squared_distances(queries.flatten(0, 1), prototypes)
        if recipe.leave_one_out:
            distances = leave_out(distances, owners, torch.full_like(owners, each))
        loss = functional.cross_entropy(-self.log_scale.exp() * distances, owners)
        return loss, (distances.argmin(dim=1) == owners).float().mean()


def squared_distances(vectors: Tensor, prototypes: Tensor) -> Tensor:
    """From each of vectors (n, d) to each of prototypes (classes, d)."""
    lengths = vectors.square().sum(dim=1, keepdim=True) + prototypes.square().sum(dim=1)
    return lengths - 2 * vectors @ prototypes.T


def leave_out(distances: Tensor, owners: Tensor, counts: Tensor) -> Tensor:
    """Correct squared distances (n, classes) as if no vector were part of its own prototype.

    Taken out of a mean of k, a vector is k / (k - 1) times as far from the mean of the rest.
    `owners` and `counts` give each vector's class and that class's k.
    """
    factors = (counts / (counts - 1)).square()[:, None]
    return distances * torch.ones_like(distances).scatter(1, owners[:, None], factors)
