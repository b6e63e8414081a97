"""Sends changes to an MQTT topic, over a connection that has nothing to do with the fleet's."""

import logging
import queue
import secrets
import threading
from collections import deque

from edge_sdk.camera.events import Event
from edge_sdk.camera.messages import OFFLINE, Destination, Message
from edge_sdk.errors import InputError
from edge_sdk.mqtt.client import CONNECT_TIMEOUT_S, Link, LinkError
from edge_sdk.mqtt.tls import TlsFiles

MOST_WAITING = 1000
_FIRST_TRY_S = 5.0
_RECONNECT_S = 1.0
_GOODBYE_S = 2.0

log = logging.getLogger(__name__)


class Publisher:
    """Delivers in order and at least once, from a thread, so the broker never holds up a frame."""

    def __init__(self, destination: Destination, tls: TlsFiles) -> None:
        self._destination, self._broker = destination, destination.broker
        if tls and not self._broker.uses_tls:
            raise InputError("Certificates need an mqtts:// or wss:// URL.")
        self._tls = tls.client_context() if self._broker.uses_tls else None
        # Under the device's own name, the broker would throw out the connection that syncs.
        # With a will, the name stays, so that an earlier run's cannot come after this one's start.
        self._client_id = f"watch-{destination.id if destination.retain else secrets.token_hex(6)}"
        self._link: Link | None = None
        self._trouble: str | None = None
        self._waiting: deque[list[Message]] = deque(maxlen=MOST_WAITING)
        self._retained: dict[str, Message] = {}
        """The latest on each topic, which a new connection repeats: the broker may have lost it."""
        self._must_repeat = False
        self._dropping = False
        self._news = threading.Condition()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="edge-sdk publish", daemon=True)

    def start(self) -> None:
        """Raises `LinkError` if the broker refuses us. One that is down is waited for."""
        try:
            self._link = self._connect(_FIRST_TRY_S)
        except LinkError as error:
            if not error.passing:
                raise
            self._complain(error)
        self._thread.start()

    def send(self, event: Event) -> None:
        """When too many wait, the oldest is dropped."""
        with self._news:
            full = len(self._waiting) == self._waiting.maxlen
            if full and not self._dropping:
                log.warning("Too many changes wait for the broker, so the oldest are dropped.")
            self._dropping = bool(self._waiting) and (full or self._dropping)
            messages = self._destination.messages(event)
            self._waiting.append(news := [m for m in messages if self._retained.get(m.topic) != m])
            for message in (one for one in news if one.retain):
                self._retained.pop(message.topic, None)
                self._retained[message.topic] = message
            self._news.notify_all()

    def flush(self, timeout_s: float) -> int:
        """Wait for the broker to acknowledge everything, and count what it has not."""
        with self._news:
            self._news.wait_for(lambda: not self._waiting, timeout_s)
            return len(self._waiting)

    def close(self) -> None:
        with self._news:
            self._closed.set()
            self._news.notify_all()
        self._thread.join(_GOODBYE_S)

    def _run(self) -> None:
        while (messages := self._next()) is not None:
            if self._deliver(messages):
                with self._news:
                    if self._waiting and self._waiting[0] is messages:
                        self._waiting.popleft()
                    self._news.notify_all()
            else:
                self._hang_up()
                self._closed.wait(_RECONNECT_S)
        if self._link and (will := self._will()):  # A broker drops it at a proper goodbye.
            self._link.deliver(*will, retain=True)
        self._hang_up()

    def _next(self) -> list[Message] | None:
        """None once it is closed. With a will, the link is kept up even while nothing changes."""
        with self._news:
            if self._must_repeat and not self._waiting:
                self._must_repeat = False
                last = self._destination.availability
                return sorted(self._retained.values(), key=lambda one: one.topic == last)
            patience_s = _RECONNECT_S if self._destination.retain else None
            self._news.wait_for(lambda: self._waiting or self._closed.is_set(), patience_s)
            return None if self._closed.is_set() else self._waiting[0] if self._waiting else []

    def _deliver(self, messages: list[Message]) -> bool:
        try:
            if not (self._link and self._link.alive):
                self._hang_up()
                self._link, self._must_repeat = self._connect(), True
            if not all(self._link.deliver(t, body, retain=keep) for t, body, keep in messages):
                endpoint = self._broker.endpoint
                raise LinkError(f"The broker at {endpoint} did not acknowledge.", passing=True)
        except LinkError as error:
            self._complain(error)
            return False
        if self._trouble:
            log.info("Publishing to %s again.", self._broker.endpoint)
            self._trouble = None
        return True

    def _connect(self, timeout_s: float = CONNECT_TIMEOUT_S) -> Link:
        try:
            return Link.open(
                self._broker,
                client_id=self._client_id,
                tls=self._tls,
                subscriptions=[],
                inbox=queue.Queue(1),
                timeout_s=timeout_s,
                will=self._will(),
            )
        except LinkError as error:
            if error.kind != "login":
                raise
            raise LinkError(  # Its advice is about joining a fleet.
                f"The broker at {self._broker.endpoint} does not let `watch` in. "
                "Check the user and the password in the URL to publish to.",
                passing=False,
            ) from None

    def _will(self) -> tuple[str, bytes] | None:
        return (self._destination.availability, OFFLINE) if self._destination.retain else None

    def _hang_up(self) -> None:
        if self._link:
            self._link.close()
            self._link = None

    def _complain(self, error: LinkError) -> None:
        if self._trouble != str(error):
            log.warning("%s Changes wait for it.", error)
        self._trouble = str(error)
