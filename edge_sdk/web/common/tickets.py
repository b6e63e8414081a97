"""Links that sign a browser in.

An address ends up in histories and proxies' logs, so a link holds a ticket and never the token.
A ticket is a file, so it works once for all of a home's workers, and whoever issues it need not
know the token, which may be in a service's environment.
"""

import hashlib
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from edge_sdk.base.json_files import read_record, write_record
from edge_sdk.errors import FormatError, InputError

PARAMETER = "ticket"
VALID_S = 600


@dataclass(frozen=True)
class Ticket:
    https: bool
    """Whether its link has TLS. A request that comes through a proxy does not show that."""


@dataclass(frozen=True)
class Tickets:
    folder: Path

    def link(self, page: str) -> str:
        """The page's address, with a new ticket."""
        try:
            parts = urlsplit(page)
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise InputError(f"{page!r} is not an address such as https://fleet.example/.")
        for file in self.folder.glob("*.json"):
            with suppress(FileNotFoundError):
                if _has_expired(file):
                    file.unlink()
        secret = secrets.token_hex(16)
        write_record(self._file(secret), https=parts.scheme == "https")
        path = parts.path.rstrip("/") + "/"
        return parts._replace(path=path, query=f"{PARAMETER}={secret}").geturl()

    def redeem(self, secret: str) -> Ticket | None:
        """None if it was never issued, has been used or has expired."""
        file = self._file(secret)
        with suppress(OSError, FormatError):
            record, expired = read_record(file), _has_expired(file)
            file.unlink()  # Of two at once, only one gets past this.
            if record and not expired:
                return Ticket(record.get("https", bool))
        return None

    def _file(self, secret: str) -> Path:
        return self.folder / f"{hashlib.sha256(secret.encode(errors='replace')).hexdigest()}.json"


def _has_expired(file: Path) -> bool:
    return abs(time.time() - file.stat().st_mtime) > VALID_S
