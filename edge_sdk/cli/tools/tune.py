"""`edge-sdk tune`."""

from dataclasses import asdict, astuple, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from edge_sdk.base.text.values import share
from edge_sdk.cli.console import (
    Failure,
    JsonFlag,
    command,
    counted,
    note,
    progress_bars,
    say,
    say_json,
    say_table,
    size_option,
    warn,
)
from edge_sdk.cli.options import RegionOption, RunningDevice, parsing, refuse_with

if TYPE_CHECKING:
    from edge_sdk.device import Device
    from edge_sdk.images.loading import Region
    from edge_sdk.tools.sizes import SizeTrial
    from edge_sdk.tools.tuning import Tuning


def _aim(text: str) -> float:
    if not (value := parsing(share)(text)):
        raise BadParameter("it must be above 0.")
    return value


@command()
def tune(
    folder: Annotated[Path | None, Argument()] = None,
    *,
    right: Annotated[
        float | None,
        Option(
            parser=_aim,
            metavar="SHARE",
            help="The share of the answers given that is to be right.  [default: 95%]",
        ),
    ] = None,
    keep: Annotated[
        float | None,
        Option(
            parser=_aim,
            metavar="SHARE",
            help="Instead, keep this share of the right answers, and refuse most look-alikes.",
        ),
    ] = None,
    apply: Annotated[bool, Option("--apply", help="Store the cuts in this home.")] = False,
    size: Annotated[
        list[int] | None, size_option("Try this size, and not the next two; repeatable.")
    ] = None,
    no_sizes: Annotated[bool, Option("--no-sizes", help="Try no other size.")] = False,
    region: RegionOption = None,
    device: RunningDevice,
    as_json: JsonFlag = False,
) -> None:
    """Find the cuts at which enough answers are right.

    Each subfolder of FOLDER is a class, with photos that were not taught. Without one, this
    device's examples are left out in turn. The kept pictures then show what a larger size of the
    default encoder would gain and cost, which can take minutes.

    \b
    Examples:
      edge-sdk tune test/ --right 0.95 --apply
      edge-sdk tune --no-sizes
    """
    from edge_sdk.device.lessons import refuse_boxes
    from edge_sdk.encoder.default.catalogue import check_size
    from edge_sdk.tools import tuning

    if keep:
        refuse_with("with --keep", right=right)
    if no_sizes:
        refuse_with("with --no-sizes", size=size)
    if folder is None:
        refuse_with("without a FOLDER", region=region)
    else:
        refuse_boxes(folder)
    for one in size or ():
        check_size(one)
    with progress_bars() as progress:
        right = right or tuning.DEFAULT_RIGHT
        found = tuning.tune(
            device, folder, right=right, keep=keep, region=region, progress=progress
        )
    for skipped in found.skipped:
        note(f"Skipped {skipped.source}: {skipped.reason}")
    if stored := apply and found.reached:
        device.configure(**found.cuts._asdict())
    if not as_json:
        _say_cuts(device, found, stored=stored)
    for warning in found.warnings:
        warn(warning)
    tried = [] if no_sizes else _try_sizes(device, found, size or [], region)
    if as_json:
        say_json({**found.record(), "sizes": list(map(asdict, tried))})
    elif tried:
        _say_sizes(tried)
    if apply and not stored:
        raise Failure("No cuts were stored.")


def _try_sizes(
    device: "Device", found: "Tuning", sizes: list[int], region: "Region | None"
) -> list["SizeTrial"]:
    from edge_sdk.tools.sizes import NoSizesError, try_sizes

    try:
        with progress_bars() as progress:
            present, *others = try_sizes(device, sizes, found.images, region, progress)
    except NoSizesError as error:
        if sizes:
            raise
        note(error)
        return []
    switch = "broker-server rollout stage" if device.status().fleet else "edge-sdk switch-encoder"
    return [present, *(replace(one, command=f"{switch} --size {one.size}") for one in others)]


def _say_cuts(device: "Device", found: "Tuning", *, stored: bool) -> None:
    from edge_sdk.tools.evaluation import percent

    rows = {"so far": (found.present, found.present_figures)}
    if found.reached:
        rows["found"] = found.cuts, found.figures
    header = "cuts", "threshold", "min-probability", "answered", "right", "kept"
    say_table(
        (*header, "look-alikes refused"),
        (
            (name, *(f"{cut:g}" for cut in cuts), *map(percent, astuple(figures)))
            for name, (cuts, figures) in rows.items()
        ),
    )
    if found.images:
        say(f"Tried on {counted(found.trials, 'image')}.")
    else:
        say(f"Tried on {counted(found.trials, 'example')} of this device.")
        say("Later photos usually do worse. A FOLDER of those gives cuts that fit more closely.")
    flags = "--threshold {:g} --min-probability {:g}".format(*found.cuts)
    if found.reached:
        say("This home now uses them." if stored else f"To use them: edge-sdk configure {flags}")
        if device.status().fleet:
            say(f"For the whole fleet: broker-server configure {flags}")


def _say_sizes(tried: list["SizeTrial"]) -> None:
    from edge_sdk.tools.evaluation import percent

    say("")
    rows = (
        (one.size, percent(one.accuracy), f"{one.latency_ms:,.0f}", one.command or "(in use)")
        for one in tried
    )
    say_table(("size", "accuracy", "ms", "to switch"), rows)
