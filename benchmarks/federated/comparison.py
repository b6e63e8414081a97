"""Tunes each strategy alike, runs it on several seeds, and sums the curves up."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.federated.results import Results
from benchmarks.federated.strategies import SETTINGS, STRATEGIES, run_strategy

MEASURES = ("personalised", "global", "new_client")
# The paper's first target, 94%, is this far below where its FedAvg ends.
TARGET_BELOW_FEDAVG = 1.2
_LAST = 3

Runs = Mapping[str, Sequence[Mapping[str, Any]]]
"""For each strategy, the curves of each seed."""


def compare(
    results: Results, data: Path, name: str, *, rounds: int, seeds: int, rate: float | None = None
) -> tuple[dict[str, float], Runs]:
    """Each strategy's best rate, unless `rate` sets one for all, and its runs at that rate."""
    choices = (rate,) if rate else SETTINGS[name].rates

    def run(strategy: str, rate: float, seed: int | None) -> dict[str, Any]:
        return results.get(run_strategy, data, name, strategy, rate=rate, rounds=rounds, seed=seed)

    def best_rate(strategy: str) -> float:
        if len(choices) == 1:
            return choices[0]
        trials = {rate: run(strategy, rate, None) for rate in choices}
        return max(trials, key=lambda r: sum(trials[r]["personalised"] + trials[r]["global"]))

    rates: dict[str, float] = {strategy: best_rate(strategy) for strategy in STRATEGIES}
    runs: dict[str, list[dict[str, Any]]] = {strategy: [] for strategy in STRATEGIES}
    for seed in range(seeds):
        for strategy, best in rates.items():
            runs[strategy].append(run(strategy, best, seed))
    return rates, runs


def summarise(rates: Mapping[str, float], runs: Runs) -> dict[str, dict[str, Any]]:
    """For each strategy and measure: each seed's final accuracy, and its steps to the target.

    A seed's target lies just below where FedAvg ends on that seed. None is "never".
    """
    summary: dict[str, dict[str, Any]] = {name: {"rate": rate} for name, rate in rates.items()}
    for measure in MEASURES:
        targets = [_final(run[measure]) - TARGET_BELOW_FEDAVG for run in runs["fedavg"]]
        for strategy, seeds in runs.items():
            curves = [run[measure] for run in seeds]
            summary[strategy][measure] = {
                "percent": [round(_final(curve), 2) for curve in curves],
                "target": [round(target, 2) for target in targets],
                "steps_to_target": list(map(steps_to, curves, targets)),
            }
    return summary


def steps_to(curve: Sequence[float], target: float) -> int | None:
    return next((step for step, value in enumerate(curve, 1) if value >= target), None)


def _final(curve: Sequence[float]) -> float:
    return float(np.mean(curve[-_LAST:]))
