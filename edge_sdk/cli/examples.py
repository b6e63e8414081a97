"""`edge-sdk examples`, `move` and `forget`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from edge_sdk import shapes
from edge_sdk.cli.console import (
    FOLDER,
    JsonFlag,
    UsageError,
    YesFlag,
    at_a_terminal,
    command,
    confirm,
    counted,
    note,
    progress_bars,
    say,
    say_json,
    say_table,
    show_time,
    warn,
)
from edge_sdk.cli.fleet import share_briefly
from edge_sdk.cli.options import OpenDevice, refuse_with
from edge_sdk.protocol.items.contribution import lesson_of, read_lesson_id
from edge_sdk.results import Example, TaughtFrame

if TYPE_CHECKING:
    from edge_sdk.device import Device


@command()
def examples(
    *,
    label: Annotated[
        str | None, Option("--class", metavar="LABEL", help="Only this class's.")
    ] = None,
    frames: Annotated[
        bool, Option("--frames", help="List the frames that were taught with boxes instead.")
    ] = False,
    export: Annotated[
        Path | None,
        Option(
            click_type=FOLDER,
            metavar="DIR",
            help="Also write their kept pictures there, in a subfolder for each class.",
        ),
    ] = None,
    device: OpenDevice,
    as_json: JsonFlag = False,
) -> None:
    """List the examples that this device was taught.

    \b
    Examples:
      edge-sdk examples --class cat
      edge-sdk examples --export pictures/
    """
    if frames:
        refuse_with("with --frames", class_=label, export=export)
        _list(device.frames(), {"boxes": lambda one: f"{one.boxes:,}"}, "frames", as_json)
    else:
        taught, columns = device.examples(label), dict[str, Callable[[Any], str | None]]()
        columns |= {"class": attrgetter("label"), "variant": attrgetter("variant")}
        if any(one.good for one in taught):
            columns["good"] = lambda one: "yes" * one.good
        if export:
            _export(device, taught, export)
        _list(taught, columns, "examples", as_json)


def _export(device: "Device", taught: Sequence[Example], folder: Path) -> None:
    from edge_sdk.device.exporting import export_pictures

    with progress_bars() as progress:
        written = export_pictures(device, taught, folder, progress)
    note(f"Wrote {counted(written, 'picture')} to {folder}.")
    if lacking := len(taught) - written:
        warn(f"No picture was kept of {counted(lacking, 'example')}.")


def _list(
    taught: Sequence[Example | TaughtFrame],
    columns: Mapping[str, Callable[[Any], str | None]],
    noun: str,
    as_json: bool,
) -> None:
    if as_json:
        for one in taught:
            say_json(asdict(one))
    elif taught:
        rows = (
            (
                one.id,
                *(cell(one) or "" for cell in columns.values()),
                show_time(one.taught_at),
                one.source or "",
            )
            for one in taught
        )
        say_table(("id", *columns, "taught", "source"), rows)
    else:
        note(f"No {noun}.")


@command()
def move(
    ids: Annotated[list[str], Argument(metavar="ID...")],
    *,
    label: Annotated[str, Option("--class", metavar="LABEL", help="The class that they show.")],
    variant: Annotated[str | None, Option(metavar="NAME", help="Its look that they show.")] = None,
    device: OpenDevice,
    as_json: JsonFlag = False,
) -> None:
    """Give examples to another class, without their files.

    Each gets a new id. `examples` and `review` show the ids.

    \b
    Example:
      edge-sdk move 3f9c2a71b04e88d5 --class pear
    """
    from edge_sdk.device import parts_of

    moved = parts_of(device).keeper.move_examples(ids, label, variant)
    if as_json:
        say_json(asdict(moved))
    else:
        say(f"Moved {counted(len(moved.example_ids), 'example')} to {moved.label}.")
    for warning in moved.warnings:
        warn(warning)
    share_briefly(device, as_json)


@command()
def forget(
    *,
    label: Annotated[
        str | None,
        Option("--class", metavar="LABEL", help="All that this device taught of a class."),
    ] = None,
    example: Annotated[
        str | None, Option(metavar="ID", help="One example, by its id in `examples`.")
    ] = None,
    frame: Annotated[
        str | None, Option(metavar="ID", help="One frame and its boxes, by its id in `examples`.")
    ] = None,
    lesson: Annotated[
        str | None, Option(metavar="ID", help="One lesson, held or not, by its id in `lessons`.")
    ] = None,
    yes: YesFlag = False,
    device: OpenDevice,
    as_json: JsonFlag = False,
) -> None:
    """Withdraw what this device taught, here and from the fleet.

    Other devices' examples stay. At a terminal, forgetting a class asks first.

    \b
    Examples:
      edge-sdk forget --example 3f9c2a71b04e88d5
      edge-sdk forget --class cat
    """
    if [label, example, frame, lesson].count(None) != 3:
        raise UsageError("Give either --class, --example, --frame or --lesson.")
    count, noun, was_held = 1, "example" if frame is None else "frame", False
    if lesson is not None:
        listed = {one.id: one for one in device.lessons()}
        count, gone = device.forget_lesson(lesson), listed[lesson_of(read_lesson_id(lesson)).hex()]
        noun, was_held = "frame" if gone.label is None else noun, gone.state == "held"
    elif example is not None:
        device.forget_example(example)
    elif frame is not None:
        device.forget_frame(frame)
    elif label is not None:
        if (held := len(device.examples(label))) and at_a_terminal():
            confirm(f"This withdraws {counted(held, 'example')} of {label} for good.", yes=yes)
        count = device.forget_class(label)
    if as_json:
        say_json(shapes.forgotten(count))
    else:
        say(f"Forgot {counted(count, noun)}.")
    if not was_held:
        share_briefly(device, as_json)
