"""A broker, a database and workers on loopback, set up as docs/guide/large-fleet.md says."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.crowd.device import LightDevice
from benchmarks.crowd.truth import SPACE
from benchmarks.local_fleet import ServerProcess
from benchmarks.services import Postgres, free_port, start_mosquitto
from broker_server.access import Access
from broker_server.broker.embedded import Listener
from broker_server.broker.mosquitto import WORKER_USERS, write_configuration
from broker_server.home import ServerHome
from edge_sdk.mqtt.tls import TlsFiles
from edge_sdk.mqtt.url import FleetUrl
from edge_sdk.protocol.topics import Topics

_CONNECTING_AT_ONCE = 50


class Stage(ExitStack):
    """With `postgres`, Mosquitto and a new database there; without, the embedded default."""

    def __init__(self, folder: Path, devices: int, postgres: Postgres | None) -> None:
        super().__init__()
        self._home, port = ServerHome.create(folder / "server"), free_port()
        address = f"127.0.0.1:{port}"
        self._url, access = FleetUrl.parse(f"mqtt://{address}"), Access(self._home.access)
        *self.urls, self.witness_url = (
            replace(self._url, username=name, password=access.enroll(name))
            for name in (f"device-{number}" for number in range(devices + 1))
        )
        self.workers: list[ServerProcess] = []
        self._options = ["--listen", address]
        self._mosquitto: psutil.Popen | None = None
        if postgres:
            self._options = ["--broker", str(self._url), "--database", postgres.new_database()]
            listeners = [Listener.parse(address, tls=False)]
            file = write_configuration(self._home, folder, listeners, Topics(), TlsFiles())
            self._mosquitto = start_mosquitto(file, port)
            self.callback(self._mosquitto.wait)
            self.callback(self._mosquitto.kill)

    @property
    def worker_url(self) -> FleetUrl:
        password = self._home.settings().mosquitto_password
        return replace(self._url, username=WORKER_USERS[-1], password=password)

    @property
    def broker(self) -> psutil.Process:
        return self._mosquitto or psutil.Process(self.workers[0].process.pid).children()[0]

    def start_worker(self) -> None:
        self.workers.append(ServerProcess(self._home.path, *self._options))
        self.callback(self.workers[-1].kill)

    @asynccontextmanager
    async def crowd(self) -> AsyncIterator[list[LightDevice]]:
        """Every device, connected and subscribed."""
        devices = [LightDevice(url, SPACE) for url in self.urls]
        for start in range(0, len(devices), _CONNECTING_AT_ONCE):
            some = devices[start : start + _CONNECTING_AT_ONCE]
            await asyncio.gather(*(device.connect() for device in some))
        try:
            yield devices
        finally:
            for device in devices:
                device.close()
            await asyncio.sleep(0)  # In which the loop closes their sockets.


async def until(condition: Callable[[], bool], timeout_s: float, every_s: float = 0.05) -> bool:
    """False if the time ran out first."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + timeout_s
    while not condition():
        if loop.time() > deadline:
            return False
        await asyncio.sleep(every_s)
    return True
