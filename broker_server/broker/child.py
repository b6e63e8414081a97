"""The embedded broker's process: its sockets, and its end when the server is gone.

It reads one line of JSON settings, answers with one line, and exits when its input closes. Each
further line that it writes lists the logins that it has refused since the last.
"""

import asyncio
import json
import logging
import os
import socket
import ssl
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from amqtt.adapters import ReaderAdapter, StreamWriterAdapter, WebSocketsWriter
from websockets import ConnectionClosed, Subprotocol
from websockets.asyncio.server import ServerConnection, serve

from broker_server.access import Access
from broker_server.broker.gate import Gate
from broker_server.broker.guarded import GuardedBroker
from broker_server.broker.tally import RefusalTally
from broker_server.home import ServerHome
from edge_sdk.mqtt import CONNECT_TIMEOUT_S, TlsFiles
from edge_sdk.protocol import Topics

MAX_PACKET_BYTES = 128 * 1024
_CHECK_ACCESS_EVERY_S = 0.25
_RECHECK_TICKS, _REPORT_TICKS = 40, 4
_BACKLOG = 1024


class _Reader(ReaderAdapter):
    """amqtt would buffer a packet of any size, even before it has checked the password."""

    def __init__(self, source: asyncio.StreamReader | ServerConnection) -> None:
        self._source = source
        self._buffer = bytearray()

    async def read(self, n: int = -1) -> bytes:
        if not 0 <= n <= MAX_PACKET_BYTES:
            raise ValueError("the packet is too large")
        if isinstance(self._source, asyncio.StreamReader):
            return await self._source.readexactly(n)
        # amqtt's own WebSocket reader spins for ever if the client leaves in mid-packet.
        while len(self._buffer) < n:
            try:
                self._buffer += await self._source.recv(decode=False)
            except ConnectionClosed:
                raise asyncio.IncompleteReadError(b"", n) from None
        data, self._buffer = self._buffer[:n], self._buffer[n:]
        return bytes(data)

    def feed_eof(self) -> None:
        """The socket's end says so."""


async def _listen(
    broker: GuardedBroker, listener: dict[str, Any], tls: ssl.SSLContext | None
) -> int:
    async def on_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(Exception):  # Whatever one client does ends with its connection.
            await broker.serve(_Reader(reader), StreamWriterAdapter(writer), writer.transport.abort)
        writer.transport.abort()

    async def on_websocket(connection: ServerConnection) -> None:
        cut = connection.transport.abort
        with suppress(Exception):
            # Web pages and proxies connect from loopback too, and no header gives them all away.
            await broker.serve(_Reader(connection), WebSocketsWriter(connection), cut, foreign=True)
        cut()

    host, port = listener["host"], listener["port"]
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        both = host == "::" and socket.has_dualstack_ipv6()
        bound = socket.create_server((host, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise OSError(f"Cannot listen on {host}:{port}: {reason}.") from error
    # Connections inherit this; asyncio sets it only on sockets that it has made itself.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    options: dict[str, Any] = {"sock": bound, "ssl": tls if listener["tls"] else None}
    if listener["websockets"]:
        await serve(
            on_websocket,
            subprotocols=[Subprotocol("mqtt")],
            compression=None,
            max_size=2 * MAX_PACKET_BYTES,
            ping_interval=None,
            open_timeout=2 * CONNECT_TIMEOUT_S,  # It covers TLS's handshake too.
            backlog=_BACKLOG,
            **options,
        )
    else:
        await asyncio.start_server(on_stream, backlog=_BACKLOG, **options)
    return int(bound.getsockname()[1])


async def _run(settings: dict[str, Any]) -> None:
    home = ServerHome(Path(settings["home"]))
    topics = Topics(settings["fleet"], settings["prefix"])
    gate = Gate(home, topics, settings["allow_anonymous"], settings["secret"])
    refusals = RefusalTally(Access(home.access))
    broker = GuardedBroker(gate, refusals.add)
    files = TlsFiles(None, settings["cert_file"], settings["key_file"])
    try:
        tls = files.server_context() if files else None
        answer: dict[str, object] = {
            "ports": [await _listen(broker, listener, tls) for listener in settings["listeners"]]
        }
    except OSError as error:
        answer = {"error": str(error)}
    _tell(answer)
    checked, ticks = None, 0
    while True:
        await asyncio.sleep(_CHECK_ACCESS_EVERY_S)
        changed = [
            path.stat().st_mtime_ns for path in (home.access, home.settings_file) if path.exists()
        ]
        ticks += 1
        # Now and then regardless, for a file system whose times are coarse.
        if changed != checked or ticks % _RECHECK_TICKS == 0:
            checked = changed
            broker.cut_off_the_revoked()
        if ticks % _REPORT_TICKS == 0 and (report := refusals.take()):
            _tell(report)


def _tell(news: object) -> None:
    sys.stdout.write(json.dumps(news) + "\n")
    sys.stdout.flush()


def _exit_with_the_server() -> None:
    sys.stdin.read()
    os._exit(0)


def _allow_many_connections() -> None:
    if sys.platform != "win32":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def main() -> None:
    logging.disable(logging.CRITICAL)  # amqtt would report every misstep of every client.
    settings = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_the_server, daemon=True).start()
    _allow_many_connections()
    asyncio.run(_run(settings))


if __name__ == "__main__":
    main()
