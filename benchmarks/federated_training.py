"""FedAvg and FedFusion, with the product's own training and averaging and without a broker.

python benchmarks/federated_training.py --data FOLDER --experiment owners --json
"""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import torch
from typer import Option

from edge_sdk.cli.console import FOLDER, Choice, Failure, command

if not __package__:  # Run by its path, so the checkout is not yet on the import path.
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

from benchmarks.federated import plots, tables
from benchmarks.federated.comparison import EXPERIMENTS, Comparison, summarise
from benchmarks.federated.flower import check_against_flower
from benchmarks.federated.owners import ROUNDS, SPLITS, run_owners
from benchmarks.federated.results import Results
from benchmarks.federated.sites import SITES, default_encoder_scores
from benchmarks.federated.strategies import SMALL
from benchmarks.federated.trials import CONTENDERS
from edge_sdk.cli.console import JsonFlag, say_fields, say_json
from exporter.hardware import pick_device


@command()
def main(
    data: Annotated[Path, Option(click_type=FOLDER, help="Holds the data sets.")],
    experiments: Annotated[
        list[str] | None,
        Option(
            "--experiment",
            click_type=Choice(["owners", *EXPERIMENTS, "flower"]),
            help="Repeatable.  [default: owners and the small ones]",
        ),
    ] = None,
    contenders: Annotated[
        list[str] | None,
        Option(
            "--strategy",
            click_type=Choice(list(CONTENDERS)),
            help="Compare only this with fedavg. Repeatable.",
        ),
    ] = None,
    device: Annotated[Literal["cpu", "cuda"], Option(help="Where the strategies train.")] = "cpu",
    rounds: Annotated[int | None, Option(min=1, help="[default: the experiment's own]")] = None,
    seeds: Annotated[int, Option(min=1)] = 3,
    rate: Annotated[
        float | None, Option(help="One learning rate for all strategies, and no tuning.")
    ] = None,
    kept: Annotated[
        Path | None,
        Option("--results", click_type=FOLDER, help="Keep runs here, to reuse with this code."),
    ] = None,
    pictures: Annotated[
        Path | None, Option("--plots", click_type=FOLDER, help="Draw the plots into this folder.")
    ] = None,
    flower_python: Annotated[
        str, Option(show_default=False, help="A Python that has flwr.")
    ] = sys.executable,
    as_json: JsonFlag = False,
) -> None:
    """Measure federated training on MNIST, CIFAR-10 and photos of groceries."""
    experiments = experiments or ["owners", *SMALL]
    for name in experiments:
        for file in EXPERIMENTS[name].files if name in EXPERIMENTS else ("mnist.npz",):
            if not (data / file).is_file():
                raise Failure(f"{data} lacks {file}; see docs/benchmarks/federated-training.md.")
    pick_device(device)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Decaying weights otherwise slow the arithmetic down.
    results, compared = Results.under(kept, device), {}
    chosen = [one for one in CONTENDERS if one in ("fedavg", *(contenders or CONTENDERS))]
    for name in experiments:
        if name == "flower":
            (say_json if as_json else say_fields)(check_against_flower(data, flower_python))
        elif name == "owners":
            length = rounds or ROUNDS
            splits = {
                one: results.get(f"{one}_rounds-{length}", partial(run_owners, data, one, length))
                for one in SPLITS
            }
            tables.report_owners(splits, as_json=as_json)
            if pictures:
                plots.plot_owners(splits, pictures / "federated-owners.png")
                plots.plot_confusions(splits, pictures / "federated-confusions.png")
        else:
            comparison = Comparison(results, data, name, rounds or EXPERIMENTS[name].rounds, device)
            rates = {one: rate or comparison.best_rate(one) for one in chosen}
            compared[name] = comparison.runs(rates, seeds)
            summary = summarise(rates, compared[name], EXPERIMENTS[name].measures)
            tables.report_strategies(name, summary, as_json=as_json)
        if name in SITES:
            untrained = {
                "resnet18": results.get(name, partial(SITES[name].untrained, data, device)),
                "default": results.get("default-encoder", partial(default_encoder_scores, data)),
            }
            tables.report_untrained(name, untrained, as_json=as_json)
    if pictures:
        plots.plot_comparisons(compared, pictures)


if __name__ == "__main__":
    main()
