"""`broker-server describe`, `import-details`, `retire` and `configure`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from broker_server.cli.options import OpenHome, open_database, record
from edge_sdk import InputError
from edge_sdk.cli.console import (
    DetailsArgument,
    JsonFlag,
    LabelsArgument,
    SheetArgument,
    UndoFlag,
    command,
    cut_option,
    describe_changes,
    import_sheet,
    say_fields,
    say_json,
    set_details,
    set_retired,
    warn,
)
from edge_sdk.protocol import EVERY_DEVICE, check_name

if TYPE_CHECKING:
    from broker_server.database import Database
    from broker_server.home import ServerHome
    from edge_sdk.protocol import Amendment


@command()
def describe(label: str, details: DetailsArgument, home: OpenHome) -> None:
    """Set a class's details, which come with each answer.

    An empty value deletes a detail.

    \b
    Example:
      broker-server describe banana article=0042 price=1.95
    """
    set_details(_amending(home, open_database(home)), label, details)


@command()
def import_details(file: SheetArgument, home: OpenHome) -> None:
    """Set details from a CSV file.

    It has a column "class", and one for each detail. An empty cell deletes. Classes and details
    that it does not name stay as they are.

    \b
    Example:
      broker-server classes --csv > classes.csv
      broker-server import-details classes.csv
    """
    from broker_server.admin.reports import list_classes

    database = open_database(home)
    import_sheet(_amending(home, database), file, list_classes(home, database))


@command()
def retire(labels: LabelsArgument, *, undo: UndoFlag = False, home: OpenHome) -> None:
    """Mark classes as no longer in use.

    They are still recognised, so that they do not pass as their neighbours, and each answer says
    that they are retired.

    \b
    Example:
      broker-server retire "easter egg"
    """
    set_retired(_amending(home, open_database(home)), labels, undo=undo)


@command()
def configure(
    *,
    threshold: Annotated[
        str | None, cut_option("Devices say unknown under this score. With auto, 0.5.")
    ] = None,
    min_probability: Annotated[
        str | None, cut_option("Devices say unsure under this probability. With auto, 0.5.")
    ] = None,
    approve: Annotated[
        str | None,
        Option(
            metavar="all|none|DEVICE,...",
            help="New lessons from these devices arrive suspended, and wait for `resume`.",
        ),
    ] = None,
    home: OpenHome,
    as_json: JsonFlag = False,
) -> None:
    """Show or change the fleet's settings.

    A device's own cuts go before the fleet's. `edge-sdk tune` finds good ones.

    \b
    Examples:
      broker-server configure --min-probability 0.8
      broker-server configure --approve till-7,till-8
    """
    from broker_server.admin import catalogue
    from broker_server.admin.reports import describe_device

    database = open_database(home)
    given = {"threshold": threshold, "min_probability": min_probability}
    changes: dict[str, object] = {
        name: None if cut == "auto" else float(cut)
        for name, cut in given.items()
        if cut is not None
    }
    if approve is not None:
        changes["approve"] = _devices(approve)
    stored = vars(catalogue.configure(database, changes))
    shown = {name: "auto" if stored[name] is None else stored[name] for name in given}
    names = stored["approve"]
    shown["approve"] = "all" if names == EVERY_DEVICE else ",".join(names) or "none"
    if changes:
        said = (f"{name.replace('_', '-')} to {shown[name]}" for name in changes)
        record(home, f"Set {', '.join(said)}.")
    if approve is not None and names != EVERY_DEVICE:
        for name in (one for one in names if not describe_device(home, database, one)):
            warn(f"No device is called '{name}' yet. `broker-server devices` lists them.")
    if as_json:
        say_json(shown)
    else:
        say_fields({name.replace("_", "-"): value for name, value in shown.items()})


def _amending(
    home: "ServerHome", database: "Database"
) -> Callable[[Sequence["Amendment"]], Sequence["Amendment"]]:
    from broker_server.admin import catalogue
    from broker_server.admin.reports import active_space

    def amend(amendments: Sequence["Amendment"]) -> Sequence["Amendment"]:
        if changes := catalogue.describe(database, active_space(home), amendments):
            record(home, describe_changes(changes), (one.label for one in changes))
        return changes

    return amend


def _devices(text: str) -> tuple[str, ...]:
    if (word := text.strip().lower()) in ("all", "none"):
        return EVERY_DEVICE if word == "all" else ()
    names = text.replace(",", " ").split()
    if not names or {"all", "none"} & set(map(str.lower, names)):
        raise InputError("--approve takes all, none or the names of devices.")
    return tuple(sorted({check_name(name, "device's name") for name in names}))
