"""A device's link to its broker: opened when due, and explained when it fails."""

import logging
import math
import random
import ssl
import time

from edge_sdk.errors import Notice
from edge_sdk.mqtt import diagnosis
from edge_sdk.mqtt.client import (
    CONNECT_TIMEOUT_S,
    Inbox,
    Link,
    LinkError,
    LinkTimeoutError,
    explain_silence,
)
from edge_sdk.mqtt.traffic import Traffic
from edge_sdk.sync.membership import Membership
from edge_sdk.sync.rules.conversation import backoff_s

# A slow link needs this long, so a briefer try that gets no answer has found no fault.
_FAIR_TRY_S = 4.0
_FIRST_RECONNECT_S = 0.5
_DIAGNOSIS_TIMEOUT_S = 2.0
# A connection that lasts this long was a good one. Several shorter ones in a row have a cause.
_STEADY_S = 30.0
_FLAPS = 3
_LAG_S = 0.5

log = logging.getLogger(__name__)


class Connection:
    def __init__(self, membership: Membership, inbox: Inbox, chance: random.Random) -> None:
        self._membership = membership
        self._inbox = inbox
        self._chance = chance
        self._link: Link | None = None
        self._topics: list[str] = []
        self._opened_at = self._retry_at = -math.inf
        self._failures = self._short_lives = 0
        self.useful = False
        """Set this once the link has brought a reply. If it is cut, the next is opened soon."""
        self.cut_short = False
        """The last try to connect was ended by its deadline, too early to tell anything."""

    @property
    def up(self) -> bool:
        return self._link is not None

    @property
    def traffic(self) -> Traffic | None:
        return self._link.traffic if self._link else None

    @property
    def round_trip_s(self) -> float:
        return self._link.round_trip_s if self._link else 0.0

    @property
    def lagging(self) -> bool:
        """A message is crossing, and takes longer than it would on a fast link."""
        crossing_s = max(self.traffic.waiting_s, self.traffic.arriving_s) if self.traffic else 0.0
        return crossing_s > 0 and crossing_s + self.round_trip_s > _LAG_S

    @property
    def flapping(self) -> bool:
        """One connection after another is cut soon after it opens."""
        steady = self.up and time.monotonic() - self._opened_at > _STEADY_S
        return self._short_lives >= _FLAPS and not steady

    def hurry(self) -> None:
        """Somebody is waiting, so skip the pause before the next try."""
        self._retry_at = -math.inf

    def maintain(self, space: str | None, deadline: float, *, listening: bool) -> bool:
        """True if this call opened a link. Raises `LinkError` when one is lost or will not open.

        The space's announcements come only while `listening`.
        """
        url, name, now = self._membership.url, self._membership.name, time.monotonic()
        if self._link and not self._link.alive:
            steady = now - self._opened_at > _STEADY_S
            self._short_lives = 0 if steady else self._short_lives + 1
            self._failures = min(self._short_lives, _FLAPS) if self.useful else self._short_lives
            self._pause()
            cause = f"The connection to the broker at {url.endpoint} was lost."
            raise LinkError(Notice("link-lost", cause), passing=True)
        topics = [url.topics.down(name), *([url.topics.head(space or "+")] if listening else [])]
        if self._link and topics != self._topics:
            self.close()
        if self._link or now < self._retry_at:
            return False
        timeout_s = max(1.0, min(CONNECT_TIMEOUT_S, deadline - now))
        self.useful = self.cut_short = False
        try:
            self._link = Link.open(
                url,
                client_id=name,
                tls=self._tls(),
                subscriptions=topics,
                inbox=self._inbox,
                timeout_s=timeout_s,
            )
        except LinkError as error:
            self._pause()
            self.cut_short = isinstance(error, LinkTimeoutError) and timeout_s < _FAIR_TRY_S
            if self.cut_short:
                return False
            raise
        log.info("Connected to %s as %s.", url, name)
        self._topics, self._opened_at = topics, time.monotonic()
        return True

    def send(self, payload: bytes) -> None:
        if self._link:
            self._link.publish(self._membership.url.topics.up(self._membership.name), payload)

    def drop_stalled(self) -> Notice:
        """Drop a link that carries nothing, and say so."""
        self._failures = 0
        self._pause()
        return diagnosis.stalled(self._membership.url)

    def give_up(self, payload: bytes) -> Notice:
        """Drop a link whose broker takes this request but brings no reply, and find out why."""
        timeout_s = _DIAGNOSIS_TIMEOUT_S + 2 * self.round_trip_s
        self._pause()
        return explain_silence(
            self._membership.url,
            device=self._membership.name,
            tls=self._tls(),
            payload=payload,
            timeout_s=timeout_s,
        )

    def close(self) -> None:
        if self._link:
            self._link.close()
            self._link = None

    def _pause(self) -> None:
        self.close()
        wait_s = backoff_s(self._failures, _FIRST_RECONNECT_S, self._chance)
        self._retry_at = time.monotonic() + wait_s
        self._failures += 1

    def _tls(self) -> ssl.SSLContext | None:
        return self._membership.tls.client_context() if self._membership.url.uses_tls else None
