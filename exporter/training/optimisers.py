"""What turns gradients into steps, and how long the steps are."""

import math
import statistics
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from exporter.training.recipe import Optimiser

_RATES: dict[Optimiser, float] = {"muon": 1e-2, "adamw": 3e-3}
_FINE_TUNING_SHARE = 1e-3
_WARM_UP = 0.05
_MOMENTUM = 0.9


def make_optimisers(
    parameters: Sequence[Tensor], kind: Optimiser, *, weight_decay: float
) -> dict[str, torch.optim.Optimizer]:
    """`kind` and the decay are for matrices and kernels; biases and gains take plain Adam."""
    weights = [parameter for parameter in parameters if parameter.ndim > 1]
    others = [parameter for parameter in parameters if parameter.ndim <= 1]
    optimisers: dict[str, torch.optim.Optimizer] = {"others": torch.optim.Adam(others)}
    if weights:
        make = Muon if kind == "muon" else torch.optim.AdamW
        optimisers["weights"] = make(weights, weight_decay=weight_decay)
    return optimisers


def usual_rate(parameters: Sequence[Tensor], kind: Optimiser, *, fine_tuning: bool) -> float:
    """The peak learning rate for a recipe that names none.

    Both optimisers move a weight by about the rate, whatever its size, and ResNet-18's weights
    are 16 times as large as DINOv2's. So in fine-tuning the rate is a share of their size.
    """
    if not fine_tuning:
        return _RATES[kind]
    sizes = [one.detach().square().mean().sqrt().item() for one in parameters if one.ndim > 1]
    return _FINE_TUNING_SHARE * statistics.median(sizes or [1.0])


def one_cycle(number: int, episodes: int) -> float:
    """The share of the peak learning rate: a short rise, then a straight fall towards zero."""
    rise = math.ceil(_WARM_UP * episodes)
    return min((number + 1) / rise, (episodes - number) / (episodes - rise + 1))


class Muon(torch.optim.Optimizer):
    """Steps along the orthogonalised momentum (Jordan et al. 2024), as far as AdamW would.

    torch's own Muon takes no convolutions, and needs bfloat16, which most processors lack.
    """

    def __init__(self, weights: Iterable[Tensor], *, weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                step = orthogonalise(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                length = 0.2 * math.sqrt(max(step.shape)) * group["lr"]
                weight.sub_(step.reshape(weight.shape), alpha=length)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring all singular values near 1 by Newton-Schulz steps, with the authors' coefficients."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.7750 * gram) @ matrix
    return matrix
