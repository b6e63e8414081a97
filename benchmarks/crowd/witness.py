"""One whole `Device`, disk and all, among the light ones."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import cast

from benchmarks.crowd.truth import SPACE
from benchmarks.local_fleet import device_with
from edge_sdk.encoder.metadata import EncoderInfo
from edge_sdk.encoder.preprocess import Preprocessing
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.mqtt.url import FleetUrl

_LOOK_EVERY_S = 0.02
# The witness sees no image, so its encoder is a description alone.
_INFO = EncoderInfo(
    name="none",
    space=SPACE.id,
    dimensions=SPACE.dimensions,
    normalised=True,
    preprocessing=Preprocessing(size=1, resize=1, mean=(0, 0, 0), std=(1, 1, 1)),
    licence="",
    probe=(1,) * SPACE.dimensions,
)


@contextmanager
def witness(home: Path, url: FleetUrl) -> Iterator[dict[str, float]]:
    """Joins and syncs, and then notes when each class becomes known to the device."""
    learned_at: dict[str, float] = {}
    stop = threading.Event()

    def look() -> None:
        seen = None
        while not stop.wait(_LOOK_EVERY_S):
            with store.reading():
                generation = store.state.get().generation
            if generation != seen:  # Listing them each time would take a third of the crowd's core.
                seen = generation
                for known in device.classes():
                    learned_at.setdefault(known.label, time.monotonic())

    with device_with(home, cast(Encoder, SimpleNamespace(info=_INFO, provider="none"))) as device:
        store = device._store
        device.join(url.with_password())
        device.start_sync()
        device.sync()
        looking = threading.Thread(target=look)
        looking.start()
        try:
            yield learned_at
        finally:
            stop.set()
            looking.join()
