"""What the operator's commands share."""

import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edge_sdk.base import require_extra
from edge_sdk.cli.console import From, HomeKind, command_name, current_context, home_path, keep, say
from edge_sdk.mqtt import FleetUrl

if TYPE_CHECKING:
    from broker_server.database import Database
    from broker_server.home import ServerHome

DATABASE_VARIABLE = "BROKER_SERVER_DATABASE"
_OPENED = "broker_server.database"
_SERVER_MODULES = [
    "alembic",
    "amqtt",
    "flask",
    "prometheus_client",
    "psutil",
    "sqlalchemy",
    "waitress",
]
_SERVER_HOMES = HomeKind(
    "server home",
    "BROKER_SERVER_HOME",
    {"merge.db", "server.json", "plan.msgpack", "access", "locks"},
    "`broker-server run` makes a new one.",
)
_Folder = Annotated[
    Path | None,
    Option(
        parser=home_path,
        metavar="DIR",
        help="The server's folder.  [default: $BROKER_SERVER_HOME, or the platform's data folder]",
    ),
]


def _home(folder: Path | None, *, may_make: bool) -> "ServerHome":
    require_extra("server", *_SERVER_MODULES)
    from broker_server.home import ServerHome

    _SERVER_HOMES.check(folder, may_make=may_make)
    return ServerHome.create(folder)


def _existing_home(home: _Folder = None) -> "ServerHome":
    """Given a database, any command finds the fleet from an empty home."""
    return _home(home, may_make=bool(os.environ.get(DATABASE_VARIABLE)))


def _any_home(home: _Folder = None) -> "ServerHome":
    return _home(home, may_make=True)


OpenHome = Annotated["ServerHome", From(_existing_home)]
AnyHome = Annotated["ServerHome", From(_any_home)]
"""For a command that is meant to make a home where there is none."""


def open_database(home: "ServerHome", url: str | None = None) -> "Database":
    """Open the database for the rest of the command, and bring the home's plan up to date."""
    from broker_server.access import Access
    from broker_server.admin.mirror import share_plan
    from broker_server.admin.moving import staying
    from broker_server.database import Database
    from broker_server.plan.plans import Plans

    keep(staying(home))
    database = keep(closing(Database.open(home, url or os.environ.get(DATABASE_VARIABLE))))
    share_plan(Plans(home), Access(home.access), database)
    current_context().meta[_OPENED] = database
    return database


def record(home: "ServerHome", summary: str, subjects: Iterable[str] = ()) -> None:
    """Write what the running command has done into the history. It must hold no secret."""
    from broker_server.admin import history

    database = current_context().meta.get(_OPENED)
    history.record(home, database, command_name(), summary, list(subjects))


def report(home: "ServerHome", summary: str, subjects: Iterable[str] = ()) -> None:
    """As `record`, and say it too."""
    record(home, summary, subjects)
    say(summary)


PublicUrlOption = Annotated[
    str | None,
    Option(
        metavar="URL",
        help="Where devices reach the broker, for `enroll` to print. It is remembered.",
    ),
]


def remember_public_url(home: "ServerHome", text: str | None) -> None:
    if text is not None:
        home.remember(
            public_url=text and str(replace(FleetUrl.parse(text), username=None, password=None))
        )


SheetFlag = Annotated[bool, Option("--csv", help="Print a sheet.")]
SinceOption = Annotated[
    str | None,
    Option(metavar="TIME", help="From then on: 2026-03-14, '2026-03-14 06:30', today, 8h or 2d."),
]
UntilOption = Annotated[str | None, Option(metavar="TIME", help="Before then.")]
