"""`edge-sdk classes`, and the commands that keep the catalogue of a device without a fleet."""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

from edge_sdk.base.labels import clean_label
from edge_sdk.cli.console import (
    CsvFlag,
    DetailsArgument,
    JsonFlag,
    LabelsArgument,
    SheetArgument,
    UndoFlag,
    YesFlag,
    at_a_terminal,
    command,
    confirm,
    counted,
    import_sheet,
    note,
    refuse_both,
    say,
    say_classes,
    say_json,
    say_sheet,
    set_details,
    set_retired,
)
from edge_sdk.cli.options import OpenDevice

if TYPE_CHECKING:
    from edge_sdk.cli.console.catalogue import Amend
    from edge_sdk.device import Device


@command()
def classes(device: OpenDevice, as_csv: CsvFlag = False, as_json: JsonFlag = False) -> None:
    """List the classes that this device knows.

    \b
    Examples:
      edge-sdk classes --json
      edge-sdk classes --csv > classes.csv
    """
    refuse_both(as_csv=as_csv, as_json=as_json)
    known = device.classes()
    if as_csv:
        say_sheet(known)
    elif as_json:
        for one in known:
            say_json(asdict(one))
    elif known:
        say_classes(known, {"taught here": [one.local_count for one in known]})
    else:
        note("No classes yet. Teach one with `edge-sdk learn --class LABEL PATH`.")


@command()
def describe(label: str, details: DetailsArgument, device: OpenDevice) -> None:
    """Set a class's details, which come with each answer.

    An empty value deletes a detail. In a fleet, use `broker-server describe`.

    \b
    Example:
      edge-sdk describe banana article=0042 price=1.95
    """
    set_details(_amending(device, "describe"), label, details)


@command()
def import_details(file: SheetArgument, device: OpenDevice) -> None:
    """Set details from a CSV file.

    It has a column "class", and one for each detail. An empty cell deletes. In a fleet, use
    `broker-server import-details`.

    \b
    Example:
      edge-sdk import-details prices.csv
    """
    import_sheet(_amending(device, "import-details"), file, device.classes())


@command()
def retire(labels: LabelsArgument, *, undo: UndoFlag = False, device: OpenDevice) -> None:
    """Mark classes as no longer in use.

    They are still recognised, and each answer says that they are retired. In a fleet, use
    `broker-server retire`.

    \b
    Example:
      edge-sdk retire "easter egg"
    """
    set_retired(_amending(device, "retire"), labels, undo=undo)


@command()
def rename_class(old: str, new: str, *, yes: YesFlag = False, device: OpenDevice) -> None:
    """Rename a class, or merge it into another.

    At a terminal, a merge asks first. In a fleet, use `broker-server rename-class`.

    \b
    Example:
      edge-sdk rename-class bananna banana
    """
    old, new, counts = clean_label(old), clean_label(new), _counts(device, "rename-class")
    if (merges := old != new and counts.keys() >= {old, new}) and at_a_terminal():
        confirm(f"This merges {counted(counts[old], 'example')} into '{new}', for good.", yes=yes)
    device.rename_class(old, new)
    say(f"Merged {old} into {new}." if merges else f"Renamed {old} to {new}.")


@command()
def remove_class(label: str, *, yes: YesFlag = False, device: OpenDevice) -> None:
    """Delete a class, whoever taught it.

    A pack that holds other devices' examples of it brings those back. At a terminal, this asks
    first. In a fleet, use `broker-server remove-class`.

    \b
    Example:
      edge-sdk remove-class test
    """
    label = clean_label(label)
    if (count := _counts(device, "remove-class").get(label)) and at_a_terminal():
        confirm(f"This deletes {counted(count, 'example')} of '{label}', for good.", yes=yes)
    say(f"Removed {label}: {counted(device.remove_class(label), 'example')}.")


def _amending(device: "Device", name: str) -> "Amend":
    from edge_sdk.device import parts_of

    (keeper := parts_of(device).keeper).require_alone(name)
    return partial(keeper.describe, command=name)


def _counts(device: "Device", name: str) -> dict[str, int]:
    _amending(device, name)  # So that nobody is asked about what would be refused.
    return {one.label: one.count for one in device.classes()}
