"""A real server and broker on loopback, and devices to go with it."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, cast

from edge_sdk import Device
from edge_sdk.encoder.metadata import EncoderInfo
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.home.spaces.installed import InstalledEncoders
from edge_sdk.store import Store
from edge_sdk.store.layout import Home

if TYPE_CHECKING:
    from benchmarks.vectors import CachedEncoder


class ServerProcess:
    """`broker-server run`. Without options it starts the embedded broker on a free port."""

    def __init__(self, home: Path, *options: str) -> None:
        self.home = home
        self.log = home.with_name(f"{home.name}.log")
        command = [sys.executable, "-m", "broker_server", "run", "--home", str(home)]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*command, *(options or ("--listen", "127.0.0.1:0"))],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        with self.process.stdout as output:  # type: ignore[union-attr]
            line = output.readline()
        if "ready" not in line:
            self.stop()
            raise RuntimeError(f"The server did not start: {self.log.read_text()}")
        self.urls = [word.rstrip(";") for word in line.split() if "://" in word]
        self.url = self.urls[0]

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


@contextmanager
def running_server(home: Path, *options: str) -> Iterator[ServerProcess]:
    server = ServerProcess(home, *options)
    try:
        yield server
    finally:
        server.stop()


def device_with(home: Path, encoder: "Encoder | CachedEncoder") -> Device:
    """A real device around an encoder that is open already, and may be shared with others."""
    folder = Home.create(home)
    store = Store.open(folder.database)
    reader = Store.open_reader(folder.database)
    device = Device(folder, store, reader, lambda: _Lent(folder, store, encoder))
    device.configure(keep_pictures=isinstance(encoder, Encoder))
    return device


class _Lent(InstalledEncoders):
    def __init__(self, home: Home, store: Store, encoder: "Encoder | CachedEncoder") -> None:
        super().__init__(home, store)
        self._encoder = cast(Encoder, encoder)
        self.register(encoder.info, "lent")

    def info_for(self, space: str | None) -> EncoderInfo:
        return self._encoder.info

    def load(self, name: str) -> Encoder:
        return self._encoder
