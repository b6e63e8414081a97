"""`edge-sdk lessons` and `share`."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument

from edge_sdk.cli.console import (
    JsonFlag,
    command,
    counted,
    note,
    say,
    say_json,
    say_table,
    show_time,
)
from edge_sdk.cli.fleet import share_briefly
from edge_sdk.cli.options import OpenDevice
from edge_sdk.results import LessonInfo


@command()
def lessons(device: OpenDevice, as_json: JsonFlag = False) -> None:
    """List this device's lessons, and which are held back.

    \b
    Example:
      edge-sdk lessons
    """
    taught = device.lessons()
    if as_json:
        for one in taught:
            say_json(asdict(one))
    elif taught:
        say_table(
            ("lesson", "class", "count", "taught", "state", "by", "note"), map(_cells, taught)
        )
    else:
        note("No lessons.")


@command()
def share(
    ids: Annotated[list[str] | None, Argument(metavar="[LESSON...]")] = None,
    *,
    device: OpenDevice,
    as_json: JsonFlag = False,
) -> None:
    """Send held lessons to the fleet: these, or all of them.

    \b
    Example:
      edge-sdk share 3f9c2a71b04e88d5
    """
    shared = device.share(ids or None)
    if as_json:
        for one in shared:
            say_json(asdict(one))
    if not shared:
        note("Those are not held." if ids else "No lesson is held.")
        return
    (note if as_json else say)(f"Released {counted(len(shared), 'held lesson')}.")
    share_briefly(device, as_json)


def _cells(one: LessonInfo) -> tuple[object, ...]:
    label, signed = "(frames)" if one.label is None else one.label, (one.by or "", one.note or "")
    return one.id, label, one.count, show_time(one.taught_at), one.state, *signed
