"""A device's link to its broker: opened when due, and explained when it fails."""

import logging
import math
import random
import ssl
import time

from edge_sdk.protocol.mqtt import Inbox, Link, LinkError, explain_silence
from edge_sdk.sync.machine import backoff_s
from edge_sdk.sync.membership import Membership

CONNECT_TIMEOUT_S = 10.0
_FIRST_RECONNECT_S = 0.5
_DIAGNOSIS_TIMEOUT_S = 2.0
# A connection that lasts this long was a good one. Several shorter ones in a row have a cause.
_STEADY_S = 30.0
_FLAPS = 3

log = logging.getLogger(__name__)


class Connection:
    def __init__(self, membership: Membership, inbox: Inbox, chance: random.Random) -> None:
        self._membership = membership
        self._inbox = inbox
        self._chance = chance
        self._link: Link | None = None
        self._space: str | None = None
        self._opened_at = self._retry_at = -math.inf
        self._failures = self._short_lives = 0

    @property
    def up(self) -> bool:
        return self._link is not None

    @property
    def flapping(self) -> bool:
        """The broker lets the device in and soon throws it out, as it does to a twin."""
        steady = self.up and time.monotonic() - self._opened_at > _STEADY_S
        return self._short_lives >= _FLAPS and not steady

    def hurry(self) -> None:
        """Somebody is waiting, so skip the pause before the next try."""
        self._retry_at = -math.inf

    def maintain(self, space: str | None, deadline: float) -> bool:
        """True if this call opened a link. Raises `LinkError` when one is lost or will not open."""
        now = time.monotonic()
        if self._link and not self._link.alive:
            steady = now - self._opened_at > _STEADY_S
            self._short_lives = 0 if steady else self._short_lives + 1
            self._failures = self._short_lives
            self._pause()
            endpoint = self._membership.url.endpoint
            raise LinkError(f"The connection to the broker at {endpoint} was lost.", passing=True)
        if self._link and space != self._space:
            self.close()
        if self._link or now < self._retry_at:
            return False
        url, name = self._membership.url, self._membership.name
        try:
            self._link = Link.open(
                url,
                client_id=name,
                tls=self._tls(),
                subscriptions=[url.topics.down(name), url.topics.head(space or "+")],
                inbox=self._inbox,
                timeout_s=max(1.0, min(CONNECT_TIMEOUT_S, deadline - now)),
            )
        except LinkError:
            self._pause()
            raise
        log.info("Connected to %s as %s.", url, name)
        self._space, self._opened_at = space, time.monotonic()
        return True

    def send(self, payload: bytes) -> None:
        if self._link:
            self._link.publish(self._membership.url.topics.up(self._membership.name), payload)

    def give_up(self, payload: bytes) -> str:
        """Drop a link on which this request gets no reply, and find out why."""
        self._pause()
        return explain_silence(
            self._membership.url,
            device=self._membership.name,
            tls=self._tls(),
            payload=payload,
            timeout_s=_DIAGNOSIS_TIMEOUT_S,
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
