"""The least MQTT 3.1.1 that a device needs, on asyncio.

paho stops near 340 clients a process, and costs as much a message as the server under test.
"""

import asyncio
import struct
from collections.abc import Callable, Sequence
from typing import cast

from edge_sdk.mqtt.url import FleetUrl

_CONNECT, _PUBLISH, _PUBACK, _SUBSCRIBE, _SUBACK, _CONNACK = 0x10, 0x32, 0x40, 0x82, 0x90, 0x20
_USER_PASSWORD_CLEAN = 0xC2
_NO_KEEPALIVE = 0
_CONNECT_TIMEOUT_S = 30


class Client(asyncio.Protocol):
    def __init__(self, topics: Sequence[str], on_message: Callable[[bytes], None]) -> None:
        self._topics = topics
        self.on_message = on_message
        self._buffer = bytearray()
        self._next_id = 0
        self._subscribed = asyncio.get_running_loop().create_future()
        self.sent = self.received = 0
        """Bytes, MQTT's own included."""
        self.lost = False

    @classmethod
    async def connect(
        cls, url: FleetUrl, topics: Sequence[str], on_message: Callable[[bytes], None]
    ) -> "Client":
        loop = asyncio.get_running_loop()
        _, client = await loop.create_connection(
            lambda: cls(topics, on_message), url.host, url.port
        )
        name, password = _text(url.username or ""), _text(url.password or "")
        header = _text("MQTT") + struct.pack(">BBH", 4, _USER_PASSWORD_CLEAN, _NO_KEEPALIVE)
        client._send(_CONNECT, header + name + name + password)
        await asyncio.wait_for(client._subscribed, _CONNECT_TIMEOUT_S)
        return client

    def publish(self, topic: str, payload: bytes) -> None:
        self._send(_PUBLISH, _text(topic) + self._packet_id() + payload)

    def close(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost = True
        if not self._subscribed.done():
            self._subscribed.set_exception(ConnectionError("The broker hung up."))

    def data_received(self, data: bytes) -> None:
        self.received += len(data)
        self._buffer += data
        while packet := _take_packet(self._buffer):
            kind, body = packet
            if kind == _CONNACK and not body[1]:
                wanted = b"".join(_text(topic) + b"\x01" for topic in self._topics)
                self._send(_SUBSCRIBE, self._packet_id() + wanted)
            elif kind == _SUBACK:
                self._subscribed.set_result(None)
            elif kind & 0xF6 == _PUBLISH:
                start = 2 + int.from_bytes(body[:2], "big")
                self._send(_PUBACK, body[start : start + 2])
                self.on_message(body[start + 2 :])

    def _packet_id(self) -> bytes:
        self._next_id = self._next_id % 0xFFFF + 1
        return self._next_id.to_bytes(2, "big")

    def _send(self, kind: int, body: bytes) -> None:
        header, rest = bytearray([kind]), len(body)
        while rest > 0x7F:
            header.append(rest & 0x7F | 0x80)
            rest >>= 7
        header.append(rest)
        self.sent += len(header) + len(body)
        self._transport.write(header + body)


def _text(text: str) -> bytes:
    return struct.pack(">H", len(text.encode())) + text.encode()


def _take_packet(buffer: bytearray) -> tuple[int, bytes] | None:
    length = 0
    for place, byte in enumerate(buffer[1:5]):
        length |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            end = place + 2 + length
            if len(buffer) < end:
                return None
            packet = buffer[0], bytes(buffer[place + 2 : end])
            del buffer[:end]
            return packet
    return None
