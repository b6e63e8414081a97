"""The logins that the embedded broker turns away, for the log, the metrics and the operator.

Anybody can fail to log in, under any name, and may send a secret in a name's place. So only names
that the fleet knows are kept or logged, and the rest are merely counted.
"""

import logging
import math
import time
from contextlib import suppress

from broker_server.access import Access
from broker_server.broker.tally import Refused
from broker_server.database import Database
from broker_server.database.survey import Survey
from broker_server.home import ServerHome
from broker_server.vitals import RefusalReason, Vitals
from edge_sdk import EdgeError
from edge_sdk.base import read_record, write_record

_LOG_EVERY_S = 600
_WHY: dict[RefusalReason, str] = {
    "wrong_secret": "its secret is wrong or missing",
    "not_enrolled": "it needs credentials",
    "revoked": "it is revoked",
    "unknown_name": "the fleet knows no such name",
}

log = logging.getLogger(__name__)


class Refusals:
    """For one thread."""

    def __init__(self, home: ServerHome, database: Database, vitals: Vitals) -> None:
        self._home = home
        self._database = database
        self._vitals = vitals
        self._logged_at: dict[str, float] = {}

    def note(self, report: list[Refused]) -> None:
        shut_out = {}
        with suppress(EdgeError, OSError):  # The server's loop tells of trouble with the storage.
            for name, connected, times, last_at in report:
                reason = self._reason(name)
                self._log("" if reason == "unknown_name" else name, reason)
                self._vitals.refused_logins.labels(reason).inc(times)
                if reason in ("wrong_secret", "not_enrolled") and not connected:
                    shut_out[name] = last_at
            if shut_out:
                latest = last_refusals(self._home) | shut_out
                rows = [{"name": name, "at": at} for name, at in latest.items()]
                write_record(self._home.refusals, refused=rows)

    def _reason(self, name: str) -> RefusalReason:
        if enrolment := Access(self._home.access).find(name):
            return "revoked" if enrolment.revoked else "wrong_secret"
        with self._database.reading() as transaction:
            return "not_enrolled" if Survey(transaction).contacts(name) else "unknown_name"

    def _log(self, name: str, reason: RefusalReason) -> None:
        if time.monotonic() - self._logged_at.get(name, -math.inf) >= _LOG_EVERY_S:
            self._logged_at[name] = time.monotonic()
            log.warning("The broker refused %s: %s.", name or "a login", _WHY[reason])


def last_refusals(home: ServerHome) -> dict[str, float]:
    """When each device was last shut out. A damaged file is as good as none."""
    with suppress(EdgeError, OSError):
        if record := read_record(home.refusals):
            rows = record.children("refused")
            return {row.get("name", str): row.number("at", 0, math.inf) for row in rows}
    return {}
