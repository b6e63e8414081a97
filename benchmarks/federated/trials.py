"""What the strategies' experiments have in common: who is compared, and one run of one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.federated.simulation import Simulation
from edge_sdk.protocol.recipe import FUSION_PREFIX, Recipe, Strategy

CONTENDERS: dict[str, Strategy] = {
    "fedavg": "fedavg",
    "fusion-single": "fusion-single",
    "fusion-multi": "fusion-multi",
    "fusion-conv": "fusion-conv",
    "conv-mean": "fusion-conv",
    "conv-random": "fusion-conv",
}
"""The product's strategies, and `fusion-conv` from starts that the product does not use."""
LAST_ROUNDS = 3
"""A run ends at the mean of these."""
_TUNING_SEED = 100

Curves = dict[str, list[float]]
"""For each measure, the accuracy in percent after each step."""


@dataclass(frozen=True)
class Trial:
    contender: str
    rate: float
    seed: int | None
    """None tries the rate out: on spare data, and tested only in the last rounds."""

    def __str__(self) -> str:
        return f"{self.contender}_rate-{self.rate}_seed-{self.seed}"

    def recipe(self, usual: Recipe) -> Recipe:
        seed = _TUNING_SEED if self.seed is None else self.seed
        return replace(usual, strategy=CONTENDERS[self.contender], rate=self.rate, seed=seed)

    def set_start(self, simulation: Simulation) -> None:
        if self.contender.startswith("conv-"):
            channels = len(simulation.global_model().weights()[f"{FUSION_PREFIX}conv.bias"])
            simulation.weights = _conv_start(self.contender, channels, simulation.recipe.seed)


class Experiment(Protocol):
    measures: ClassVar[tuple[str, ...]]

    @property
    def files(self) -> tuple[str, ...]:
        """What it reads from the data folder."""

    @property
    def rates(self) -> tuple[float, ...]:
        """Each contender tries them all, and takes its best."""

    @property
    def rounds(self) -> int: ...

    def run(self, folder: Path, trial: Trial, *, rounds: int, device: str) -> Curves: ...


def _conv_start(contender: str, channels: int, seed: int) -> dict[str, NDArray[Any]]:
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        conv = torch.nn.Conv2d(2 * channels, channels, kernel_size=1)
        if contender == "conv-mean":
            conv.weight.copy_(torch.eye(channels).repeat(1, 2)[:, :, None, None] / 2)
            conv.get_parameter("bias").zero_()
    tensors = conv.state_dict(prefix=f"{FUSION_PREFIX}conv.")
    return {name: np.asarray(tensor) for name, tensor in tensors.items()}
