"""`edge-sdk inspect`, `references` and `calibrate`."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_sdk import shapes
from edge_sdk.cli.console import (
    JsonFlag,
    UsageError,
    command,
    note,
    progress_bars,
    say,
    say_json,
    say_table,
    warn,
)
from edge_sdk.cli.drawings import Drawings, draw_option
from edge_sdk.cli.options import (
    FailAboveOption,
    FalseRejectsOption,
    OpenDevice,
    RegionOption,
    RunningDevice,
    ZonesOption,
    refuse_with,
)
from edge_sdk.cli.predict import answers
from edge_sdk.results import Inspection, ReferenceInfo


@command()
def inspect(
    paths: Annotated[list[str], Argument(metavar="PATH...")],
    *,
    label: Annotated[
        str | None,
        Option("--class", metavar="LABEL", help="What the items are.  [default: as recognised]"),
    ] = None,
    draw: Annotated[Path | None, draw_option("its heat map", "inspected")] = None,
    threshold: FailAboveOption = None,
    false_rejects: FalseRejectsOption = None,
    region: RegionOption = None,
    zones: ZonesOption,
    device: RunningDevice,
    as_json: JsonFlag = False,
) -> None:
    """Pass or fail each item, and show where it is damaged.

    `learn --good` teaches what good items look like, on this device or on any of its fleet. The
    verdict is pass, fail or unknown. It does not change the exit code.

    \b
    Examples:
      edge-sdk inspect next.png
      edge-sdk inspect --class bottle --json --draw drawn/ photos/
    """
    from edge_sdk.device.asking import ask_zones
    from edge_sdk.images.drawing import GREY, Mark, flaw_marks, say_inspection

    if zones:
        refuse_with("with --zone", region=region)
    if threshold is not None:
        refuse_with("with --threshold", false_rejects=false_rejects)
    one = partial(device.inspect, label=label, threshold=threshold, false_rejects=false_rejects)
    drawings, warned = Drawings(draw, "inspected"), set[str | None]([None])

    def ask(path: str) -> Mapping[str, Inspection]:
        return ask_zones(path, zones, one) if zones else {"": one(path, region=region)}

    for path, by_zone in answers(device, paths, "Inspecting", ask, inspect=True):
        lines, marks = [], []
        for zone, said in by_zone.items():
            lines.append(f"{zone}: " * bool(zone) + say_inspection(said))
            if said.warning and said.warning not in warned:
                warn(said.warning)
                warned.add(said.warning)
            if as_json:
                say_json(shapes.inspected(path, said, zone or None))
            else:
                say(f"{path}: {lines[-1]}")
            marks += flaw_marks(said) + ([Mark(zones[zone], zone, GREY)] if zone else [])
        heats = [(zones.get(zone, region), said) for zone, said in by_zone.items()]
        drawings.add(path, marks, "; ".join(lines), heats=heats)
    drawings.report()


@command()
def references(
    *,
    fetch: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="First get this class's from the fleet; repeatable."),
    ] = None,
    fetch_all: Annotated[bool, Option("--fetch-all", help="First get all of the fleet's.")] = False,
    device: RunningDevice,
    as_json: JsonFlag = False,
) -> None:
    """List the classes that this device can inspect offline.

    A device fetches a class's reference when it first inspects one, and keeps it current from then
    on. Fetch ahead of going offline.

    \b
    Example:
      edge-sdk references --fetch bottle --fetch cap
    """
    if fetch_all:
        refuse_with("with --fetch-all", fetch=fetch)
    if fetch or fetch_all:
        with progress_bars() as progress:
            device.fetch_references(fetch, progress=progress)
    if held := device.references():
        _list(held, as_json)
    elif not as_json:
        note("No references yet. Teach one with `edge-sdk learn --class LABEL --good PATH`.")


@command()
def calibrate(
    *,
    label: Annotated[str, Option("--class", metavar="LABEL")],
    threshold: FailAboveOption = None,
    false_rejects: FalseRejectsOption = None,
    reset: Annotated[bool, Option("--reset", help="Go back to the default.")] = False,
    device: OpenDevice,
    as_json: JsonFlag = False,
) -> None:
    """Store a class's threshold for `inspect` on this device.

    \b
    Examples:
      edge-sdk calibrate --class bottle --false-rejects 1%
      edge-sdk calibrate --class bottle --threshold 0.38
    """
    if [threshold, false_rejects, reset or None].count(None) != 2:
        raise UsageError("Give either --threshold, --false-rejects or --reset.")
    _list([device.calibrate(label, threshold=threshold, false_rejects=false_rejects)], as_json)


def _list(held: Iterable[ReferenceInfo], as_json: bool) -> None:
    rows = []
    for one in held:
        rate = f"{100 * one.false_rejects:.3g}%" if one.false_rejects else "set by hand"
        rows.append((one.label, one.pictures, one.local_pictures, f"{one.threshold:.3f}", rate))
        if one.warning:
            warn(one.warning)
        if as_json:
            say_json(asdict(one))
    if not as_json:
        say_table(("class", "good pictures", "taught here", "threshold", "false rejects"), rows)
