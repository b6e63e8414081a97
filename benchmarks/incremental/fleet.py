"""The product as a method: real devices, and a real server behind a real broker."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.incremental.draws import Images
from benchmarks.local_fleet import device_with, running_server
from benchmarks.vectors import CachedEncoder
from edge_sdk import Device

PAPERS = "prototypes"
DEFAULT = "prototypes with the metric"


def cpu_s() -> float:
    """Processor time of this process, the server and the broker."""
    children = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in children)


class Fleet:
    """A server, its clients, and a listener that is taught nothing."""

    images_embedded = 0

    def __init__(
        self, clients: list[Device], listener: Device, factory: Device, encoder: CachedEncoder
    ) -> None:
        self.clients = clients
        self.listener = listener
        self._factory = factory
        self._encoder = encoder
        self._heard = False

    @property
    def bytes_sent(self) -> int:
        return sum(client.status().bytes_sent for client in self.clients)

    @property
    def bytes_received(self) -> int:
        return sum(client.status().bytes_received for client in self.clients)

    def begin(self, base: Images) -> None:
        teach(self._factory, base)
        self._factory.sync()
        self.merge()

    def learn(self, client: int, lessons: Images) -> None:
        teach(self.clients[client], lessons)

    def merge(self) -> None:
        # The last to upload gets everything at once. The others come back for what they missed.
        for client in (*self.clients, *self.clients[:-1]):
            client.sync()
        self._heard = False

    def predict(
        self, client: int | None, paths: Sequence[Path], labels: Collection[str] | None = None
    ) -> list[str | None]:
        if client is None and not self._heard:
            self.listener.sync()
            self._heard = True
        device = self.listener if client is None else self.clients[client]
        return answers(device, self._encoder, paths, labels)


@contextmanager
def running_fleet(encoder: CachedEncoder, *, clients: int, plain: bool) -> Iterator[Fleet]:
    with TemporaryDirectory() as folder, ExitStack() as stack:
        server = stack.enter_context(running_server(Path(folder) / "server"))
        devices = [
            stack.enter_context(lone_device(encoder, plain=plain)) for _ in range(clients + 2)
        ]
        for device in devices:
            device.join(server.url)
        yield Fleet(devices[2:], devices[0], devices[1], encoder)


@contextmanager
def lone_device(encoder: CachedEncoder, *, plain: bool) -> Iterator[Device]:
    """`plain` is the paper's method: only means travel, and the distance is Euclidean."""
    with TemporaryDirectory() as home, device_with(Path(home), encoder) as device:
        if plain:
            device.configure(share_spread=False, classifier="euclidean")
        yield device


def teach(device: Device, lessons: Images) -> None:
    for label, paths in lessons.items():
        device.learn(label, paths)


def answers(
    device: Device,
    encoder: CachedEncoder,
    paths: Sequence[Path],
    labels: Collection[str] | None = None,
) -> list[str | None]:
    vectors = encoder.vectors(paths)
    return [device.classify(vector, labels=labels, threshold=0).label for vector in vectors]
