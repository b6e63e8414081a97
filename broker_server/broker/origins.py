"""Tells a program on this machine from a web page, whose browser also connects from loopback."""

import socket
from collections.abc import Mapping

from edge_sdk.protocol.url import is_loopback

# Nobody can register a name under these. Containers reach their host by one.
_RESERVED = (".localhost", ".internal")


def is_foreign(headers: Mapping[str, str]) -> bool:
    """Whether a WebSocket's handshake may come from a page, or through a proxy.

    A browser names the page in Origin, where paho repeats the Host. A page that has pointed its own
    name at loopback (DNS rebinding) has the two alike as well, so the Host must be this machine.
    """
    host = headers.get("Host", "").lower()
    if headers.get("Origin", "").lower() not in ("", f"http://{host}", f"https://{host}"):
        return True
    # With and without a port. paho writes an IPv6 address without its brackets.
    return not any(_is_this_machine(name.strip("[]")) for name in (host, host.rpartition(":")[0]))


def _is_this_machine(name: str) -> bool:
    return is_loopback(name) or name.endswith(_RESERVED) or name == socket.gethostname().lower()
