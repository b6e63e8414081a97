"""CSV that spreadsheets open as text, and CSV as they save it."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from edge_sdk.base.text.reading import read_text
from edge_sdk.errors import InputError

MAX_SHEET_BYTES = 64 * 10**6
_DELIMITERS = ",;\t|"
_TITLE_ROWS = 20
# A spreadsheet would run this. Apostrophes in front count too, so that reading is the inverse.
_FORMULA = re.compile(r"'*\s*[=+@-]|'*[\t\r]")
_PLAIN_NUMBER = re.compile(r"-\d+([.,]\d+)?")
_QUOTED = re.compile(r'="([^"]*)"')


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """By their columns' names."""


def write_sheet(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """In UTF-8, with the mark without which Excel would read it in another encoding."""
    text = io.StringIO()
    csv.writer(text).writerows([_as_text(str(cell)) for cell in row] for row in (header, *rows))
    return text.getvalue().encode("utf-8-sig")


def read_sheet(file: Path, keys: Collection[str]) -> list[Row]:
    """The rows under the first line that has one of these columns, in any case.

    Titles above it and empty rows are passed over. Raises `InputError`, naming the line.
    """
    if file.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{file} is a workbook. Save its sheet as CSV in UTF-8.")
    text = read_text(file, MAX_SHEET_BYTES)
    for delimiter in sorted(_DELIMITERS, key=text[: 2**16].count, reverse=True):
        lines = _lines(file, text, delimiter)
        for line, header in islice(lines, _TITLE_ROWS):
            if any(name.casefold() in keys for name in header):
                return list(_rows(file, (line, header), lines))
    raise InputError(f"{file} has no column called {' or '.join(map(repr, keys))}.")


def _lines(file: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Those that hold anything."""
    source, start = io.StringIO(text + "\n\x1f", newline=""), 1
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if cells and cells[-1].endswith("\n\x1f"):
                raise csv.Error("a quotation mark opens here, and is never closed")
            if any(cleaned := list(map(_from_text, cells))):
                yield start, cleaned
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{file}, line {start:,}: {error}.") from error


def _rows(
    file: Path, head: tuple[int, list[str]], lines: Iterable[tuple[int, list[str]]]
) -> Iterator[Row]:
    header, seen = head[1], set[str]()
    for name in filter(None, header):
        if name.casefold() in seen:
            raise InputError(f"{file}, line {head[0]:,}: two columns are called {name!r}.")
        seen.add(name.casefold())
    for line, cells in lines:
        names = header + [""] * (len(cells) - len(header))
        if loose := [cell for name, cell in zip(names, cells, strict=False) if cell and not name]:
            raise InputError(
                f"{file}, line {line:,}: {loose[0]!r} is in a column without a name. "
                "Name that column, or put quotation marks around a value that holds the separator."
            )
        if cells != header:
            yield Row(line, {name: cell for name, cell in zip(names, cells, strict=False) if name})


def _as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell) else cell


def _from_text(cell: str) -> str:
    """Also undoes ="0042", which is how other programs keep leading zeros."""
    cell = cell.strip()
    if quoted := _QUOTED.fullmatch(cell):
        return quoted[1].strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
