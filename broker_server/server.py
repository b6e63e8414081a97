"""The server's loop: one link to a broker, one worker behind it."""

import logging
import math
import queue
import random
import threading
import time
from collections.abc import Callable
from functools import partial

from broker_server.broker.login import Broker, Login
from broker_server.vitals import MUTE_S, Vitals
from broker_server.worker import Worker
from edge_sdk import EdgeError
from edge_sdk.mqtt import Inbox, Link, LinkError
from edge_sdk.protocol import Topics

HEAD_EVERY_S = 0.2
_INBOX_MESSAGES = 8192
# Requests are gathered until none has come for the first of these, or the second has passed.
_LULL_S, _GATHER_S = 0.002, 0.25
# A link that has died in silence is given up after twice this, even if there is nothing to send.
_KEEPALIVE_S = 15
# Without an acknowledgement for this long, the link or the broker's session is broken.
_GIVE_UP_S = 15.0
_RECONNECT_S = 1.0
# A broker throws a client out when another one takes its name.
_BRIEF_S = 2.0

log = logging.getLogger(__name__)


class Server:
    def __init__(self, worker: Worker, broker: Broker, vitals: Vitals) -> None:
        self._vitals = vitals
        self._worker = worker
        self._broker = broker
        self._inbox: Inbox = queue.Queue(_INBOX_MESSAGES)
        self._complaint: str | None = None

    def run(self, stop: threading.Event, on_ready: Callable[[], None]) -> None:
        """Serve until stopped. Only a first connection that can never work raises."""
        started = False
        while not stop.is_set():
            try:
                login = self._broker.login()
                link = self._connect(login)
            except EdgeError as error:
                if not (started or (isinstance(error, LinkError) and error.passing)):
                    raise
                self._complain(f"{error} Trying again.")
                stop.wait(_RECONNECT_S * random.uniform(0.5, 1))
                continue
            self._vitals.turn()
            if started:
                log.info("Connected to the broker again.")
            else:
                on_ready()
            started, self._complaint, opened_at = True, None, time.monotonic()
            try:
                self._serve(link, login.url.topics, stop)
            finally:
                self._vitals.connected = False
                self._vitals.watch(link.traffic)
                link.close()
            if not stop.is_set():
                log.warning("%s", _why_lost(link, login, time.monotonic() - opened_at))
                stop.wait(_RECONNECT_S * random.uniform(0.1, 0.3))

    def _connect(self, login: Login) -> Link:
        requests = login.url.topics.up("+")
        subscribe = partial(
            Link.open,
            login.url,
            client_id=login.client_id,
            tls=login.tls,
            inbox=self._inbox,
            keepalive_s=_KEEPALIVE_S,
        )
        if not login.shared:
            return subscribe(subscriptions=[requests])
        try:
            return subscribe(subscriptions=[f"$share/{login.url.topics.fleet}/{requests}"])
        except LinkError as error:
            if error.kind not in ("access-rules", "subscription"):
                raise
        link = subscribe(subscriptions=[requests])  # A request may be served twice without harm.
        log.warning("The broker allows no shared subscription, so a second worker would not help.")
        return link

    def _serve(self, link: Link, topics: Topics, stop: threading.Event) -> None:
        announce_at, everything = -math.inf, True
        while link.alive and link.traffic.waiting_s < _GIVE_UP_S and not stop.is_set():
            self._vitals.turn()
            self._vitals.watch(link.traffic)
            if time.monotonic() >= announce_at:
                if self._announce(link, topics, everything=everything):
                    everything = False
                announce_at = time.monotonic() + HEAD_EVERY_S
            requests = [
                (device, payload)
                for topic, payload in self._gather(announce_at - time.monotonic())
                if (device := topics.sender(topic))
            ]
            self._vitals.waiting.set(len(requests))
            if requests:
                with self._vitals.group_seconds.time():
                    answers = self._worker.answer(requests, time.monotonic())
                sent = [
                    reply
                    for device, reply in answers
                    if link.publish(topics.down(device), reply.encode())
                ]
                self._vitals.count(sent)

    def _announce(self, link: Link, topics: Topics, *, everything: bool) -> bool:
        try:
            heads = self._worker.heads(time.time(), everything=everything)
        except Exception as error:  # Devices also ask, so requests must still be served.
            self._complain(f"{error} Trying again.")
            return False
        if self._complaint:
            self._complaint = None
            log.info("The storage works again.")
        for head in heads:
            # If this fails the link is lost, and the next one announces everything.
            if link.publish(topics.head(head.space), head.encode()):
                self._vitals.announcements.inc()
        return True

    def _gather(self, wait_s: float) -> list[tuple[str, bytes]]:
        """Wait for a message, and take all that the broker has for us. A repeat counts once."""
        try:
            first = self._inbox.get(timeout=max(0, wait_s))
        except queue.Empty:
            return []
        # The link's thread hardly reads while this one computes. Without a pause, a backlog
        # would stay at the broker, where it cannot be seen, sorted or told to come back.
        until, seen = time.monotonic() + _GATHER_S, -1
        while self._inbox.qsize() > seen and time.monotonic() < until:
            seen = self._inbox.qsize()
            time.sleep(_LULL_S)
        deliveries = [first, *(self._inbox.get() for _ in range(self._inbox.qsize()))]
        return list(dict.fromkeys((one.topic, one.payload) for one in deliveries if one))

    def _complain(self, problem: str) -> None:
        if problem != self._complaint:
            log.warning("%s", problem)
        self._complaint = problem


def _why_lost(link: Link, login: Login, lasted_s: float) -> str:
    if link.traffic.waiting_s > MUTE_S:
        return (
            f"The broker has acknowledged nothing for {link.traffic.waiting_s:.0f} s, so this "
            "worker connects afresh. Check the broker's load and limits, and the network."
        )
    brief = lasted_s < _BRIEF_S and login.url.username
    hint = f" Does another worker log in as {login.url.username}?" if brief else ""
    return f"The connection to the broker was lost.{hint}"
