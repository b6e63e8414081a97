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

    def best_rates(self, contenders: Sequence[str]) -> dict[str, float]:
        rates = EXPERIMENTS[self.name].rates
        if len(rates) == 1:
            return dict.fromkeys(contenders, rates[0])
        tried = self._curves([Trial(one, rate, None) for one in contenders for rate in rates])
        merit = {trial: sum(map(sum, curves.values())) for trial, curves in tried.items()}
        return {one: max(rates, key=lambda r: merit[Trial(one, r, None)]) for one in contenders}

    def runs(self, rates: Mapping[str, float], seeds: int) -> Runs:
        trials = [Trial(one, rate, seed) for seed in range(seeds) for one, rate in rates.items()]
        curves = self._curves(trials)
        return {one: [curves[t] for t in trials if t.contender == one] for one in rates}

    def _curves(self, trials: Sequence[Trial]) -> dict[Trial, Mapping[str, Any]]:
        run = partial(EXPERIMENTS[self.name].run, self.data, rounds=self.rounds, device=self.device)
        side_by_side = self.device == "cuda" and self.name not in SITES
        curves: dict[Trial, Mapping[str, Any]] = {}
        for group in [trials] if side_by_side else [[trial] for trial in trials]:
            jobs = {f"{self.name}_rounds-{self.rounds}_{trial}": trial for trial in group}
            curves |= zip(group, self.results.get_together(jobs, run), strict=True)
        return curves


def summarise(rates: Mapping[str, float], runs: Runs) -> dict[str, dict[str, Any]]:
    """For each strategy and measure: each seed's final accuracy, and its steps to the targets.

    A seed's own target lies just below where FedAvg ends on that seed. None is "never".
    """
    summary: dict[str, dict[str, Any]] = {name: {"rate": rate} for name, rate in rates.items()}
    for measure in runs["fedavg"][0]:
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
