"""`edge-sdk status`, `configure` and `switch-encoder`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from edge_sdk.cli.console import (
    at_a_terminal,
    confirm,
    counted,
    json_option,
    progress_bars,
    say,
    say_fields,
    say_json,
    show_time,
    yes_option,
)
from edge_sdk.cli.options import FILE, pass_device, pass_switching_device

if TYPE_CHECKING:
    from edge_sdk.device import Device


@click.command()
@pass_device
@json_option
def status(device: "Device", as_json: bool) -> None:
    """Show what is known and queued, and how the last sync went.

    \b
    Example:
      edge-sdk status --json
    """
    now = device.status()
    if as_json:
        say_json(asdict(now))
        return
    say_fields(
        {
            "home": now.home,
            "encoder": now.encoder or "none yet",
            "space": now.space,
            "classes": now.classes,
            "spares": ", ".join(now.spares) or None,
            "taught here": f"{counted(now.examples, 'example')}, "
            f"{now.picture_bytes / 1e6:,.1f} MB of pictures",
            "fleet": f"{now.fleet} as {now.name}" if now.fleet else "none",
            "queued": now.queued,
            "refused": now.refused or None,
            "last sync": show_time(now.last_sync),
            "last error": now.last_error,
            "warning": now.warning,
            "under way": now.activity,
            "traffic": f"{now.bytes_sent:,} bytes sent, {now.bytes_received:,} received",
        }
    )


@click.command()
@click.option(
    "--share-spread/--no-share-spread",
    default=None,
    help="Tell the fleet in which directions each class's examples vary.",
)
@click.option(
    "--keep-pictures/--no-keep-pictures",
    default=None,
    help="Keep a small copy of each taught image, so that it can follow to another encoder. "
    "Switching this off deletes the copies.",
)
@click.option(
    "--picture-cap-mb", type=click.IntRange(min=0), metavar="MB", help="The room for those copies."
)
@click.option(
    "--classifier",
    type=click.Choice(["metric", "euclidean"]),
    help="The fleet's learned metric, or plain nearest mean.",
)
@yes_option
@pass_device
@json_option
def configure(
    device: "Device",
    share_spread: bool | None,
    keep_pictures: bool | None,
    picture_cap_mb: int | None,
    classifier: Literal["metric", "euclidean"] | None,
    yes: bool,
    as_json: bool,
) -> None:
    """Show or change this device's settings.

    \b
    Example:
      edge-sdk configure --no-share-spread
    """
    if keep_pictures is False and at_a_terminal() and (kept := device.status().picture_bytes):
        confirm(f"This deletes {kept / 1e6:,.1f} MB of pictures, for good.", yes=yes)
    settings = device.configure(
        share_spread=share_spread,
        keep_pictures=keep_pictures,
        picture_cap_mb=picture_cap_mb,
        classifier=classifier,
    )
    if as_json:
        say_json(asdict(settings))
    else:
        say_fields({name.replace("_", "-"): value for name, value in asdict(settings).items()})


@click.command("switch-encoder")
@click.argument("file", type=FILE)
@click.option("--force", is_flag=True, help="Switch even if some examples cannot follow.")
@pass_switching_device
def switch_encoder(device: "Device", file: Path, force: bool) -> None:
    """Move this device and its classes to another encoder.

    The kept pictures are embedded again. This refuses if any example has none, or came by
    pack. For a fleet, use `broker-server rollout`.

    \b
    Example:
      edge-sdk switch-encoder resnet18.onnx
    """
    with progress_bars() as progress:
        device.switch_encoder(file, force=force, progress=progress)
    now = device.status()
    say(f"Now using {now.encoder}, space {now.space}, with {counted(now.classes, 'class')}.")
