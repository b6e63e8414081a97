"""What the operator's commands share."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edge_sdk.base.extras import require_extra
from edge_sdk.cli.console import keep
from edge_sdk.cli.console.groups import From
from edge_sdk.cli.console.homes import HomeKind, command_name
from edge_sdk.cli.console.output import handing_over
from edge_sdk.cli.options import home_path
from edge_sdk.mqtt.url import FleetUrl

if TYPE_CHECKING:
    from broker_server.database import Database
    from broker_server.home import ServerHome

DATABASE_VARIABLE = "BROKER_SERVER_DATABASE"
_SERVER_MODULES = [
    "alembic",
    "amqtt",
    "flask",
    "prometheus_client",
    "psutil",
    "safetensors",
    "sqlalchemy",
    "waitress",
]
_SERVER_HOMES = HomeKind(
    "server home",
    "BROKER_SERVER_HOME",
    {"merge.db", "server.json", "plan.msgpack", "access", "locks"},
    "`broker-server run` makes a new one.",
)
_MAKE_A_HOME = {"run", "enroll", "mosquitto", "unpack", "rollout stage", "rounds start"}
_SECRETS_LOST = (
    "The devices are enrolled, and a secret cannot be shown twice. "
    "Enroll again each one whose URL you lack."
)


def _home(
    home: Annotated[
        Path | None,
        Option(
            parser=home_path,
            metavar="DIR",
            help="The server's folder.  "
            "[default: $BROKER_SERVER_HOME, or the platform's data folder]",
        ),
    ] = None,
) -> "ServerHome":
    """Only a command that is meant to make a home does so."""
    require_extra("server", *_SERVER_MODULES)
    from broker_server.home import ServerHome

    name = command_name()
    # Given a database, any command finds the fleet from an empty home.
    may_make = name in _MAKE_A_HOME or bool(os.environ.get(DATABASE_VARIABLE))
    _SERVER_HOMES.check(home, may_make=may_make)
    if name == "enroll":
        keep(handing_over(_SECRETS_LOST))
    return ServerHome.create(home)


OpenHome = Annotated["ServerHome", From(_home)]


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
    return database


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
