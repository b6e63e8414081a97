"""A read-only page that shows the fleet, with a health check and Prometheus metrics."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from broker_server.dashboard.app import make_app
from broker_server.dashboard.guard import find_token
from broker_server.database import Database
from broker_server.home import ServerHome
from broker_server.vitals import Vitals
from edge_sdk import EdgeError

_THREADS = 8
# A page holds several. Many more would push paho's socket past what `select` can watch.
_CONNECTIONS = 400
_MAX_REQUEST_BYTES = 64 * 1024
_IDLE_S = 30
_STOP_TIMEOUT_S = 2


@contextmanager
def serve_dashboard(
    home: ServerHome, database: Database, vitals: Vitals, *, host: str, port: int
) -> Iterator[str]:
    """Serve from background threads until the block ends. Yields the page's URL."""
    with _listen(host, port) as listener, home.slot("dashboard"):
        url = _url(host, listener.getsockname()[1])
        home.remember(dashboard_url=url)
        channels: dict[int, Any] = {}
        server: Any = create_server(
            make_app(home, database, vitals, token=find_token(home)),
            map=channels,
            sockets=[listener],
            threads=_THREADS,
            connection_limit=_CONNECTIONS,
            ident="broker-server",
            max_request_header_size=_MAX_REQUEST_BYTES,
            max_request_body_size=_MAX_REQUEST_BYTES,
            channel_timeout=_IDLE_S,
            asyncore_use_poll=True,
        )
        # It would warn of every request that has to wait for a thread.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        loop = threading.Thread(target=server.run, name="dashboard", daemon=True)
        loop.start()
        try:
            yield url
        finally:
            server.task_dispatcher.shutdown(timeout=_STOP_TIMEOUT_S)
            # Run by the loop's own thread, which ends once it has no socket left.
            server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
            loop.join(_STOP_TIMEOUT_S)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise EdgeError(
            f"Cannot serve the dashboard on {_authority(host, port)}: "
            f"{error.strerror.partition(' (')[0] if error.strerror else error}. "
            "Give --http another address."
        ) from error


def _url(host: str, port: int) -> str:
    name = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return f"http://{_authority(name, port)}/"


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
