"""Changes which database a home works with, and never while a server uses the old one."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from broker_server.database import Database
from broker_server.database.copying import copy_database
from broker_server.home import ServerHome
from edge_sdk.errors import InputError
from edge_sdk.progress import Progress, no_progress

log = logging.getLogger(__name__)


@contextmanager
def serving(home: ServerHome, database: Database) -> Iterator[int]:
    """Make this the home's database, and count as one of its workers. Yields which."""
    with ExitStack() as stack:
        with home.lock("database"):
            if (before := Database.name_of(home)) != database.name:
                if home.has_workers():
                    raise InputError(
                        f"A server in {home.path} works with {before}, not {database.name}. "
                        "Give all its workers the same --database."
                    )
                if home.settings().database or home.database.exists():
                    log.warning("This home's database was %s. Devices will resend.", before)
            _remember(home, database)
            number = stack.enter_context(home.worker_slot())
        yield number


def move_database(home: ServerHome, url: str, progress: Progress = no_progress) -> None:
    """Copy a stopped server's database, and make the home use the copy. The original stays."""
    with home.lock("database"):
        if home.has_workers():
            raise InputError(
                f"A server is running in {home.path}. Stop it first; "
                "devices queue what they learn meanwhile."
            )
        with closing(Database.open(home)) as source, closing(Database.open(home, url)) as target:
            if source.name == target.name:
                raise InputError(f"This home uses {target.name} already.")
            copy_database(source, target, progress)
            _remember(home, target)


def _remember(home: ServerHome, database: Database) -> None:
    """The home's own file is not named, so that the home can still be copied or moved."""
    url = "" if database.name == str(home.database.absolute()) else database.url
    if url != home.settings().database:
        home.remember(database=url)
