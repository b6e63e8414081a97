"""`edge-sdk pack` and `unpack`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_sdk.cli.console import counted, json_option, say, say_json
from edge_sdk.cli.fleet import share_briefly
from edge_sdk.cli.options import FILE, pass_device, pass_running_device
from edge_sdk.results import Transfer

if TYPE_CHECKING:
    from edge_sdk.device import Device


@click.command()
@click.option("--output", "-o", required=True, type=FILE, help="The file to write.")
@pass_device
@json_option
def pack(device: "Device", output: Path, as_json: bool) -> None:
    """Write what this device knows to a file.

    It is for a site with no broker, and holds no pictures.

    \b
    Example:
      edge-sdk pack --output /media/stick/line-3.pack
    """
    packed = device.pack(output)
    if as_json:
        say_json({"path": str(output), **asdict(packed)})
    else:
        say(f"Wrote {output}: {_describe(packed)}.")


@click.command()
@click.argument("file", type=FILE)
@pass_running_device
@json_option
def unpack(device: "Device", file: Path, as_json: bool) -> None:
    """Learn what another device packed.

    Unpacking twice counts once, and so does a fleet that both devices join later.

    \b
    Example:
      edge-sdk unpack /media/stick/line-3.pack
    """
    new = device.unpack(file)
    if as_json:
        say_json({"path": str(file), **asdict(new)})
    else:
        say(f"New in {file}: {_describe(new)}.")
    share_briefly(device, as_json)


def _describe(transfer: Transfer) -> str:
    return (
        f"{counted(transfer.classes, 'class')}, "
        f"{counted(transfer.contributions, 'contribution')} and {counted(transfer.edits, 'edit')}"
    )
