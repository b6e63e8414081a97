"""`edge-sdk drift`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from edge_sdk.cli.console import JsonFlag, command, note, say_json, say_table
from edge_sdk.cli.options import OpenDevice
from edge_sdk.results import ClassFigures


@command()
def drift(
    *,
    reset: Annotated[
        bool, Option("--reset", help="Start afresh, after a change that is meant to stay.")
    ] = False,
    device: OpenDevice,
    as_json: JsonFlag = False,
) -> None:
    """Show each class's answers, and whether its scores fell.

    An answer counts for its best candidate, even if it was unsure or unknown.

    \b
    Example:
      edge-sdk drift
    """
    if reset:
        device.reset_figures()
        note("The next answers set the usual level.")
    elif as_json:
        for one in device.figures():
            say_json(asdict(one))
    elif figures := device.figures():
        header = "class", "answers", "unsure", "unknown", "usual score", "recent score", "drifting"
        say_table(header, map(_cells, sorted(figures, key=lambda one: one.drifting)))
    else:
        note("No answers yet.")


def _cells(one: ClassFigures) -> tuple[str, ...]:
    shares = (f"{count / one.answers:.0%}" for count in (one.unsure, one.unknown))
    scores = (
        "" if score is None else f"{score:.2f}" for score in (one.usual_score, one.recent_score)
    )
    return one.label, f"{one.answers:,}", *shares, *scores, "yes" * one.drifting
