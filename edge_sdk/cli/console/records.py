"""Lists of records, for programs and for spreadsheets."""

import sys
from collections.abc import Iterable
from dataclasses import fields
from datetime import datetime
from typing import TYPE_CHECKING, Any

from edge_sdk.cli.console.output import echo
from edge_sdk.cli.console.saying import printable_lines, say_json

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


def say_records(kind: type["DataclassInstance"], records: Iterable[Any], *, as_csv: bool) -> None:
    """As a sheet with a column for each field, or else as JSON."""
    from edge_sdk.base.text.sheets import write_sheet

    if as_csv:
        rows = (list(map(_cell, vars(one).values())) for one in records)
        say_csv(write_sheet([field.name for field in fields(kind)], rows))
    else:
        for one in records:
            say_json(vars(one))


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) if isinstance(value, tuple) else "" if value is None else value


def say_csv(sheet: bytes) -> None:
    if sys.stdout and sys.stdout.isatty():  # A terminal would act on a label's control characters.
        echo(printable_lines(sheet.decode("utf-8-sig").replace("\r\n", "\n").rstrip("\n")))
    else:
        echo(sheet)
