"""Addresses as people type them, and the way to their hosts."""

import ipaddress
import re
import socket
from urllib.parse import SplitResult, quote, urlsplit

ESCAPES = "Write @ / ? # % and a space in a password as %40 %2F %3F %23 %25 %20."
_LOGIN = re.compile(r"(?<=://)[^/?#]*(?=@)")


def split_url(text: str) -> SplitResult:
    """As `urlsplit`, which takes brackets and some other signs in a password for the host's."""
    return urlsplit(_LOGIN.sub(lambda login: quote(login[0], safe=":%"), text, count=1))


def proxy_for(scheme: str, host: str) -> str | None:
    """The environment's, unless the host is on a private network, which a proxy cannot see."""
    from urllib.request import getproxies, proxy_bypass  # Slow to import.

    if not (proxy := getproxies().get(scheme)) or proxy_bypass(host) or _is_private(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_private(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:  # Behind some proxies, only they can look up a public name.
        return "." not in host or host.endswith((".local", ".lan", ".home.arpa", ".internal"))
    return not any(ipaddress.ip_address(address[0]).is_global for *_, address in found)
