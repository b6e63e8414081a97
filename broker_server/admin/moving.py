"""Changes which database a home works with, and never while anything uses the old one."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from broker_server.access import Access
from broker_server.admin.mirror import gather, share_plan
from broker_server.admin.reports import list_classes
from broker_server.admin.revocations import give_revocations
from broker_server.database import Database
from broker_server.database.copying import copy_database
from broker_server.home import ServerHome
from broker_server.plan.encoder_files import describe_damage
from broker_server.plan.plans import Plans
from edge_sdk import InputError
from edge_sdk.base import Progress, no_progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Move:
    source: str
    target: str
    classes: int


@contextmanager
def staying(home: ServerHome) -> Iterator[None]:
    """Enter this before opening the home's database, and it is not moved during the block."""
    with ExitStack() as stack:
        with home.changing("database"):
            stack.enter_context(home.slot("command"))
        yield


@contextmanager
def serving(home: ServerHome, database: Database) -> Iterator[int]:
    """Make this the home's database, and count as one of its workers. Yields which."""
    with ExitStack() as stack:
        with home.changing("database"):
            if (before := Database.name_of(home)) != database.name:
                if home.has_running("worker"):
                    raise InputError(
                        f"A server in {home.path} works with {before}, not {database.name}. "
                        "Give all its workers the same --database."
                    )
                if home.settings().database or home.database.exists():
                    log.warning("This home's database was %s. Devices will resend.", before)
            _remember(home, database)
            number = stack.enter_context(home.worker_slot())
        yield number


def move_database(home: ServerHome, url: str, progress: Progress = no_progress) -> Move:
    """Copy a stopped server's database, and make the home use the copy. The original stays."""
    with home.changing("database"):
        if home.has_running("worker"):
            raise InputError(
                f"A server is running in {home.path}. Stop it first; "
                "devices queue what they learn meanwhile."
            )
        if home.has_running("command"):
            raise InputError(f"Another command is at work in {home.path}. Try again after it.")
        with closing(Database.open(home)) as source, closing(Database.open(home, url)) as target:
            if source.name == target.name:
                raise InputError(f"This home uses {target.name} already.")
            gather(home, source)  # If this fails, the target is still empty for the next try.
            plans, access = Plans(home), Access(home.access)
            for file in plans.damaged_files():
                log.warning("%s", describe_damage(file))
            copy_database(source, target, progress)
            gather(home, source)  # What other homes have done meanwhile.
            _remember(home, target)
            share_plan(plans, access, target)
            give_revocations(access.all(), target)
            return Move(source.name, target.name, len(list_classes(home, target)))


def _remember(home: ServerHome, database: Database) -> None:
    """The home's own file is not named, so that the home can still be copied or moved."""
    url = "" if database.name == str(home.database.absolute()) else database.url
    if url != home.settings().database:
        home.remember(database=url)
