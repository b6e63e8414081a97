"""FedAvg and FedFusion, with the product's own training and averaging and without a broker.

python benchmarks/federated_training.py --data FOLDER --experiment owners --json
"""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from typer import Option

from edge_sdk.cli.console import FOLDER, Choice, Failure, command

if not __package__:  # Run by its path, so the checkout is not yet on the import path.
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

from benchmarks.federated import plots
from benchmarks.federated.comparison import MEASURES, compare, summarise
from benchmarks.federated.flower import check_against_flower
from benchmarks.federated.owners import ROUNDS, SPLITS, run_owners
from benchmarks.federated.results import Results
from benchmarks.federated.strategies import SETTINGS
from edge_sdk.cli.console import JsonFlag, say, say_fields, say_json, say_table


@command()
def main(
    data: Annotated[Path, Option(click_type=FOLDER, help="Holds mnist.npz and cifar10.zip.")],
    experiments: Annotated[
        list[str] | None,
        Option(
            "--experiment",
            click_type=Choice(["owners", *SETTINGS, "flower"]),
            help="Repeatable.  [default: all but flower]",
        ),
    ] = None,
    rounds: Annotated[int | None, Option(min=1, help="[default: the experiment's own]")] = None,
    seeds: Annotated[int, Option(min=1)] = 3,
    rate: Annotated[
        float | None, Option(help="One learning rate for all strategies, and no tuning.")
    ] = None,
    kept: Annotated[
        Path | None,
        Option("--results", click_type=FOLDER, help="Keep finished runs here, and reuse them."),
    ] = None,
    pictures: Annotated[
        Path | None, Option("--plots", click_type=FOLDER, help="Draw the plots into this folder.")
    ] = None,
    flower_python: Annotated[
        str, Option(show_default=False, help="A Python that has flwr.")
    ] = sys.executable,
    as_json: JsonFlag = False,
) -> None:
    """Measure federated training on MNIST and CIFAR-10."""
    experiments = experiments or ["owners", *SETTINGS]
    for file in {"cifar10.zip" if "cifar" in name else "mnist.npz" for name in experiments}:
        if not (data / file).is_file():
            raise Failure(f"{data} lacks {file}; see docs/benchmarks/federated-training.md.")
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Decaying weights otherwise slow the arithmetic down.
    results, compared = Results(kept), {}
    for name in experiments:
        if name == "flower":
            (say_json if as_json else say_fields)(check_against_flower(data, flower_python))
        elif name == "owners":
            splits = {s: results.get(run_owners, data, s, rounds=rounds or ROUNDS) for s in SPLITS}
            _report_owners(splits, as_json=as_json)
            if pictures:
                plots.plot_owners(splits, pictures / "federated-owners.png")
                plots.plot_confusions(splits, pictures / "federated-confusions.png")
        else:
            length = rounds or SETTINGS[name].rounds
            rates, compared[name] = compare(
                results, data, name, rounds=length, seeds=seeds, rate=rate
            )
            _report_strategies(name, summarise(rates, compared[name]), as_json=as_json)
    if pictures and compared:
        plots.plot_strategies(compared, pictures / "federated-strategies.png")


def _report_owners(splits: Mapping[str, Mapping[str, Any]], *, as_json: bool) -> None:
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


def _report_strategies(
    name: str, summary: Mapping[str, Mapping[str, Any]], *, as_json: bool
) -> None:
    if as_json:
        say_json({"experiment": name, "strategies": summary})
        return

    def cells(measured: Mapping[str, Any]) -> tuple[str, str]:
        percents = measured["percent"]
        deviation = np.std(percents, ddof=1) if len(percents) > 1 else 0
        steps = ", ".join(str(steps or "never") for steps in measured["steps_to_target"])
        return f"{np.mean(percents):.1f} ± {deviation:.1f}", steps

    say("")
    say_table(
        (name, "rate", "personalised", "rounds", "global", "rounds", "new client", "epochs"),
        (
            (strategy, row["rate"], *(cell for one in MEASURES for cell in cells(row[one])))
            for strategy, row in summary.items()
        ),
    )


if __name__ == "__main__":
    main()
