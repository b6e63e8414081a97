"""`broker-server dashboard`."""

from typing import Annotated

from typer import Argument

from broker_server.cli.options import OpenHome
from edge_sdk import InputError
from edge_sdk.cli.console import command, keep_stdout_private, note, say


@command()
def dashboard(url: Annotated[str | None, Argument()] = None, *, home: OpenHome) -> None:
    """Print a link that signs a browser in to the dashboard.

    URL is where the browser reaches it, if that is through a proxy or a tunnel.

    \b
    Examples:
      broker-server dashboard
      broker-server dashboard https://fleet.example/dashboard/
    """
    from edge_sdk.web.common import VALID_S, Tickets

    if not home.has_running("dashboard"):
        raise InputError(
            f"No server in {home.path} serves a dashboard. "
            "Start one with `broker-server run --http 127.0.0.1:8080`."
        )
    link = Tickets(home.tickets).link(url or home.settings().dashboard_url)
    keep_stdout_private()
    say(link)
    note(f"It works once, within {VALID_S // 60} minutes.")
