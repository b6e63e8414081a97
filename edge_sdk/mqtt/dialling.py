"""Opens the TCP connection under a link."""

import socket
import time
from base64 import b64encode
from http.client import HTTPConnection, HTTPException
from urllib.parse import unquote

from edge_sdk.base.text.addresses import proxy_for, split_url
from edge_sdk.mqtt.url import FleetUrl


def dial(url: FleetUrl, timeout_s: float) -> socket.socket:
    """Only `wss` is web traffic, which a network's proxy expects. Raises `OSError`."""
    if url.scheme == "wss" and (proxy := proxy_for("https", url.host)):
        return _through(proxy, url, timeout_s)
    return _directly(url.host, url.port, timeout_s)


def _directly(host: str, port: int, timeout_s: float) -> socket.socket:
    """An address that drops packets, as with broken IPv6, leaves time for the others."""
    deadline, found = (
        time.monotonic() + timeout_s,
        socket.getaddrinfo(host, port, 0, socket.SOCK_STREAM),
    )
    failure = OSError("it has no address")
    for place, (*_, address) in enumerate(found):
        share_s = (deadline - time.monotonic()) / min(len(found) - place, 4)
        try:
            connection = socket.create_connection((str(address[0]), port), max(share_s, 0.01))
        except OSError as error:
            failure = error
        else:
            connection.settimeout(timeout_s)
            return connection
    raise failure


def _through(proxy: str, url: FleetUrl, timeout_s: float) -> socket.socket:
    try:
        parts = split_url(proxy)
        tunnel = HTTPConnection(parts.hostname or "", parts.port, timeout_s)
    except (ValueError, HTTPException):  # Their text could repeat a password.
        raise OSError("$https_proxy is not of the form http://HOST:PORT") from None
    login = b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
    headers = {"Proxy-Authorization": f"Basic {login}"} if parts.username else {}
    tunnel.set_tunnel(url.endpoint, headers=headers)
    try:
        tunnel.connect()
    except (OSError, HTTPException) as error:
        raise OSError(f"the proxy {tunnel.host}:{tunnel.port} fails: {error}") from error
    connection: socket.socket = tunnel.sock
    return connection
