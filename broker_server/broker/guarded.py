"""amqtt 0.12.1, held to the gate's rules and mended where it is unsafe.

These overrides touch private methods, so the version is pinned, and test_embedded.py
has a case for each fault. Retained messages, wills and persistent sessions are off: the protocol
needs none, and amqtt lets the first two pass its access rules.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from amqtt.adapters import ReaderAdapter, WriterAdapter
from amqtt.broker import Broker
from amqtt.contexts import Action, BrokerConfig
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from amqtt.session import Session

from broker_server.access import SERVER_USER
from broker_server.broker.gate import Gate, Pass
from edge_sdk.mqtt import CONNECT_TIMEOUT_S

_MOST_FILTERS = 16
# Messages on their way to one client. Beyond this they are dropped, as any broker would.
_MOST_PENDING = 128
_MOST_PENDING_FOR_SERVER = 8192
_DENIED = 0x80


@dataclass(eq=False)
class _Client:
    held: Pass
    handler: BrokerProtocolHandler
    cut: Callable[[], None]
    filters: set[str] = field(default_factory=set)
    pending: set[asyncio.Task[Any]] = field(default_factory=set)


class GuardedBroker(Broker):
    """The caller owns the sockets, and hands each connection to `serve`."""

    def __init__(self, gate: Gate, on_refusal: Callable[[str, bool], None]) -> None:
        """`on_refusal` gets the name that was tried, and whether a client holds it."""
        super().__init__(BrokerConfig(plugins={}))
        self._gate = gate
        self._on_refusal = on_refusal
        self._named: dict[str, _Client] = {}
        self._clients: dict[int, _Client] = {}
        self._readers: dict[str, dict[_Client, int]] = {}

    async def serve(
        self,
        reader: ReaderAdapter,
        writer: WriterAdapter,
        cut: Callable[[], None],
        *,
        foreign: bool = False,
    ) -> None:
        """Unlike amqtt, check the credentials before touching any session of the same name."""
        handler, session = await asyncio.wait_for(
            BrokerProtocolHandler.init_from_connect(reader, writer, self.plugins_manager),
            CONNECT_TIMEOUT_S,
        )
        held = self._gate.admit(
            session.client_id or "", session.username, session.password, foreign=foreign
        )
        session.will_flag, session.parent = False, 0
        session.keep_alive += (session.keep_alive + 1) // 2  # MQTT's grace of one half.
        handler.attach(session, reader, writer)
        if held is None:
            name = session.username or session.client_id or ""
            self._on_refusal(name, name in self._named)
            await handler.mqtt_connack_authorize(False)
            await writer.close()
            return
        handler.handle_read_timeout = cut  # type: ignore[method-assign]  # amqtt's does nothing.
        if older := self._named.get(held.name):
            older.cut()
        client = self._named[held.name] = self._clients[id(session)] = _Client(held, handler, cut)
        try:
            session.transitions.connect()
            await handler.mqtt_connack_authorize(True)
            await handler.start()
            if not handler._reader_stopped.is_set():
                await self._client_message_loop(session, handler)
            while not session.delivered_message_queue.empty():  # They have been acknowledged.
                message = session.delivered_message_queue.get_nowait()
                if self._gate.may_write(held.name, message.topic):
                    await self._broadcast_message(session, message.topic, message.data)
        finally:
            for topic_filter in list(client.filters):
                self._del_subscription(topic_filter, session)
            del self._clients[id(session)]
            if self._named.get(held.name) is client:
                del self._named[held.name]

    def cut_off_the_revoked(self) -> None:
        for client in list(self._clients.values()):
            if not self._gate.still_admits(client.held):
                client.cut()

    async def _topic_filtering(self, session: Session, topic: str, action: Action) -> bool:
        allows = self._gate.may_write if action == Action.PUBLISH else self._gate.may_read
        return allows(self._clients[id(session)].held.name, topic)

    async def add_subscription(self, subscription: tuple[str, int], session: Session) -> int:
        (topic_filter, qos), client = subscription, self._clients[id(session)]
        if not self._gate.may_read(client.held.name, topic_filter):
            return _DENIED
        if len(client.filters) >= _MOST_FILTERS:
            return _DENIED
        client.filters.add(topic_filter)
        self._readers.setdefault(topic_filter, {})[client] = min(qos, 1)
        return min(qos, 1)

    def _del_subscription(self, a_filter: str, session: Session) -> int:
        client = self._clients[id(session)]
        if a_filter not in client.filters:
            return 0
        client.filters.remove(a_filter)
        del self._readers[a_filter][client]
        if not self._readers[a_filter]:
            del self._readers[a_filter]
        return 1

    async def _broadcast_message(
        self,
        session: Session | None,
        topic: str | None,
        data: bytes | bytearray | None,
        force_qos: int | None = None,
    ) -> None:
        """Look up the two filters that the gate allows, where amqtt would try everybody's."""
        topic = topic or ""
        for topic_filter in (topic, topic.rpartition("/")[0] + "/+"):
            for client, qos in self._readers.get(topic_filter, {}).items():
                is_server = client.held.name == SERVER_USER
                if len(client.pending) < (_MOST_PENDING_FOR_SERVER if is_server else _MOST_PENDING):
                    task = asyncio.create_task(_deliver(client.handler, topic, data or b"", qos))
                    client.pending.add(task)
                    task.add_done_callback(client.pending.discard)

    async def retain_message(self, *_: Any, **__: Any) -> None:
        """Keep nothing."""


async def _deliver(
    handler: BrokerProtocolHandler, topic: str, data: bytes | bytearray, qos: int
) -> None:
    with suppress(Exception):  # A client that is gone or deaf misses the message.
        await handler.mqtt_publish(topic, data, qos, retain=False)
