"""Which devices may join without credentials, on loopback. The home remembers it.

A new home takes any. Revoking a device would mean nothing there, since it could come back under
another name. So from then on it takes only the names that the fleet knows.
"""

import logging

from broker_server.access import Access
from broker_server.database import Database
from broker_server.database.survey import Survey
from broker_server.home import ANYONE, ServerHome

log = logging.getLogger(__name__)


def settle_guests(home: ServerHome, database: Database, *, allowed: bool | None) -> None:
    """As a server starts. `allowed` is None if this start says nothing about it."""
    with home.changing("access"):
        if allowed is not None:
            home.remember(guests=ANYONE if allowed else ())
        elif home.settings().guests is None:
            # If the home does not say, its enrolments may have been meant to keep others out.
            if Access(home.access).all():
                take_no_new_guests(home, database)
            else:
                home.remember(guests=ANYONE)


def take_no_new_guests(home: ServerHome, database: Database) -> None:
    """Hold the home's access lock, and call this before a device is revoked."""
    settings, access = home.settings(), Access(home.access)
    was_open = settings.guests in (None, ANYONE)
    with database.reading() as transaction:
        names = set(settings.guests or ())
        if was_open:
            names = {one.name for one in Survey(transaction).contacts()}
        names -= transaction.verdicts().keys()  # Another home may hold their files.
    home.remember(guests=tuple(sorted(name for name in names if not access.find(name))))
    if was_open and settings.on_loopback:
        log.warning(
            "From now on a new device needs credentials from `broker-server enroll`, on loopback "
            "too, so that none that was shut out can come back under another name."
        )
