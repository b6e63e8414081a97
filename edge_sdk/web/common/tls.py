"""Takes TLS off each connection, and passes its bytes to a server on loopback."""

import asyncio
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_MOST_CONNECTIONS = 128
_HANDSHAKE_S = 10.0
_STOP_TIMEOUT_S = 2.0


@contextmanager
def unwrapping(
    listener: socket.socket, context: ssl.SSLContext, inner: tuple[str, int]
) -> Iterator[None]:
    """The inner server's timeouts end idle connections."""
    loop, stopping = asyncio.new_event_loop(), asyncio.Event()
    thread = threading.Thread(
        target=loop.run_until_complete,
        args=[_serve(listener, context, inner, stopping)],
        name="tls",
        daemon=True,
    )
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stopping.set)
        thread.join(_STOP_TIMEOUT_S)
        if not thread.is_alive():
            loop.close()


async def _serve(
    listener: socket.socket,
    context: ssl.SSLContext,
    inner: tuple[str, int],
    stopping: asyncio.Event,
) -> None:
    clients = set[asyncio.StreamWriter]()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        clients.add(writer)
        with suppress(OSError):
            if len(clients) <= _MOST_CONNECTIONS:
                answers, requests = await asyncio.open_connection(*inner)
                await asyncio.gather(_copy(reader, requests), _copy(answers, writer))
        writer.close()
        clients.discard(writer)

    server = await asyncio.start_server(
        relay, sock=listener, ssl=context, ssl_handshake_timeout=_HANDSHAKE_S
    )
    await stopping.wait()
    server.close()
    for writer in list(clients):
        writer.transport.abort()
    if others := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(others, timeout=_STOP_TIMEOUT_S / 2)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(2**18):
            writer.write(data)
            await writer.drain()
    writer.close()
