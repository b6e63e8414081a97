"""A bad link on loopback: a TCP proxy with a speed, a delay, cuts and a black hole."""

import asyncio
import math
import threading
import time
from contextlib import suppress
from dataclasses import replace

from edge_sdk.mqtt.url import FleetUrl

_SEGMENT_BYTES = 1400
_BUFFER_BYTES = 256 * 1024


class _Direction:
    """All connections share its speed, as they would share a radio."""

    def __init__(self) -> None:
        self.bytes = 0
        self.free_at = -math.inf


class Throttle:
    """Like a modem, it takes what is sent at once, into a deep buffer, and passes it on slowly.

    The public attributes may be changed while it runs. `delay_s` applies each way.
    """

    def __init__(
        self,
        url: str,
        *,
        bytes_per_s: float = math.inf,
        delay_s: float = 0.0,
        cut_every_s: float | None = None,
    ) -> None:
        self._target = FleetUrl.parse(url)
        self.bytes_per_s, self.delay_s = bytes_per_s, delay_s
        self.black_hole = False
        """Connections stay open, and any that loses a byte never carries another."""
        self.connections = self.cuts = 0
        self._up, self._down = _Direction(), _Direction()
        self._tasks: set[asyncio.Task[object]] = set()
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            asyncio.start_server(self._accept, "127.0.0.1", 0, limit=_BUFFER_BYTES // 2)
        )
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = self.through(url)
        if cut_every_s:
            self._loop.call_later(cut_every_s, self._cut_regularly, cut_every_s)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    @property
    def bytes_up(self) -> int:
        """What has crossed towards the broker, with MQTT's and TLS's own bytes."""
        return self._up.bytes

    @property
    def bytes_down(self) -> int:
        return self._down.bytes

    def through(self, url: str) -> str:
        """A URL of the same broker, led through this link."""
        return replace(FleetUrl.parse(url), port=self.port).with_password()

    def cut(self) -> None:
        """End every connection, and lose what is on its way."""
        asyncio.run_coroutine_threadsafe(self._cut(), self._loop).result()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._server.close)
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _cut(self) -> None:
        self.cuts += bool(self._tasks)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _cut_regularly(self, every_s: float) -> None:
        self._cutting = self._loop.create_task(self._cut())
        self._loop.call_later(every_s, self._cut_regularly, every_s)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connections += 1
        task = self._loop.create_task(self._relay(reader, writer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            await asyncio.sleep(2 * self.delay_s)  # TCP's own handshake.
            far = await asyncio.open_connection(
                self._target.host, self._target.port, limit=_BUFFER_BYTES // 2
            )
            ways = [
                asyncio.create_task(self._carry(reader, far[1], self._up)),
                asyncio.create_task(self._carry(far[0], writer, self._down)),
            ]
            try:
                await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
            finally:
                far[1].close()
                for way in ways:
                    way.cancel()
                await asyncio.gather(*ways, return_exceptions=True)

    async def _carry(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, way: _Direction
    ) -> None:
        in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def land() -> None:
            while True:
                due_at, segment = await in_flight.get()
                await asyncio.sleep(due_at - time.monotonic())
                if not segment:
                    return
                if not writer.is_closing():
                    writer.write(segment)

        landing, swallowed = asyncio.create_task(land()), False
        try:
            while segment := await reader.read(_SEGMENT_BYTES):
                way.free_at = max(way.free_at, time.monotonic()) + len(segment) / self.bytes_per_s
                await asyncio.sleep(way.free_at - time.monotonic())
                swallowed = swallowed or self.black_hole
                if not swallowed:
                    way.bytes += len(segment)
                    in_flight.put_nowait((time.monotonic() + self.delay_s, segment))
            in_flight.put_nowait((time.monotonic() + self.delay_s, b""))
            await landing
            while self.black_hole:  # Not even the end of a connection gets through.
                await asyncio.sleep(0.05)
        finally:
            landing.cancel()
