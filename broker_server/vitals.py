"""How one worker is doing: counters for Prometheus, a health check, and a line for the log."""

import logging
import math
import time
from collections import Counter as Tally
from collections.abc import Iterable
from typing import Literal, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from edge_sdk.mqtt import Traffic
from edge_sdk.protocol import Refusal, Reply, SyncReply

MUTE_S = 4.0
"""A worker whose broker acknowledges nothing for this long is not being heard."""
_PREFIX = "edge_fewshot"
_STUCK_S = 60.0
_SUMMARY_EVERY_S = 60.0
_GROUP_BUCKETS_S = (0.005, 0.025, 0.1, 0.25, 1, 5)

RefusalReason = Literal["wrong_secret", "not_enrolled", "revoked", "unknown_name"]

log = logging.getLogger(__name__)


class Vitals:
    """The server's loop writes; any thread may read."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._requests = self._counter(
            "requests", "Requests answered.", ["served", "postponed", "refused"]
        )
        self._items = self._counter(
            "items", "Contributions and edits received, repeats included.", ["stored", "refused"]
        )
        self.refused_logins = self._counter(
            "refused_logins",
            "Logins that the embedded broker refused.",
            get_args(RefusalReason),
            "reason",
        )
        self.announcements = Counter(
            f"{_PREFIX}_announcements", "Announcements sent.", registry=self.registry
        )
        self.waiting = Gauge(
            f"{_PREFIX}_waiting_requests", "Requests not yet served.", registry=self.registry
        )
        self.group_seconds = Histogram(
            f"{_PREFIX}_group_seconds",
            "Time to serve the requests that share a commit.",
            buckets=_GROUP_BUCKETS_S,
            registry=self.registry,
        )
        Gauge(
            f"{_PREFIX}_broker_connected", "1 while connected.", registry=self.registry
        ).set_function(lambda: self.connected)
        self.connected = False
        self._mute = False
        self._turned_at = -math.inf
        self._summary_at = time.monotonic()
        self._lately = Tally[str]()

    def trouble(self) -> str | None:
        """Why this worker serves nobody, the database aside."""
        if not self.connected:
            return "It is not connected to the broker."
        if self._mute:
            return "The broker does not acknowledge what it sends."
        if time.monotonic() - self._turned_at > _STUCK_S:
            return f"It has been stuck for over {_STUCK_S:.0f} s."
        return None

    def turn(self) -> None:
        """The loop has come round, with its link up."""
        self.connected, self._turned_at = True, time.monotonic()
        if (span_s := self._turned_at - self._summary_at) >= _SUMMARY_EVERY_S:
            if self._lately:
                counts = ", ".join(f"{what} {count:,}" for what, count in self._lately.items())
                log.info("In the last %.0f s: %s.", span_s, counts)
            self._summary_at, self._lately = self._turned_at, Tally()

    def watch(self, traffic: Traffic) -> None:
        """Muteness ends with an acknowledgement, and not with a new connection."""
        if traffic.waiting_s > MUTE_S:
            self._mute = True
        elif traffic.acknowledged_at > -math.inf:
            self._mute = False

    def count(self, replies: Iterable[Reply]) -> None:
        requests, items = Tally[str](), Tally[str]()
        for reply in replies:
            if isinstance(reply, Refusal):
                requests["postponed" if reply.retry_after_s else "refused"] += 1
            else:
                requests["served"] += 1
            if isinstance(reply, SyncReply):
                items.update("refused" if verdict else "stored" for verdict in reply.verdicts)
        for name, counter, tally in (
            ("requests", self._requests, requests),
            ("items", self._items, items),
        ):
            for outcome, count in tally.items():
                counter.labels(outcome).inc(count)
                self._lately[f"{name} {outcome}"] += count

    def _counter(
        self, name: str, meaning: str, outcomes: Iterable[str], label: str = "outcome"
    ) -> Counter:
        counter = Counter(f"{_PREFIX}_{name}", meaning, [label], registry=self.registry)
        for outcome in outcomes:
            counter.labels(outcome)
        return counter
