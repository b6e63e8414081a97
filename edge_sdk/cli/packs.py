"""`edge-sdk pack` and `unpack`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_sdk import shapes
from edge_sdk.cli.console import FILE, JsonFlag, command, counted, say, say_json
from edge_sdk.cli.fleet import share_briefly
from edge_sdk.cli.options import OpenDevice, RunningDevice
from edge_sdk.results import Transfer


@command()
def pack(
    output: Annotated[Path, Option("--output", "-o", click_type=FILE, help="The file to write.")],
    device: OpenDevice,
    as_json: JsonFlag = False,
) -> None:
    """Write what this device knows to a file.

    It is for a site with no broker, and holds no pictures.

    \b
    Example:
      edge-sdk pack --output /media/stick/line-3.pack
    """
    packed = device.pack(output)
    if as_json:
        say_json(shapes.transferred(str(output), packed))
    else:
        say(f"Wrote {output}: {_describe(packed)}.")


@command()
def unpack(
    file: Annotated[Path, Argument(click_type=FILE)],
    device: RunningDevice,
    as_json: JsonFlag = False,
) -> None:
    """Learn what another device packed.

    Unpacking twice counts once, and so does a fleet that both devices join later.

    \b
    Example:
      edge-sdk unpack /media/stick/line-3.pack
    """
    new = device.unpack(file)
    if as_json:
        say_json(shapes.transferred(str(file), new))
    else:
        say(f"New in {file}: {_describe(new)}.")
    share_briefly(device, as_json)


def _describe(transfer: Transfer) -> str:
    return (
        f"{counted(transfer.classes, 'class')}, "
        f"{counted(transfer.contributions, 'contribution')} and {counted(transfer.edits, 'edit')}"
    )
