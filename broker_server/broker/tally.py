"""Counts refused logins in the broker's process, in room that no stranger can make larger."""

import time
from contextlib import suppress
from typing import NamedTuple

from broker_server.access import Access
from edge_sdk.protocol import is_name

_MOST_UNENROLLED = 32


class Refused(NamedTuple):
    name: str
    """Empty for those that are only counted."""
    connected: bool
    """Another client holds the name, so the device itself is not shut out."""
    times: int
    last_at: float


class RefusalTally:
    """Between two reports to the server."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._refused: dict[tuple[str, bool], Refused] = {}

    def add(self, name: str, connected: bool) -> None:
        has_room = is_name(name) and len(self._refused) < _MOST_UNENROLLED
        with suppress(OSError):
            has_room = has_room or self._access.find(name) is not None
        key = (name, connected) if has_room else ("", False)
        before = self._refused.get(key)
        self._refused[key] = Refused(*key, before.times + 1 if before else 1, time.time())

    def take(self) -> list[Refused]:
        refused, self._refused = self._refused, {}
        return list(refused.values())
