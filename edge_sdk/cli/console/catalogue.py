"""What the catalogue's commands have in common, on a device and on a server."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from edge_sdk.base.labels import clean_label
from edge_sdk.cli.console.records import say_csv
from edge_sdk.cli.console.saying import counted, say, say_table, warn
from edge_sdk.cli.console.values import EXISTING_FILE
from edge_sdk.cli.console.vendored import UsageError

if TYPE_CHECKING:
    from edge_sdk.protocol.class_sheets import Listed
    from edge_sdk.protocol.items.details import Amendment

Amend = Callable[[Sequence["Amendment"]], Sequence["Amendment"]]
"""Stores amendments, and gives what they changed."""

CsvFlag = Annotated[bool, Option("--csv", help="Print a sheet, which `import-details` takes back.")]
DetailsArgument = Annotated[list[str], Argument(metavar="NAME=VALUE...")]
LabelsArgument = Annotated[list[str], Argument(metavar="LABEL...")]
SheetArgument = Annotated[Path, Argument(click_type=EXISTING_FILE)]
UndoFlag = Annotated[bool, Option("--undo", help="Bring the classes back.")]

_LABELS_SHOWN = 5


def refuse_both(*, as_csv: bool, as_json: bool) -> None:
    if as_csv and as_json:
        raise UsageError("Give either --csv or --json.")


def say_sheet(classes: Sequence["Listed"]) -> None:
    from edge_sdk.protocol.class_sheets import class_sheet

    say_csv(class_sheet(classes))


def say_classes(classes: Sequence["Listed"], columns: Mapping[str, Sequence[object]]) -> None:
    """`columns` follow the label and the count."""
    cells = {"class": [one.label for one in classes], "examples": [one.count for one in classes]}
    told = {
        "retired": ["yes" * one.retired for one in classes],
        "details": [say_details(one.details) for one in classes],
    }
    table = {**cells, **columns, **{name: some for name, some in told.items() if any(some)}}
    say_table(list(table), zip(*table.values(), strict=True))


def say_details(details: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in sorted(details.items()))


def set_details(amend: Amend, label: str, pairs: Sequence[str]) -> None:
    from edge_sdk.protocol.items.details import Amendment, check_details

    details: dict[str, str] = {}
    for name, equals, value in (text.partition("=") for text in pairs):
        if not equals:
            raise BadParameter(f"write {name!r} as NAME=VALUE.", param_hint="NAME=VALUE")
        if details.setdefault(name.strip(), value) != value:
            raise BadParameter(f"{name!r} is given more than once.", param_hint="NAME=VALUE")
    _say_changes(amend([Amendment(clean_label(label), tuple(check_details(details).items()))]))


def set_retired(amend: Amend, labels: Sequence[str], *, undo: bool) -> None:
    from edge_sdk.protocol.items.details import Amendment

    chosen = dict.fromkeys(map(clean_label, labels))
    _say_changes(amend([Amendment(label, retired=not undo) for label in chosen]))


def import_sheet(amend: Amend, file: Path, classes: Sequence["Listed"]) -> None:
    from edge_sdk.protocol.class_sheets import read_class_sheet

    found = read_class_sheet(file, classes)
    _say_changes(amend(found.amendments))
    if found.unknown:
        some = ", ".join(map(repr, found.unknown[:_LABELS_SHOWN]))
        more = ", ..." * (len(found.unknown) > _LABELS_SHOWN)
        warn(f"Passed over {counted(len(found.unknown), 'row')} of no known class: {some}{more}.")
    if found.kept:
        warn(
            f"Kept {counted(found.kept, 'value')} from which the spreadsheet had dropped digits, "
            "such as leading zeros. `describe` changes one all the same."
        )


def _say_changes(changes: Sequence["Amendment"]) -> None:
    say(describe_changes(changes))


def describe_changes(changes: Sequence["Amendment"]) -> str:
    values = [value for one in changes for _, value in one.details]
    flags = [one.retired for one in changes]
    deeds = {
        ("set", "detail"): len(values) - values.count(""),
        ("deleted", "detail"): values.count(""),
        ("retired", "class"): flags.count(True),
        ("brought back", "class"): flags.count(False),
    }
    said = ", ".join(f"{verb} {counted(n, noun)}" for (verb, noun), n in deeds.items() if n)
    return f"{said.capitalize()}." if said else "Nothing had to change."
