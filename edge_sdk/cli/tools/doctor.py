"""`edge-sdk doctor`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from edge_sdk.cli.console import FILE, JsonFlag, command, say, say_json, with_flags
from edge_sdk.cli.options import CheckedHome


@command()
def doctor(
    home: CheckedHome,
    encoder: Annotated[
        Path | None, Option(click_type=FILE, help="Try this encoder instead of the home's.")
    ] = None,
    afresh: Annotated[
        bool,
        Option(
            "--start-afresh", help="If the database is damaged, set it aside and make an empty one."
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check the home, the install and the fleet's link.

    Whatever is wrong comes with its repair. Exits 1 on a problem, but not on a warning.

    \b
    Example:
      edge-sdk doctor --encoder encoder.onnx
    """
    from edge_sdk.store.layout import Home
    from edge_sdk.tools.doctor.checks import examine

    healthy = True
    for finding in examine(Home.create(home), encoder, afresh=afresh):
        healthy &= finding.status != "problem"
        summary, repair = with_flags(finding.summary), finding.repair and with_flags(finding.repair)
        if as_json:
            say_json({**asdict(finding), "summary": summary, "repair": repair})
            continue
        margin = f"{finding.status:9}{finding.check:13}"
        text = summary + (f"\nRepair: {repair}" if repair else "")
        for line in text.split("\n"):
            say(margin + line)
            margin = " " * len(margin)
    if not healthy:
        raise Exit(1)
