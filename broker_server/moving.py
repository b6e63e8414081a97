"""Which database a home works with."""

import logging
import secrets

from broker_server.database import Database
from broker_server.database.copying import copy_database
from broker_server.home import ServerHome
from edge_sdk.errors import InputError
from edge_sdk.progress import Progress, no_progress

log = logging.getLogger(__name__)


def move_database(
    home: ServerHome, source: Database, target: Database, progress: Progress = no_progress
) -> None:
    """Copy a stopped server's database, and make the home use the copy. The source stays."""
    if source.url == target.url:
        raise InputError(f"This home uses {target.name} already.")
    with home.stopped():
        copy_database(source, target, progress)
        home.remember(database=target.url)


def claim(home: ServerHome, database: Database) -> None:
    """Warn a worker whose home is not the one that this database was last served from."""
    with database.writing() as transaction:
        id_ = home.settings().id or home.remember(id=secrets.token_hex(8)).id
        if transaction.fleet.home not in (None, id_):
            log.warning(
                "%s was last served from another home than %s. All workers and commands of a "
                "fleet must share one: it holds the revocations, the roll-out and the rounds.",
                database.name,
                home.path,
            )
        transaction.fleet.home = id_
        transaction.save_fleet()
