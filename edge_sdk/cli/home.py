"""`edge-sdk status`, `configure` and `switch-encoder`."""

from dataclasses import Field, asdict, fields
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from edge_sdk.cli.console import (
    FILE,
    From,
    JsonFlag,
    UsageError,
    YesFlag,
    at_a_terminal,
    command,
    confirm,
    counted,
    cut_option,
    note,
    progress_bars,
    say,
    say_fields,
    say_json,
    show_time,
    size_option,
)
from edge_sdk.cli.options import OpenDevice, SwitchingDevice
from edge_sdk.results import Settings


@command()
def status(device: OpenDevice, as_json: JsonFlag = False) -> None:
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
            "precision": now.precision,
            "space": now.space,
            "patch encoder": now.patch_encoder,
            "classes": now.classes,
            "cuts": f"threshold {now.threshold:g}, least probability {now.min_probability:g}",
            "spares": ", ".join(now.spares) or None,
            "taught here": f"{counted(now.examples, 'example')}, "
            f"{now.picture_bytes / 1e6:,.1f} MB of pictures",
            "frames": now.frames or None,
            "fleet": f"{now.fleet} as {now.name}" if now.fleet else "none",
            "queued": now.queued,
            "refused": now.refused or None,
            "held lessons": now.held or None,
            "suspended lessons": now.suspended or None,
            "last sync": show_time(now.last_sync),
            "last error": now.last_error,
            "warning": now.warning,
            "under way": now.activity,
            "traffic": f"{now.bytes_sent:,} bytes sent, {now.bytes_received:,} received",
        }
    )


def _option(setting: Field[Any]) -> Parameter:
    about = setting.metadata
    if setting.default == "auto" and "min" in about:
        cut = Annotated[str | None, cut_option(about["about"])]
        return Parameter(setting.name, Parameter.KEYWORD_ONLY, default=None, annotation=cut)
    unit = setting.name.rpartition("_")[2].upper() if "min" in about else None
    option = Option(help=about["about"], min=about.get("min"), max=about.get("max"), metavar=unit)
    kind = Annotated[setting.type | None, option]  # type: ignore[name-defined]
    return Parameter(setting.name, Parameter.KEYWORD_ONLY, default=None, annotation=kind)


def _changes(**given: object) -> dict[str, object]:
    return given


_changes.__signature__ = Signature(list(map(_option, fields(Settings))))  # type: ignore[attr-defined]


@command()
def configure(
    *,
    changes: Annotated[dict[str, Any], From(_changes)],
    patch_encoder: Annotated[
        Path | None,
        Option(click_type=FILE, help="Find with this patch encoder, and teach it the kept frames."),
    ] = None,
    yes: YesFlag = False,
    device: OpenDevice,
    as_json: JsonFlag = False,
) -> None:
    """Show or change this device's settings.

    \b
    Examples:
      edge-sdk configure --no-share-spread
      edge-sdk configure --min-probability 0.8
    """
    deleting = changes.get("keep_pictures") is False
    if deleting and at_a_terminal() and (kept := device.status().picture_bytes):
        confirm(f"This deletes {kept / 1e6:,.1f} MB of pictures, for good.", yes=yes)
    if patch_encoder:
        with progress_bars() as progress:
            device.switch_patch_encoder(patch_encoder, progress=progress)
        note(f"The patch encoder is now {device.status().patch_encoder}.")
    settings = device.configure(**changes)
    if as_json:
        say_json(asdict(settings))
    else:
        say_fields({name.replace("_", "-"): value for name, value in asdict(settings).items()})


@command()
def switch_encoder(
    file: Annotated[Path | None, Argument(click_type=FILE)] = None,
    *,
    size: Annotated[
        int | None, size_option("In place of FILE, the default encoder at this size.")
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Switch even if some examples cannot follow.")
    ] = False,
    device: SwitchingDevice,
) -> None:
    """Move this device and its classes to another encoder.

    The kept pictures are embedded again. This refuses if any example has none, or came by
    pack. For a fleet, use `broker-server rollout`.

    \b
    Examples:
      edge-sdk switch-encoder --size 224
      edge-sdk switch-encoder resnet18.onnx
    """
    if (file is None) == (size is None):
        raise UsageError("Give either FILE or --size.")
    with progress_bars() as progress:
        device.switch_encoder(file, size=size, force=force, progress=progress)
    now = device.status()
    say(f"Now using {now.encoder}, space {now.space}, with {counted(now.classes, 'class')}.")
