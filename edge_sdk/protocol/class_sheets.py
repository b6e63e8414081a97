"""The catalogue as a sheet: a row for each class, and a column for each detail."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Protocol

from edge_sdk.base.labels import clean_label
from edge_sdk.base.text.sheets import Row, read_sheet, write_sheet
from edge_sdk.errors import InputError
from edge_sdk.protocol.items.details import COLUMNS, Amendment, check_details

_KEYS = "class", "label"
_FLAGS = dict.fromkeys(["yes", "y", "true", "1", "x", "retired"], True)
_FLAGS |= dict.fromkeys(["no", "n", "false", "0", ""], False)
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)")
_SHORTENED = re.compile(r"\d([.,]\d+)?E\+(0[5-9]|[1-9]\d)")
_ERRORS = {"#NAME?", "#VALUE!", "#REF!", "#N/A", "#DIV/0!", "#NUM!", "#NULL!"}


class Listed(Protocol):
    """A class, as a device or a server lists it."""

    @property
    def label(self) -> str: ...
    @property
    def count(self) -> int: ...
    @property
    def details(self) -> dict[str, str]: ...
    @property
    def retired(self) -> bool: ...


@dataclass
class Import:
    amendments: list[Amendment] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    """The labels of the rows that name no class."""
    kept: int = 0
    """How many values stay as they are, since the sheet has the same number written otherwise."""


def class_sheet(classes: Sequence[Listed]) -> bytes:
    names = sorted({name for one in classes for name in one.details})
    rows = (
        (one.label, one.count, "yes" * one.retired, *(one.details.get(name, "") for name in names))
        for one in classes
    )
    return write_sheet(("class", "examples", "retired", *names), rows)


def read_class_sheet(file: Path, classes: Iterable[Listed]) -> Import:
    """An empty cell deletes its detail. Raises `InputError`, naming the line, if in any doubt."""
    known, found = {one.label: one for one in classes}, Import()
    spellings = _spellings(known)
    names = {name.casefold(): name for one in known.values() for name in one.details}
    said: dict[str, tuple[int, Amendment]] = {}
    for row in read_sheet(file, _KEYS):
        try:
            cells = {names.get(name.casefold(), name): cell for name, cell in row.cells.items()}
            if (label := _label(row, known, spellings)) not in known:
                found.unknown.append(label)
                continue
            amendment = _amendment(known[label], cells, found)
            if (first := said.setdefault(label, (row.line, amendment)))[1] != amendment:
                raise InputError(f"Line {first[0]:,} says something else of '{label}'.")
        except InputError as error:
            raise InputError(f"{file}, line {row.line:,}: {error}") from error
    found.amendments = [amendment for _, amendment in said.values()]
    if not found.amendments:
        such = f", such as '{found.unknown[0]}'" if found.unknown else ""
        raise InputError(f"No row of {file} names a class that has been taught{such}.")
    return found


def _spellings(labels: Iterable[str]) -> dict[object, list[str]]:
    spellings = defaultdict[object, list[str]](list)
    for label in labels:
        spellings[_gist(label)].append(label)
    return spellings


def _gist(text: str) -> object:
    """What is left of a cell whatever a spreadsheet or a typist does to it."""
    return Decimal(text) if _NUMBER.fullmatch(text) else " ".join(text.casefold().split())


def _label(row: Row, known: Collection[str], spellings: Mapping[object, list[str]]) -> str:
    cells = {name.casefold(): cell for name, cell in row.cells.items()}
    label = clean_label(next((cells[key] for key in _KEYS if key in cells), ""), "class")
    alike = spellings.get(_gist(label), [])
    if label not in known and len(alike) > 1:
        raise InputError(f"'{label}' may be {' or '.join(map(repr, alike))}.")
    return label if label in known or not alike else alike[0]


def _amendment(old: Listed, cells: Mapping[str, str], found: Import) -> Amendment:
    retired = None
    details = {}
    for name, cell in cells.items():
        if name.casefold() == "retired":
            if (retired := _FLAGS.get(cell.casefold())) is None:
                raise InputError(f"'retired' is yes or no, not {cell!r}.")
        elif name.casefold() not in COLUMNS:
            stored = old.details.get(name, "")
            details[name] = stored if _is_rewritten(stored, cell) else _checked(name, cell)
            found.kept += details[name] != cell
    return Amendment(old.label, tuple(check_details(details).items()), retired)


def _is_rewritten(stored: str, cell: str) -> bool:
    """Whether a spreadsheet has taken the stored text for a number, and dropped digits of it."""
    if not _NUMBER.fullmatch(stored):
        return False
    if _SHORTENED.fullmatch(cell):
        shortened = Decimal(cell.replace(",", "."))
        return abs(Decimal(stored) - shortened) < Decimal(1).scaleb(
            int(shortened.as_tuple().exponent)
        )
    return len(cell) < len(stored) and _gist(cell) == _gist(stored)


def _checked(name: str, cell: str) -> str:
    if _SHORTENED.fullmatch(cell):
        raise InputError(
            f"The spreadsheet has shortened {name!r} to {cell}. Format that column as text, and "
            "enter its numbers again."
        )
    if cell in _ERRORS:
        raise InputError(f"{name!r} holds the spreadsheet's error {cell}.")
    return cell
