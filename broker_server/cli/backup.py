"""`broker-server backup` and `move-database`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from broker_server.cli.options import DATABASE_VARIABLE, OpenHome, open_database, report
from edge_sdk import InputError
from edge_sdk.base import piped_text
from edge_sdk.cli.console import command, counted, progress_bars, say

if TYPE_CHECKING:
    from broker_server.home import ServerHome


@command()
def backup(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new folder.")],
    home: OpenHome,
) -> None:
    """Copy the database, credentials and encoders.

    The server may run meanwhile. The backup is itself a home. To restore, stop the server and run
    one on a copy of it; devices then send whatever came later.

    \b
    Example:
      broker-server backup --output backups/monday
    """
    from broker_server.admin.backup import back_up

    if DATABASE_VARIABLE not in os.environ:
        _require_database(home)
    classes = back_up(home, open_database(home), output)
    report(home, f"Wrote {output}, with {counted(classes, 'class')}.")


@command()
def move_database(url: str, home: OpenHome) -> None:
    """Move a stopped server to another, empty database.

    Devices notice nothing. The old database stays as it is. With - for URL, it is read from
    stdin, which keeps a password out of the list of processes.

    \b
    Example:
      broker-server move-database postgresql://fleet@db.example/fleet
    """
    from broker_server.admin import moving

    _require_database(home)
    url = (piped_text().partition("\n")[0] if url == "-" else url) or "-"
    with progress_bars() as progress:
        moved = moving.move_database(home, url, progress)
    report(home, f"Moved {counted(moved.classes, 'class')} to {moved.target}.")
    say(f"`broker-server run` now uses it. {moved.source} is no longer needed.")


def _require_database(home: "ServerHome") -> None:
    if not (home.database.exists() or home.settings().database):
        raise InputError(f"No server has run in {home.path}, so it has no database.")
