"""`broker-server unpack`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from broker_server.cli.options import AnyHome, open_database
from edge_sdk.cli.console import FILE, command, counted, note, say


@command()
def unpack(file: Annotated[Path, Argument(click_type=FILE)], home: AnyHome) -> None:
    """Give the fleet all that a device's pack knows.

    This moves a fleet's classes to a new server, those whose teachers are gone included. Nothing
    counts twice, whichever devices join before or after.

    \b
    Example:
      edge-sdk pack --output fleet.pack
      broker-server unpack fleet.pack
    """
    from broker_server.admin import unpacking
    from broker_server.admin.mirror import changing_plan
    from edge_sdk.protocol import Plan, read_pack

    pack, database = read_pack(file), open_database(home)
    with changing_plan(home, database) as plans:
        plan = Plan.decode(plans.adopt(pack.space))
    gained = unpacking.unpack(database, plan, pack)
    classes, examples = counted(len(gained), "class"), counted(gained.total(), "example")
    say(f"Unpacked {file}: {classes} gained {examples}.")
    if not plan.active.copies:
        note("To hand new devices the encoder too, run `broker-server rollout stage FILE`.")
