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

from broker_server.worker import Worker
from edge_sdk.errors import EdgeError
from edge_sdk.protocol.messages import Refusal, salvage_id
from edge_sdk.protocol.mqtt import Inbox, Link, LinkError
from edge_sdk.protocol.url import FleetUrl

HEAD_EVERY_S = 0.2
_GROUP = 256
_INBOX_MESSAGES = 8192
# With more waiting than this, requests are told to come back later, before their senders retry.
_BACKLOG = 2048
_SERVED_PER_S = 300
_CONNECT_TIMEOUT_S = 10.0
_RECONNECT_S = 1.0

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
    def __init__(self, worker: Worker, broker: Broker) -> None:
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
            if started:
                log.info("Connected to the broker again.")
            else:
                on_ready()
            started, self._complaint = True, None
            try:
                self._serve(link, login.url, stop)
            finally:
                link.close()
            if not stop.is_set():
                log.warning("The connection to the broker was lost.")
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

    def _serve(self, link: Link, url: FleetUrl, stop: threading.Event) -> None:
        topics = url.topics
        announce_at, everything = -math.inf, True
        while link.alive and not stop.is_set():
            if time.monotonic() >= announce_at:
                try:
                    for head in self._worker.heads(everything=everything):
                        link.publish(topics.head(head.space), head.encode())
                    everything = False
                except Exception as error:  # Devices also ask, so requests must still be served.
                    self._complain(f"Cannot announce changes: {error}")
                announce_at = time.monotonic() + HEAD_EVERY_S
            requests = [
                (device, payload)
                for topic, payload in self._take(announce_at - time.monotonic())
                if (device := topics.sender(topic))
            ]
            if (backlog := self._inbox.qsize()) > _BACKLOG:
                for device, payload in requests:
                    wait_s = random.uniform(0.2, 1) * backlog / _SERVED_PER_S
                    refusal = Refusal(salvage_id(payload), "It is busy.", wait_s)
                    link.publish(topics.down(device), refusal.encode())
            elif requests:
                for device, reply in self._worker.answer(requests, time.monotonic()):
                    link.publish(topics.down(device), reply.encode())

    def _take(self, wait_s: float) -> list[tuple[str, bytes]]:
        """Wait for a message, and take along whatever else has arrived, to share one commit."""
        try:
            deliveries = [self._inbox.get(timeout=max(0, wait_s))]
        except queue.Empty:
            return []
        while len(deliveries) < _GROUP and not self._inbox.empty():
            deliveries.append(self._inbox.get())
        return list(filter(None, deliveries))

    def _complain(self, problem: str) -> None:
        if problem != self._complaint:
            log.warning("%s", problem)
        self._complaint = problem
