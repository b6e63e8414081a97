"""One MQTT connection, as a pipe that may lose anything. The only module that imports paho."""

import contextlib
import os
import queue
import socket
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion

from edge_sdk.base.deadlines import within
from edge_sdk.errors import Notice, SyncError
from edge_sdk.mqtt import diagnosis
from edge_sdk.mqtt.dialling import dial
from edge_sdk.mqtt.traffic import Traffic
from edge_sdk.mqtt.url import FleetUrl
from edge_sdk.protocol.wire import MAX_MESSAGE_BYTES

KEEPALIVE_S = 60
CONNECT_TIMEOUT_S = 20.0
"""For each step of a connection. At 1 kB/s, TLS's certificates alone take several seconds."""
# A longer payload is cut here, which is enough to refuse it, so that an inbox stays small.
_LONGEST_KEPT_BYTES = 2 * MAX_MESSAGE_BYTES
_MAX_UNSENT = 10_000
_ROOM_TIMEOUT_S = 5.0
_LOOK_EVERY_S = 0.1
_SELECT_LIMIT = 1024


class LinkError(SyncError):
    """The broker cannot be used. Unless `passing`, somebody has to change something first."""

    def __init__(self, message: str, *, passing: bool) -> None:
        super().__init__(message)
        self.passing = passing


class LinkTimeoutError(LinkError):
    """Nothing came in time, which a slow link would explain."""

    def __init__(self, message: str) -> None:
        super().__init__(message, passing=True)


class Delivery(NamedTuple):
    topic: str
    payload: bytes
    took_s: float = 0.0
    """From its first byte to its last."""


Inbox = queue.Queue[Delivery | None]
"""Where messages arrive. None only wakes the reader; a full inbox drops, as a broker would."""


def wake(inbox: Inbox) -> None:
    with contextlib.suppress(queue.Full):
        inbox.put_nowait(None)


class _Client(paho.Client):
    """Tells of every byte that comes. Under TLS or WebSockets paho itself sees only whole runs."""

    traffic: Traffic
    url: FleetUrl

    def _create_socket_connection(self) -> socket.socket:
        if self._get_proxy():  # $mqtt_proxy, with PySocks.
            return super()._create_socket_connection()
        return dial(self.url, self.connect_timeout)

    def loop_read(self, max_packets: int = 1) -> MQTTErrorCode:
        self.traffic.on_readable()
        return super().loop_read(max_packets)

    def _packet_handle(self) -> MQTTErrorCode:
        # No public callback covers every kind of packet.
        try:
            return super()._packet_handle()
        finally:
            self.traffic.on_packet()


class Link:
    """A clean session that never reconnects: once `alive` is false, open another.

    Its owner should also give it up when `traffic` has stalled.
    """

    def __init__(self, client: _Client, inbox: Inbox) -> None:
        self._client = client
        self.traffic = client.traffic = Traffic()
        self.round_trip_s = 0.0
        """How long the broker took to answer the last step of the handshake."""
        self._inbox = inbox
        self._answers: queue.SimpleQueue[list[int] | None] = queue.SimpleQueue()
        self._lost = threading.Event()
        self._acknowledged = threading.Event()
        # An exception in a callback kills paho's thread unnoticed, so callbacks only enqueue.
        client.on_connect = lambda _c, _u, _flags, code, _p: self._answers.put([code.value])
        client.on_subscribe = lambda _c, _u, _id, codes, _p: self._answers.put(
            [code.value for code in codes]
        )
        client.on_publish = self._on_publish
        client.on_message = self._on_message
        client.on_disconnect = self._on_disconnect
        client.on_socket_open = _send_at_once

    @classmethod
    def open(
        cls,
        url: FleetUrl,
        *,
        client_id: str,
        tls: ssl.SSLContext | None,
        subscriptions: Sequence[str],
        inbox: Inbox,
        timeout_s: float = CONNECT_TIMEOUT_S,
        keepalive_s: int = KEEPALIVE_S,
        will: tuple[str, bytes] | None = None,
    ) -> "Link":
        """Connect and subscribe, or raise `LinkError` with the cause.

        The broker retains the `will`, a topic and a payload, if the link ends without `close`.
        """
        link = cls(_make_client(url, client_id, tls, MQTTProtocolVersion.MQTTv311), inbox)
        if will:
            link._client.will_set(*will, qos=1, retain=True)
        try:
            link._connect(url, timeout_s, keepalive_s)
            if subscriptions:
                link._subscribe(url, client_id, subscriptions, timeout_s)
        except BaseException:
            link.close()
            raise
        return link

    @property
    def alive(self) -> bool:
        return not self._lost.is_set()

    def publish(self, topic: str, payload: bytes) -> bool:
        """Queue a message, waiting for room if need be. If that fails, the link is lost."""
        # A broker answers an oversized message by hanging up on whatever is queued behind it.
        if len(payload) > MAX_MESSAGE_BYTES:
            raise ValueError(f"a message of {len(payload)} bytes is over the protocol's limit")
        return self._publish(topic, payload)

    def _publish(self, topic: str, payload: bytes, *, retain: bool = False) -> bool:
        traffic = self.traffic
        self._wait(
            lambda: traffic.unacknowledged < _MAX_UNSENT or traffic.waiting_s > _ROOM_TIMEOUT_S
        )
        if self.alive and traffic.unacknowledged < _MAX_UNSENT:
            sent = self._client.publish(topic, payload, qos=1, retain=retain)
            if sent.rc == MQTTErrorCode.MQTT_ERR_SUCCESS:
                traffic.published(sent.mid, len(payload))
                return True
        self._lost.set()
        return False

    def deliver(self, topic: str, payload: bytes, *, retain: bool = False) -> bool:
        """Publish at any size. True if the broker acknowledged it before the link failed."""
        if not self._publish(topic, payload, retain=retain):
            return False
        self._wait(lambda: not self.traffic.unacknowledged or self.traffic.stalled())
        return not self.traffic.unacknowledged

    def close(self) -> None:
        self._lost.set()
        self._client.disconnect()
        # Behind a stalled write, the goodbye would never leave and the thread never end.
        watchdog = threading.Timer(1.0, self._cut)
        watchdog.start()
        self._client.loop_stop()
        watchdog.cancel()
        # paho frees its sockets when it is collected, and these close a cycle of references.
        client = self._client
        client.on_connect = client.on_subscribe = client.on_publish = None
        client.on_message = client.on_disconnect = None

    def _wait(self, done: Callable[[], bool]) -> None:
        while self.alive and not done():
            self._acknowledged.wait(_LOOK_EVERY_S)
            self._acknowledged.clear()

    def _cut(self) -> None:
        if (connection := self._client.socket()) is not None:
            with contextlib.suppress(OSError), _borrow(connection) as raw:
                raw.shutdown(socket.SHUT_RDWR)

    def _connect(self, url: FleetUrl, timeout_s: float, keepalive_s: int = KEEPALIVE_S) -> None:
        self._client.url, self._client.connect_timeout = url, timeout_s
        try:
            # paho bounds neither the look-up of the name nor the TLS and WebSocket handshakes.
            within(timeout_s, lambda: self._client.connect(url.host, url.port, keepalive_s))
        except ssl.SSLCertVerificationError as error:
            raise LinkError(diagnosis.certificate_problem(url, error), passing=False) from error
        except (ssl.SSLError, paho.WebsocketConnectionError) as error:
            raise LinkError(diagnosis.hung_up(url, f" ({error})"), passing=True) from error
        except TimeoutError as error:
            raise LinkTimeoutError(diagnosis.unreachable(url, timeout_s)) from error
        except OSError as error:
            cause = f"Cannot reach the broker at {url.endpoint}: {error.strerror or error}."
            raise LinkError(Notice("unreachable", cause), passing=True) from error
        # paho waits with select(), on this socket and on two that it is about to open.
        connection = self._client.socket()
        if os.name == "posix" and connection and connection.fileno() + 2 >= _SELECT_LIMIT:
            cause = (
                f"This process has about {_SELECT_LIMIT:,} files open, beyond which the MQTT "
                "library cannot work."
            )
            advice = "Let another process sync this home instead."
            raise LinkError(Notice("too-many-files", cause, advice), passing=True)
        self._client.loop_start()
        code = self._await_answer(url, timeout_s)[0]
        if code in (diagnosis.BAD_LOGIN, diagnosis.NOT_AUTHORISED):
            raise LinkError(diagnosis.login_problem(url), passing=False)
        if code:
            raise LinkError(
                f"The broker at {url.endpoint} turned the connection down (code {code:#x}).",
                passing=True,
            )

    def _subscribe(
        self, url: FleetUrl, client_id: str, topics: Sequence[str], timeout_s: float
    ) -> None:
        self._client.subscribe([(topic, 1) for topic in topics])
        try:
            codes = self._await_answer(url, timeout_s)
        except LinkTimeoutError:
            raise
        except LinkError as error:  # Some brokers refuse in this way.
            cause = f"The broker at {url.endpoint} hung up when {client_id} subscribed."
            raise LinkError(Notice("subscription", cause), passing=True) from error
        if denied := [t for t, code in zip(topics, codes, strict=False) if code >= 0x80]:
            cause = f"The broker at {url.endpoint} does not let {client_id} read {denied[0]}."
            advice = "Check the fleet's name in the URL, and the broker's access rules (ACL)."
            raise LinkError(Notice("access-rules", cause, advice), passing=False)

    def _await_answer(self, url: FleetUrl, timeout_s: float) -> list[int]:
        asked_at = time.monotonic()
        try:
            codes = self._answers.get(timeout=timeout_s)
        except queue.Empty:
            raise LinkTimeoutError(diagnosis.no_handshake(url, timeout_s)) from None
        self.round_trip_s = time.monotonic() - asked_at
        if not codes:
            raise LinkError(diagnosis.hung_up(url), passing=True)
        return codes

    def _on_publish(self, _client: paho.Client, _user: Any, id_: int, *_: Any) -> None:
        self.traffic.on_acknowledged(id_)
        self._acknowledged.set()

    def _on_message(self, _client: paho.Client, _user: Any, message: paho.MQTTMessage) -> None:
        with contextlib.suppress(queue.Full, UnicodeDecodeError):
            payload = bytes(message.payload[:_LONGEST_KEPT_BYTES])
            self._inbox.put_nowait(Delivery(message.topic, payload, self.traffic.arriving_s))

    def _on_disconnect(self, *_: Any) -> None:
        self._lost.set()
        self._answers.put(None)
        wake(self._inbox)


def explain_silence(
    url: FleetUrl, *, device: str, tls: ssl.SSLContext | None, payload: bytes, timeout_s: float
) -> Notice:
    """Say why a broker that takes our requests brings no replies.

    MQTT 3.1.1 acknowledges a message that it discards. MQTT 5 says what became of it, so this
    sends the request once more on a connection of that version. Close the device's link first.
    """
    link = Link(_make_client(url, device, tls, MQTTProtocolVersion.MQTTv5), queue.Queue(1))
    link._client.on_publish = lambda _c, _u, _id, code, _p: link._answers.put([code.value])
    try:
        link._connect(url, timeout_s)
        link.publish(url.topics.up(device), payload)
        code: int | None = link._await_answer(url, timeout_s)[0]
    except LinkError:
        code = None
    finally:
        link.close()
    return diagnosis.silence(url, device, code)


def _make_client(
    url: FleetUrl, client_id: str, tls: ssl.SSLContext | None, protocol: MQTTProtocolVersion
) -> _Client:
    client = _Client(
        CallbackAPIVersion.VERSION2,
        client_id,
        protocol=protocol,
        transport="websockets" if url.uses_websockets else "tcp",
        reconnect_on_failure=False,
    )
    client.max_inflight_messages_set(0)
    client.ws_set_options(url.websocket_path)
    if url.username:
        client.username_pw_set(url.username, url.password)
    if url.uses_tls:
        client.tls_set_context(tls)
    return client


def _borrow(connection: Any) -> socket.socket:
    """The TCP socket under TLS or WebSockets, as a duplicate that the caller closes."""
    return socket.socket(fileno=socket.dup(connection.fileno()))


def _send_at_once(_client: paho.Client, _user: Any, connection: Any) -> None:
    # Nagle's delay would add 40 ms to each request that follows an acknowledgement.
    with contextlib.suppress(OSError), _borrow(connection) as raw:
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
