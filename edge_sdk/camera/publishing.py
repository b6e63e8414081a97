"""Sends changes to an MQTT topic, over a connection that has nothing to do with the fleet's."""

import json
import logging
import queue
import secrets
import threading
from collections import deque
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import unquote, urlsplit

from edge_sdk import shapes
from edge_sdk.camera.resting import Verdict
from edge_sdk.camera.watching import Change, Count
from edge_sdk.errors import InputError
from edge_sdk.mqtt.client import CONNECT_TIMEOUT_S, Link, LinkError
from edge_sdk.mqtt.tls import TlsFiles
from edge_sdk.mqtt.url import FleetUrl

VERSION = 1
MOST_WAITING = 1000
_FIRST_TRY_S = 5.0
_RECONNECT_S = 1.0
_FORM = (
    "The URL to publish to looks like mqtts://user:password@host:8883/some/topic, with mqtt, "
    "mqtts, ws or wss. Write @ / ? # in a password as %40 %2F %3F %23."
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Destination:
    broker: FleetUrl
    topic: str

    @classmethod
    def parse(cls, text: str) -> "Destination":
        # No message here quotes the text, or chains an error that does: it may hold a password.
        try:
            parts = urlsplit(text.strip().strip("\"'"))
            broker = FleetUrl.parse(parts._replace(path="").geturl())
        except ValueError:
            raise InputError(_FORM) from None
        topic = unquote(parts.path.removeprefix("/"))
        if not topic or "@" in parts.path:
            raise InputError(_FORM)
        if set(topic) & set("+#") or topic.startswith("$") or not topic.isprintable():
            raise InputError("A topic to publish on has no + or #, and does not begin with $.")
        return cls(broker, topic)


def encode(change: Change | Count | Verdict) -> bytes:
    return json.dumps({"v": VERSION, **shapes.changed(change)}, default=datetime.isoformat).encode()


class Publisher:
    """Delivers in order and at least once, from a thread, so the broker never holds up a frame."""

    def __init__(self, destination: Destination, tls: TlsFiles) -> None:
        self._broker, self._topic = destination.broker, destination.topic
        if tls and not self._broker.uses_tls:
            raise InputError("Certificates need an mqtts:// or wss:// URL.")
        self._tls = tls.client_context() if self._broker.uses_tls else None
        # Under the device's own name, the broker would throw out the connection that syncs.
        self._client_id = f"watch-{secrets.token_hex(6)}"
        self._link: Link | None = None
        self._trouble: str | None = None
        self._waiting: deque[bytes] = deque(maxlen=MOST_WAITING)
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

    def send(self, change: Change | Count | Verdict) -> None:
        """When too many wait, the oldest is dropped."""
        with self._news:
            full = len(self._waiting) == self._waiting.maxlen
            if full and not self._dropping:
                log.warning("Too many changes wait for the broker, so the oldest are dropped.")
            self._dropping = bool(self._waiting) and (full or self._dropping)
            self._waiting.append(encode(change))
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
        self._thread.join(1.0)

    def _run(self) -> None:
        while payload := self._next():
            if self._deliver(payload):
                with self._news:
                    if self._waiting[0] is payload:
                        self._waiting.popleft()
                    self._news.notify_all()
            else:
                self._hang_up()
                self._closed.wait(_RECONNECT_S)
        self._hang_up()

    def _next(self) -> bytes | None:
        with self._news:
            self._news.wait_for(lambda: self._waiting or self._closed.is_set())
            return None if self._closed.is_set() else self._waiting[0]

    def _deliver(self, payload: bytes) -> bool:
        try:
            if not (self._link and self._link.alive):
                self._hang_up()
                self._link = self._connect()
            if not self._link.deliver(self._topic, payload):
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
            )
        except LinkError as error:
            if error.kind != "login":
                raise
            raise LinkError(  # Its advice is about joining a fleet.
                f"The broker at {self._broker.endpoint} does not let `watch` in. "
                "Check the user and the password in the URL to publish to.",
                passing=False,
            ) from None

    def _hang_up(self) -> None:
        if self._link:
            self._link.close()
            self._link = None

    def _complain(self, error: LinkError) -> None:
        if self._trouble != str(error):
            log.warning("%s Changes wait for it.", error)
        self._trouble = str(error)
