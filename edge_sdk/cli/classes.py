"""`edge-sdk classes`, `examples` and `forget`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from edge_sdk import shapes
from edge_sdk.cli.console import (
    JsonFlag,
    UsageError,
    YesFlag,
    at_a_terminal,
    command,
    confirm,
    counted,
    note,
    say,
    say_json,
    say_table,
    show_time,
)
from edge_sdk.cli.fleet import share_briefly
from edge_sdk.cli.options import OpenDevice


@command()
def classes(device: OpenDevice, as_json: JsonFlag = False) -> None:
    """List the classes that this device knows.

    \b
    Example:
      edge-sdk classes --json
    """
    known = device.classes()
    if as_json:
        for one in known:
            say_json(asdict(one))
    elif known:
        rows = ((one.label, one.count, one.local_count) for one in known)
        say_table(("class", "examples", "taught here"), rows)
    else:
        note("No classes yet. Teach one with `edge-sdk learn --class LABEL PATH`.")


@command()
def examples(
    *,
    label: Annotated[
        str | None, Option("--class", metavar="LABEL", help="Only this class's.")
    ] = None,
    device: OpenDevice,
    as_json: JsonFlag = False,
) -> None:
    """List the examples that this device was taught.

    \b
    Example:
      edge-sdk examples --class cat
    """
    taught = device.examples(label)
    if as_json:
        for example in taught:
            say_json(asdict(example))
    elif taught:
        rows = (
            (one.id, one.label, one.variant or "", show_time(one.taught_at), one.source or "")
            for one in taught
        )
        say_table(("id", "class", "variant", "taught", "source"), rows)
    else:
        note("No examples.")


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
    if example is not None and label is None:
        device.forget_example(example)
        count = 1
    elif label is not None and example is None:
        if (held := len(device.examples(label))) and at_a_terminal():
            confirm(f"This withdraws {counted(held, 'example')} of {label} for good.", yes=yes)
        count = device.forget_class(label)
    else:
        raise UsageError("Give either --class or --example.")
    if as_json:
        say_json(shapes.forgotten(count))
    else:
        say(f"Forgot {counted(count, 'example')}.")
    share_briefly(device, as_json)
