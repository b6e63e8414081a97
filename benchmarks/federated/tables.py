"""What the benchmark prints."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from benchmarks.federated.comparison import EXPERIMENTS, PAPER_TARGETS
from benchmarks.federated.sites import SITES
from benchmarks.federated.strategies import FULL
from edge_sdk.cli.console import say, say_json, say_table


def report_owners(splits: Mapping[str, Mapping[str, Any]], *, as_json: bool) -> None:
    together = {split: result["global"][-1] for split, result in splits.items()}
    alone = {split: list(result["alone"].values())[-1] for split, result in splits.items()}
    if as_json:
        for split, result in splits.items():
            say_json({"split": split, **result})
        say_json({"alone_accuracy": alone})
        say_json({"global_accuracy": together})
        return
    say_table(
        ("split", "global", "each owner alone"),
        (
            (split, f"{together[split]:.2f}", " ".join(f"{one:.1f}" for one in alone[split]))
            for split in splits
        ),
    )


def report_strategies(
    name: str, summary: Mapping[str, Mapping[str, Any]], *, as_json: bool
) -> None:
    if as_json:
        say_json({"experiment": name, "strategies": summary})
        return
    targets = [] if name in SITES else ["target", *map(str, PAPER_TARGETS if name in FULL else ())]

    def cells(measured: Mapping[str, Any]) -> list[str]:
        percents = measured["percent"]
        deviation = np.std(percents, ddof=1) if len(percents) > 1 else 0
        steps = (measured[f"steps_to_{target}"] for target in targets)
        return [
            f"{np.mean(percents):.2f} ± {deviation:.2f}",
            *(", ".join(str(one or "never") for one in seeds) for seeds in steps),
        ]

    for measure in EXPERIMENTS[name].measures:
        unit = "epochs" if measure == "new_client" else "rounds"
        say("")
        say_table(
            (name, "rate", measure.replace("_", " "), *(f"{unit} to {one}" for one in targets)),
            ((strategy, row["rate"], *cells(row[measure])) for strategy, row in summary.items()),
        )


def report_untrained(
    name: str, scores: Mapping[str, Mapping[str, float]], *, as_json: bool
) -> None:
    if as_json:
        say_json({"experiment": name, "untrained": scores})
        return
    measures = EXPERIMENTS[name].measures
    say("")
    say_table(
        ("no training", *(measure.replace("_", " ") for measure in measures)),
        ((who, *(f"{row[one]:.2f}" for one in measures)) for who, row in scores.items()),
    )
