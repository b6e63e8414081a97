"""`broker-server rounds`."""

import time
from collections.abc import Callable
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from broker_server.cli.options import pass_home
from broker_server.rounds.hiding import HIDING_QUORUM
from broker_server.rounds.run import MAX_DEADLINE_S, MAX_SAMPLE, Rules
from edge_sdk.cli.console import (
    confirm,
    counted,
    json_option,
    note,
    progress_bars,
    say,
    say_fields,
    say_json,
    say_table,
    show_time,
    yes_option,
)
from edge_sdk.cli.options import FILE
from edge_sdk.protocol import recipe as limits
from edge_sdk.protocol.recipe import BUILT_IN, Augmentation, Precision, Recipe, Strategy
from edge_sdk.protocol.rounds import MAX_ROUNDS

if TYPE_CHECKING:
    from broker_server.home import ServerHome
    from broker_server.rounds.operator import Report

_LOOK_EVERY_S = 0.5


def _setting(flag: str, field: str, kind: Any, meaning: str) -> Callable[[Any], Any]:
    """An option that sets a field of the rules or the recipe, and has its default."""
    default = getattr(Rules, field, None) or getattr(Recipe, field)
    return click.option(flag, field, type=kind, default=default, show_default=True, help=meaning)


def _up_to(most: float) -> click.FloatRange:
    return click.FloatRange(0, most, min_open=True)


@click.group()
def rounds() -> None:
    """Train the fleet's encoder together, on images that stay on the devices.

    Devices take part by running `exporter federate`.

    \b
    Example:
      broker-server rounds start --strategy fedavg --checkpoint conv4.safetensors
      broker-server rounds status
      broker-server rounds result --wait --output better.safetensors
    """


@rounds.command()
@_setting("--strategy", "strategy", click.Choice(get_args(Strategy)), "FedAvg, or FedFusion.")
@click.option(
    "--architecture",
    default="conv4",
    show_default=True,
    help=f"{', '.join(BUILT_IN)}, or a backbone that the participants were given.",
)
@click.option(
    "--checkpoint",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The safetensors weights to start from.  [default: random ones]",
)
@_setting("--size", "size", click.IntRange(1, limits.MAX_SIZE), "The input's side, in pixels.")
@click.option(
    "--grey/--colour", "--grayscale/--color", "grey", default=None, help="One channel or three."
)
@_setting("--rounds", "rounds", click.IntRange(1, MAX_ROUNDS), "How many to play.")
@_setting(
    "--quorum",
    "quorum",
    click.IntRange(1, MAX_SAMPLE),
    f"The fewest updates in a round. It takes {HIDING_QUORUM} to hide them from each other.",
)
@_setting("--sample", "sample", click.IntRange(1, MAX_SAMPLE), "The most participants to invite.")
@_setting("--deadline", "deadline_s", _up_to(MAX_DEADLINE_S), "Seconds to wait for stragglers.")
@_setting("--epochs", "epochs", click.IntRange(1, limits.MAX_EPOCHS), "Local epochs a round.")
@_setting("--batch-size", "batch_size", click.IntRange(2, limits.MAX_BATCH_SIZE), "For SGD.")
@_setting("--learning-rate", "rate", _up_to(limits.MAX_RATE), "In the first round.")
@_setting("--rate-decay", "rate_decay", _up_to(1), "Multiplies the rate after each round.")
@_setting("--momentum", "momentum", click.FloatRange(0, 1), "For SGD.")
@_setting("--weight-decay", "weight_decay", click.FloatRange(0, 1), "For SGD.")
@_setting("--augment", "augment", click.Choice(get_args(Augmentation)), "As in `exporter train`.")
@_setting("--precision", "precision", click.Choice(get_args(Precision)), "Of the updates.")
@_setting("--seed", "seed", click.IntRange(0, 2**32), "Decides the sampling and the batches.")
@yes_option
@pass_home
def start(home: "ServerHome", checkpoint: Path | None, yes: bool, **settings: Any) -> None:
    """Start a run. Its first round opens once a quorum of participants is present.

    \b
    Example:
      broker-server rounds start --strategy fusion-conv --architecture conv4 --grey --rounds 50
    """
    from broker_server.rounds.operator import describe_run, start_run

    rules = Rules(**{field.name: settings.pop(field.name) for field in fields(Rules)})
    last = describe_run(home)
    if last.state != "running" and last.rounds_done:
        confirm("This deletes the last run's weights; `rounds result` saves them.", yes=yes)
    start_run(home, Recipe(**settings), rules, checkpoint)
    if rules.quorum < HIDING_QUORUM:
        note(f"With --quorum {rules.quorum}, a participant can work out another's update.")
    if home.settings().database.startswith("postgres"):
        note(f"The run is kept in {home.path}, so every worker must have that as its home.")
    say(
        f"Started a run of {counted(rules.rounds, 'round')}. It needs "
        f"{counted(rules.quorum, 'participant')}, and has {len(last.participants):,} so far."
    )


@rounds.command()
@pass_home
@json_option
def status(home: "ServerHome", as_json: bool) -> None:
    """Show the participants, the open round, and each finished round's loss, accuracy and bytes.

    \b
    Example:
      broker-server rounds status --json
    """
    from broker_server.rounds.operator import describe_run

    report = describe_run(home)
    if as_json:
        say_json(asdict(report))
        return
    _say_summary(report)
    if report.history:
        say("")
        say_table(
            ("round", "updates", "missed", "refused", "loss", "accuracy", "MB down", "MB up", "s"),
            (
                (
                    *(one.round, len(one.participants), len(one.missed), len(one.refused)),
                    *(f"{one.loss:.3f}", f"{one.accuracy:.1%}"),
                    *(f"{one.bytes_down / 1e6:.2f}", f"{one.bytes_up / 1e6:.2f}"),
                    f"{one.seconds:.1f}",
                )
                for one in report.history
            ),
        )


@rounds.command()
@pass_home
def stop(home: "ServerHome") -> None:
    """End the run early. The last finished round is its result.

    \b
    Example:
      broker-server rounds stop
    """
    from broker_server.rounds.operator import stop_run

    run = stop_run(home)
    say(f"The run is {run.state}, after {counted(run.rounds_done, 'round')}.")


@rounds.command()
@click.option("--output", "-o", required=True, type=FILE, help="The .safetensors file to write.")
@click.option("--wait", is_flag=True, help="Wait until the run is over.")
@pass_home
def result(home: "ServerHome", output: Path, wait: bool) -> None:
    """Write the global weights, for `exporter build --checkpoint`.

    \b
    Example:
      broker-server rounds result --wait --output better.safetensors
    """
    from broker_server.rounds.operator import current_run, write_result

    with progress_bars() as progress:
        while wait and (going := current_run(home)) and going.state == "running":
            progress("Rounds", going.rounds_done, going.rules.rounds)
            time.sleep(_LOOK_EVERY_S)
    run = write_result(home, output)
    say(f"Wrote the weights of round {run.rounds_done:,} of {run.rules.rounds:,} to {output}.")
    note(f"Next: exporter build {run.recipe.architecture} --checkpoint {output} -o ENCODER.onnx")


def _say_summary(report: "Report") -> None:
    present = ", ".join(
        f"{one.name} ({counted(one.classes, 'class')}, {counted(one.examples, 'example')})"
        for one in report.participants
    )
    participants = present or "none; devices take part with `exporter federate`"
    if not (report.recipe and report.rules):
        say_fields({"run": "none; see `broker-server rounds start`", "participants": participants})
        return
    gathering = report.state == "running" and report.deadline is None
    say_fields(
        {
            "run": f"{report.recipe.strategy} of {report.recipe.architecture}, {report.state}",
            "rounds done": f"{report.rounds_done:,} of {report.rules.rounds:,}",
            "quorum": f"{report.rules.quorum:,}{', not present yet' if gathering else ''}",
            "labels": len(report.labels),
            "participants": participants,
            "received": ", ".join(report.received) or None,
            "awaited": ", ".join(report.awaited) or None,
            "deadline": report.deadline and show_time(report.deadline),
        }
    )
    for name, reason in (report.history[-1].refused if report.history else {}).items():
        say(f"{name}, in round {report.rounds_done:,}: {reason}")
    for name, reason in report.refused.items():
        say(f"{name}: {reason}")
