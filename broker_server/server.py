"""The server's loop: one link to a broker, one worker behind it."""

import logging
import math
import queue
import random
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from broker_server.vitals import Vitals
from broker_server.worker import Worker
from edge_sdk.errors import EdgeError
from edge_sdk.protocol.mqtt import Delivery, Inbox, Link, LinkError
from edge_sdk.protocol.topics import Topics
from edge_sdk.protocol.url import FleetUrl

HEAD_EVERY_S = 0.2
_INBOX_MESSAGES = 8192
# Requests are gathered until none has come for the first of these, or the second has passed.
_LULL_S, _GATHER_S = 0.002, 0.25
_CONNECT_TIMEOUT_S = 10.0
_RECONNECT_S = 1.0
# A broker throws a client out when another one takes its name.
_BRIEF_S = 2.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Login:
    url: FleetUrl
    client_id: str
    tls: ssl.SSLContext | None = None
    shared: bool = False
    """Share the requests among workers, with an MQTT shared subscription."""


class Broker(Protocol):
    def login(self) -> Login:
        """How to connect now. An embedded broker that has died is started again."""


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
                link.close()
            if not stop.is_set():
                brief = time.monotonic() - opened_at < _BRIEF_S and login.url.username
                hint = f" Does another worker log in as {login.url.username}?" if brief else ""
                log.warning("The connection to the broker was lost.%s", hint)
                stop.wait(_RECONNECT_S * random.uniform(0.1, 0.3))

    def _connect(self, login: Login) -> Link:
        requests = login.url.topics.up("+")
        return Link.open(
            login.url,
            client_id=login.client_id,
            tls=login.tls,
            subscriptions=[
                f"$share/{login.url.topics.fleet}/{requests}" if login.shared else requests
            ],
            inbox=self._inbox,
            timeout_s=_CONNECT_TIMEOUT_S,
        )

    def _serve(self, link: Link, topics: Topics, stop: threading.Event) -> None:
        announce_at, everything = -math.inf, True
        while link.alive and not stop.is_set():
            self._vitals.turn()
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
                for device, reply in answers:
                    link.publish(topics.down(device), reply.encode())
                self._vitals.count(reply for _, reply in answers)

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
            link.publish(topics.head(head.space), head.encode())
            self._vitals.announcements.inc()
        return True

    def _gather(self, wait_s: float) -> list[Delivery]:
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
        return list(dict.fromkeys(filter(None, deliveries)))

    def _complain(self, problem: str) -> None:
        if problem != self._complaint:
            log.warning("%s", problem)
        self._complaint = problem
