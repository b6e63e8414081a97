"""`edge-sdk doctor`."""

from dataclasses import asdict
from pathlib import Path

import click

from edge_sdk.cli.console import json_option, say, say_json
from edge_sdk.cli.options import FILE, home_option


@click.command()
@home_option
@click.option("--encoder", type=FILE, help="Try this encoder instead of the home's.")
@click.option(
    "--start-afresh",
    "afresh",
    is_flag=True,
    help="If the database is damaged, set it aside and make an empty one.",
)
@json_option
def doctor(home: Path | None, encoder: Path | None, afresh: bool, as_json: bool) -> None:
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
        if as_json:
            say_json(asdict(finding))
            continue
        margin = f"{finding.status:9}{finding.check:13}"
        text = finding.summary + (f"\nRepair: {finding.repair}" if finding.repair else "")
        for line in text.split("\n"):
            say(margin + line)
            margin = " " * len(margin)
    if not healthy:
        click.get_current_context().exit(1)
