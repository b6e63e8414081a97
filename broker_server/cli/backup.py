"""`broker-server backup`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from broker_server.cli.options import open_database, pass_home
from edge_sdk.cli.console import counted, say
from edge_sdk.errors import InputError

if TYPE_CHECKING:
    from broker_server.home import ServerHome


@click.command()
@click.option(
    "--output",
    "-o",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A new folder.",
)
@pass_home
def backup(home: "ServerHome", output: Path) -> None:
    """Copy the database, credentials and encoders, while the server runs.

    The backup is itself a home. To restore, stop the server and run one on a copy of it;
    devices then send whatever came later.

    \b
    Example:
      broker-server backup --output backups/monday
    """
    from broker_server.backup import back_up
    from broker_server.reports import list_classes

    if not (home.database.exists() or home.settings().database):
        raise InputError(f"No server has run in {home.path}, so there is nothing to back up.")
    database = open_database(home)
    back_up(home, database, output)
    say(f"Wrote {output}, with {counted(len(list_classes(home, database)), 'class')}.")
