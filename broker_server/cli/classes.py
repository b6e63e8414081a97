"""`broker-server classes`, `rename-class` and `remove-class`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from broker_server.cli.options import OpenHome, open_database, report
from edge_sdk import InputError
from edge_sdk.base import clean_label
from edge_sdk.cli.console import (
    CsvFlag,
    JsonFlag,
    YesFlag,
    command,
    confirm,
    counted,
    refuse_both,
    say,
    say_classes,
    say_json,
    say_sheet,
)

if TYPE_CHECKING:
    from broker_server.database import Database

_NAMES_SHOWN = 3

_Force = Annotated[
    bool,
    Option(
        "--force",
        help="Go on although the server has no such class; devices may still hold some of it.",
    ),
]


@command()
def classes(home: OpenHome, as_csv: CsvFlag = False, as_json: JsonFlag = False) -> None:
    """List the fleet's classes, and who taught them.

    Examples that lie far from the rest of their class are matched apart from it, and named here.

    \b
    Examples:
      broker-server classes --json
      broker-server classes --csv > classes.csv
    """
    from broker_server.admin.reports import list_classes

    refuse_both(as_csv=as_csv, as_json=as_json)
    listed = list_classes(home, open_database(home))
    if as_csv:
        say_sheet(listed)
    elif as_json:
        for one in listed:
            say_json(asdict(one))
    else:
        variants, devices = (
            [most_of(vars(one)[key]) for one in listed] for key in ("variants", "devices")
        )
        say_classes(listed, {"variants": variants, "taught by": devices})
        for stray in (stray for one in listed for stray in one.apart):
            say("")
            say(
                f"Apart from the rest of '{stray.label}': {counted(stray.count, 'example')} "
                f"from {stray.device or 'a pack'}. If that is not a second look of the class, run"
            )
            say(f"  {stray.command}")


@command()
def rename_class(
    old: str, new: str, *, force: _Force = False, yes: YesFlag = False, home: OpenHome
) -> None:
    """Rename a class on every device, or merge it into another.

    Examples that a device was taught under the old name before it heard of this follow too.

    \b
    Example:
      broker-server rename-class kitten cat
    """
    from broker_server.admin import edits

    old, new, database = clean_label(old), clean_label(new), open_database(home)
    if old == new:
        raise InputError(f"The class is called '{new}' already.")
    moved = _required(home, database, old, force)
    if target := _describe(home, database, new):
        confirm(f"This merges {moved} into {target}, for good.", yes=yes)
    else:
        confirm(f"This renames {moved} to '{new}' on every device.", yes=yes)

    def check_again() -> None:
        _required(home, database, old, force)
        if not target and _describe(home, database, new):
            raise InputError(f"A class '{new}' has just appeared, so nothing was renamed.")

    edits.rename_class(database, old, new, check=check_again)
    report(home, f"Merged {old} into {new}." if target else f"Renamed {old} to {new}.", [old, new])


@command()
def remove_class(
    label: str, *, force: _Force = False, yes: YesFlag = False, home: OpenHome
) -> None:
    """Remove a class from every device.

    Its examples and their pictures are deleted. Examples that the server has not yet seen create
    the class afresh.

    \b
    Example:
      broker-server remove-class test --yes
    """
    from broker_server.admin import edits

    label, database = clean_label(label), open_database(home)
    removed = _required(home, database, label, force)
    confirm(f"This removes {removed} from every device, for good.", yes=yes)
    withdrawn = edits.remove_class(
        database, label, check=lambda: _required(home, database, label, force)
    )
    report(home, f"Removed {label}: {counted(withdrawn, 'example')} withdrawn.", [label])


def _required(home: OpenHome, database: "Database", label: str, force: bool) -> str:
    if not ((described := _describe(home, database, label)) or force):
        raise InputError(
            f"The server has no class '{label}'; `broker-server classes` lists them. "
            "If devices still show it, add --force."
        )
    return described or f"'{label}'"


def _describe(home: OpenHome, database: "Database", label: str) -> str | None:
    from broker_server.admin.lessons import list_lessons
    from broker_server.admin.reports import describe_class
    from broker_server.database.history.lessons import Filters

    parts = []
    if found := describe_class(home, database, label):
        teachers = counted(len(found.devices), "device")
        parts.append(f"{counted(found.count, 'example')} from {teachers}")
    out = list_lessons(database, Filters(label=label, only_suspended=True))
    if count := sum(one.count for one in out):
        parts.append(f"{counted(count, 'example')} in suspended or waiting lessons")
    return f"'{label}' ({', and '.join(parts)})" if parts else None


def most_of(counts: dict[str, int]) -> str:
    most = sorted(counts, key=lambda name: -counts[name])[:_NAMES_SHOWN]
    rest = f" and {len(counts) - len(most):,} more" if len(counts) > len(most) else ""
    return ", ".join(f"{name} ({counts[name]:,})" for name in most) + rest
