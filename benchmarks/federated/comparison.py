"""Tunes each strategy alike, runs it on several seeds, and sums the curves up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.federated.results import Results
from benchmarks.federated.sites import SITES
from benchmarks.federated.strategies import FULL, SMALL
from benchmarks.federated.trials import LAST_ROUNDS, Experiment, Trial

EXPERIMENTS: dict[str, Experiment] = {**SMALL, **FULL, **SITES}
PAPER_TARGETS = (94, 95)
# The paper's first target is this far below where its FedAvg ends.
TARGET_BELOW_FEDAVG = 1.2

Runs = Mapping[str, Sequence[Mapping[str, Any]]]
"""For each strategy, the curves of each seed."""


@dataclass(frozen=True)
class Comparison:
    results: Results
    data: Path
    name: str
    rounds: int
    device: str

    def best_rate(self, contender: str) -> float:
        experiment = EXPERIMENTS[self.name]

        def merit(rate: float) -> float:
            curves = self._curves(Trial(contender, rate, None))
            return float(sum(sum(curves[measure]) for measure in experiment.measures))

        return max(experiment.rates, key=merit) if experiment.rates[1:] else experiment.rates[0]

    def runs(self, rates: Mapping[str, float], seeds: int) -> Runs:
        return {
            contender: [self._curves(Trial(contender, rate, seed)) for seed in range(seeds)]
            for contender, rate in rates.items()
        }

    def _curves(self, trial: Trial) -> Mapping[str, Any]:
        run = partial(EXPERIMENTS[self.name].run, rounds=self.rounds, device=self.device)
        name = f"{self.name}_rounds-{self.rounds}_{trial}"
        return self.results.get(name, partial(run, self.data, trial))


def summarise(
    rates: Mapping[str, float], runs: Runs, measures: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """For each strategy and measure: each seed's final accuracy, and its steps to the targets.

    A seed's own target lies just below where FedAvg ends on that seed. None is "never".
    """
    summary: dict[str, dict[str, Any]] = {name: {"rate": rate} for name, rate in rates.items()}
    for measure in measures:
        targets = [_final(run[measure]) - TARGET_BELOW_FEDAVG for run in runs["fedavg"]]
        for strategy, seeds in runs.items():
            curves = [run[measure] for run in seeds]
            summary[strategy][measure] = {
                "percent": [round(_final(curve), 2) for curve in curves],
                "target": [round(target, 2) for target in targets],
                "steps_to_target": list(map(steps_to, curves, targets)),
                **{f"steps_to_{one}": [steps_to(c, one) for c in curves] for one in PAPER_TARGETS},
            }
    return summary


def steps_to(curve: Sequence[float], target: float) -> int | None:
    return next((step for step, value in enumerate(curve, 1) if value >= target), None)


def _final(curve: Sequence[float]) -> float:
    return float(np.mean(curve[-LAST_ROUNDS:]))
