"""A read-only page that shows the fleet, with a health check and Prometheus metrics."""

from collections.abc import Iterator
from contextlib import contextmanager

from broker_server.dashboard.app import make_app
from broker_server.database import Database
from broker_server.home import ServerHome
from broker_server.vitals import Vitals
from edge_sdk.web.common import TOKEN_FILE, Limits, hosting, read_token

TOKEN_VARIABLE = "BROKER_SERVER_HTTP_TOKEN"


def find_token(home: ServerHome) -> str:
    with home.lock("token"):
        return read_token(TOKEN_VARIABLE, home.path / TOKEN_FILE, "The dashboard's token")


@contextmanager
def serve_dashboard(
    home: ServerHome, database: Database, vitals: Vitals, *, host: str, port: int
) -> Iterator[str]:
    """Serve from background threads until the block ends. Yields the page's URL."""
    app = make_app(home, database, vitals, token=find_token(home))
    with hosting(app, (host, port), Limits(), flag="--http") as url, home.slot("dashboard"):
        home.remember(dashboard_url=url)
        yield url
