"""`broker-server pack` and `unpack`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from broker_server.cli.options import AnyHome, OpenHome, open_database, report
from edge_sdk import InputError
from edge_sdk.cli.console import FILE, command, counted, note


@command()
def pack(
    output: Annotated[Path, Option("--output", "-o", click_type=FILE, help="The file to write.")],
    home: OpenHome,
) -> None:
    """Write what the fleet knows to a file.

    No device need be online. A device or a new site's server unpacks it. It holds no pictures,
    and no encoder.

    \b
    Example:
      broker-server pack --output fleet.pack
    """
    from broker_server.admin.packing import make_pack
    from broker_server.plan.plans import Plans
    from edge_sdk.protocol import check_folder_of, write_pack

    check_folder_of(output)
    database = open_database(home)
    if (plan := Plans(home).current()) is None:
        raise InputError("The fleet knows nothing yet, so there is nothing to pack.")
    made, classes = make_pack(database, plan.active)
    write_pack(output, made)
    report(home, f"Wrote {output}: {counted(classes, 'class')}, in space {made.space.id}.")


@command()
def unpack(file: Annotated[Path, Argument(click_type=FILE)], home: AnyHome) -> None:
    """Give the fleet all that a pack knows.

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
    report(home, f"Unpacked {file}: {classes} gained {examples}.", sorted(gained))
    if not plan.active.copies:
        note("To hand new devices the encoder too, run `broker-server rollout stage FILE`.")
