"""Keeps libpq from falling back to plaintext, which by default it does in silence."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edge_sdk.mqtt import is_loopback

_STRICT = ("require", "verify-ca", "verify-full")
_SOCKETS = ("/", "@")
_SERVICE = "PGSERVICE"


def tls_options(in_url: Mapping[str, Any]) -> dict[str, str]:
    """What to add to the URL's options. Only the URL can allow plaintext to another machine."""
    options, added = {**_defaults(in_url.get("service")), **in_url}, {}
    hosts = f"{options.get('host', '')},{options.get('hostaddr', '')}".split(",")
    local = all(not host or host.startswith(_SOCKETS) or is_loopback(host) for host in hosts)
    if not (local or in_url.get("sslmode") or options.get("sslmode") in _STRICT):
        # libpq allows nothing less with the system's authorities, which vouch for anybody.
        added["sslmode"] = "verify-full" if options.get("sslrootcert") == "system" else "require"
    if not options.get("sslcert") and _certificates_are_hidden():
        added["sslcert"] = f"{os.devnull}/none"  # One that is missing, it does without.
    return added


def _defaults(service: str | None) -> dict[str, str]:
    """What libpq takes from its variables and its service file."""
    from psycopg.pq import Conninfo

    before = os.environ.get(_SERVICE)
    if service:  # Short of connecting, it reads a service only by this variable.
        os.environ[_SERVICE] = service
    found = Conninfo.get_defaults()
    if before is not None:
        os.environ[_SERVICE] = before
    elif service:
        del os.environ[_SERVICE]
    return {one.keyword.decode(): os.fsdecode(one.val) for one in found if one.val}


def _certificates_are_hidden() -> bool:
    """As by systemd's ProtectHome. libpq gives up TLS if it may not look for its certificate."""
    try:
        Path("~/.postgresql/postgresql.crt").expanduser().stat()
    except (FileNotFoundError, NotADirectoryError, RuntimeError):
        return False
    except OSError:
        return True
    return False
