"""`broker-server describe`, `import-details`, `retire` and `configure`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

from broker_server.cli.options import OpenHome, open_database
from edge_sdk.cli.console import (
    DetailsArgument,
    JsonFlag,
    LabelsArgument,
    SheetArgument,
    UndoFlag,
    command,
    cut_option,
    import_sheet,
    say_fields,
    say_json,
    set_details,
    set_retired,
)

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
    home: OpenHome,
    as_json: JsonFlag = False,
) -> None:
    """Show or change the fleet's cuts.

    A device's own setting goes before them. `edge-sdk tune` finds good ones.

    \b
    Example:
      broker-server configure --min-probability 0.8
    """
    from broker_server.admin import catalogue

    given = {"threshold": threshold, "min_probability": min_probability}
    cuts = {k: None if v == "auto" else float(v) for k, v in given.items() if v is not None}
    stored = vars(catalogue.configure(open_database(home), cuts))
    shown = {name: "auto" if stored[name] is None else stored[name] for name in given}
    if as_json:
        say_json(shown)
    else:
        say_fields({name.replace("_", "-"): value for name, value in shown.items()})


def _amending(
    home: "ServerHome", database: "Database"
) -> Callable[[Sequence["Amendment"]], Sequence["Amendment"]]:
    from broker_server.admin import catalogue
    from broker_server.admin.reports import active_space

    return partial(catalogue.describe, database, active_space(home))
