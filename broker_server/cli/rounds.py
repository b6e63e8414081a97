"""`broker-server rounds`."""

import time
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from broker_server.cli.options import AnyHome, OpenHome, record
from broker_server.rounds.hiding import HIDING_QUORUM
from broker_server.rounds.run import MAX_DEADLINE_S, MAX_SAMPLE, Rules
from edge_sdk.cli.console import (
    FILE,
    Commands,
    From,
    JsonFlag,
    YesFlag,
    above_zero,
    confirm,
    counted,
    note,
    progress_bars,
    say,
    say_fields,
    say_json,
    say_table,
    show_time,
)
from edge_sdk.protocol import (
    BUILT_IN,
    MAX_BATCH_SIZE,
    MAX_EPOCHS,
    MAX_RATE,
    MAX_ROUNDS,
    MAX_SIZE,
    Recipe,
)

if TYPE_CHECKING:
    from broker_server.rounds.operator import Report

_LOOK_EVERY_S = 0.5

_RECIPE = From(
    partial(Recipe, architecture="conv4"),
    strategy=Option(help="FedAvg, or FedFusion."),
    architecture=Option(
        help=f"{', '.join(BUILT_IN)}, or a backbone that the participants were given."
    ),
    size=Option(min=1, max=MAX_SIZE, help="The input's side, in pixels."),
    grey=Option("--grey/--colour", "--grayscale/--color", help="One channel or three."),
    epochs=Option(min=1, max=MAX_EPOCHS, help="Local epochs a round."),
    batch_size=Option(min=2, max=MAX_BATCH_SIZE, help="For SGD."),
    rate=Option("--learning-rate", click_type=above_zero(MAX_RATE), help="In the first round."),
    rate_decay=Option(click_type=above_zero(1), help="Multiplies the rate after each round."),
    momentum=Option(min=0, max=1, help="For SGD."),
    weight_decay=Option(min=0, max=1, help="For SGD."),
    augment=Option(help="As in `exporter train`."),
    precision=Option(help="Of the updates."),
    seed=Option(min=0, max=2**32, help="Decides the sampling and the batches."),
)
_RULES = From(
    Rules,
    rounds=Option(min=1, max=MAX_ROUNDS, help="How many to play."),
    quorum=Option(
        min=1,
        max=MAX_SAMPLE,
        help="The fewest updates in a round. "
        f"It takes {HIDING_QUORUM} to hide them from each other.",
    ),
    sample=Option(min=1, max=MAX_SAMPLE, help="The most participants to invite."),
    deadline_s=Option(
        "--deadline", click_type=above_zero(MAX_DEADLINE_S), help="Seconds to wait for stragglers."
    ),
)

rounds = Commands(
    """Train the fleet's encoder together.

    Devices take part by running `exporter federate`, and their images stay with them.

    \b
    Example:
      broker-server rounds start --strategy fedavg --checkpoint conv4.safetensors
      broker-server rounds status
      broker-server rounds result --wait --output better.safetensors
    """
)


@rounds.command()
def start(
    *,
    checkpoint: Annotated[
        Path | None,
        Option(
            exists=True,
            dir_okay=False,
            help="The safetensors weights to start from.  [default: random ones]",
        ),
    ] = None,
    recipe: Annotated[Recipe, _RECIPE],
    rules: Annotated[Rules, _RULES],
    yes: YesFlag = False,
    home: AnyHome,
) -> None:
    """Start a run. Its first round opens once a quorum of participants is present.

    \b
    Example:
      broker-server rounds start --strategy fusion-conv --architecture conv4 --grey --rounds 50
    """
    from broker_server.rounds.operator import describe_run, start_run

    last = describe_run(home)
    if last.state != "running" and last.rounds_done:
        confirm("This deletes the last run's weights; `rounds result` saves them.", yes=yes)
    start_run(home, recipe, rules, checkpoint)
    if rules.quorum < HIDING_QUORUM:
        note(f"With --quorum {rules.quorum}, a participant can work out another's update.")
    if home.settings().database.startswith("postgres"):
        note(f"The run is kept in {home.path}, so every worker must have that as its home.")
    record(home, started := f"Started a run of {counted(rules.rounds, 'round')}.")
    say(
        f"{started} It needs "
        f"{counted(rules.quorum, 'participant')}, and has {len(last.participants):,} so far."
    )


@rounds.command()
def status(home: OpenHome, as_json: JsonFlag = False) -> None:
    """Show the participants, and each round's results.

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
def stop(home: OpenHome) -> None:
    """End the run early. The last finished round is its result.

    \b
    Example:
      broker-server rounds stop
    """
    from broker_server.rounds.operator import stop_run

    run = stop_run(home)
    record(home, stopped := f"The run is {run.state}, after {counted(run.rounds_done, 'round')}.")
    say(stopped)


@rounds.command()
def result(
    *,
    output: Annotated[
        Path, Option("--output", "-o", click_type=FILE, help="The .safetensors file to write.")
    ],
    wait: Annotated[bool, Option("--wait", help="Wait until the run is over.")] = False,
    home: OpenHome,
) -> None:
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
