"""Keeps the plan twice, since no device and no SQLite database could give it back."""

import hashlib
from contextlib import suppress
from pathlib import Path

from broker_server.home import ServerHome
from edge_sdk import FormatError, StorageError
from edge_sdk.base import write_file
from edge_sdk.protocol import MAX_PLAN_BYTES, Plan

_HASH_BYTES = 32


class PlanLostError(StorageError):
    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(
            f"The fleet's plan {path} {problem}, and so no device is served. No class is lost. "
            "Put that file back from a backup, or give the fleet's present encoder to "
            "`broker-server rollout stage FILE`, which makes the plan again."
        )


class PlanFile:
    """The spare has a checksum and is written first, so it shows damage that still decodes."""

    def __init__(self, home: ServerHome) -> None:
        self.path = home.plan
        self._spare = home.spare_of(home.plan)
        self._known: tuple[tuple[bytes | None, bytes | None], bytes | None] = (None, None), None

    def read(self) -> tuple[bytes | None, bool]:
        """The plan, and whether both files hold it. Raises `PlanLostError` if neither does."""
        own, spare = contents = _content(self.path), _content(self._spare)
        known, body = self._known
        if contents != known:
            body = self._choose(own, spare)
            self._known = contents, body
        return body, body is None or contents == (body, _sealed(body))

    def write(self, body: bytes) -> None:
        write_file(self._spare, _sealed(body))
        write_file(self.path, body)

    def _choose(self, own: bytes | None, spare: bytes | None) -> bytes | None:
        if own is None and spare is None:
            return None
        whole = spare[_HASH_BYTES:] if spare and spare == _sealed(spare[_HASH_BYTES:]) else None
        best = max(whole, own, key=serial_of)
        if serial_of(best) < 0:
            raise PlanLostError(self.path, "is missing" if own is None else "is damaged")
        return best


def serial_of(body: bytes | None) -> int:
    """Of two plans, the later has the higher one. Anything that is no plan has -1."""
    with suppress(FormatError):
        return Plan.decode(body or b"").serial
    return -1


def _sealed(body: bytes) -> bytes:
    return hashlib.sha256(body).digest() + body


def _content(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            return file.read(2 * MAX_PLAN_BYTES)
    except FileNotFoundError:
        return None
