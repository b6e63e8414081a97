"""Which copy of the default encoder a home wants: the one that is set, or else the quickest."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from edge_sdk.base.json_files import read_record, write_record
from edge_sdk.base.machine import processor_features
from edge_sdk.base.room import NoRoomError
from edge_sdk.encoder.default.catalogue import PRECISIONS, DefaultPrecision
from edge_sdk.encoder.preprocess import prepare, probe_picture
from edge_sdk.encoder.runtime import Encoder, candidates
from edge_sdk.errors import EdgeError, EncoderError
from edge_sdk.home.spaces.files import Runtime
from edge_sdk.store import Store
from edge_sdk.store.layout import Home

_MOST_RUNS, _MOST_TIMING_S = 5, 1.0


class Choice:
    """The copies are timed once for each provider, and again on another kind of processor."""

    def __init__(self, home: Home, store: Store, runtime: Runtime) -> None:
        self._record = home.cache / "precision.json"
        self._store = store
        self._runtime = runtime

    def for_this_process(self) -> DefaultPrecision | None:
        """None until the copies have been timed."""
        return self._setting() or self._decided().get(self.provider())

    def for_the_home(self) -> DefaultPrecision | None:
        """That of the first provider that was timed."""
        return self._setting() or next(iter(self._decided().values()), None)

    def provider(self) -> str:
        return str(candidates(self._runtime.provider, self._runtime.provider_options or {})[0])

    def decide(self, write: Callable[[DefaultPrecision], Path]) -> DefaultPrecision:
        """Time one copy after the other, so that only one is in memory."""
        seconds, failures = {}, []
        for precision in PRECISIONS:
            try:
                seconds[precision] = seconds_a_picture(write(precision), self._runtime)
            except (EncoderError, NoRoomError) as error:
                failures.append(error)
        if not seconds:
            raise failures[0]
        quickest = min(seconds, key=seconds.__getitem__)
        decided = {**self._decided(), self.provider(): quickest}
        write_record(self._record, processor=processor_features(), quickest=decided)
        return quickest

    def _setting(self) -> DefaultPrecision | None:
        with self._store.reading():
            setting = self._store.settings.get().precision
        return None if setting == "auto" else setting

    def _decided(self) -> dict[str, DefaultPrecision]:
        with suppress(EdgeError, OSError):
            record = read_record(self._record)
            if record and record.get("processor", str) == processor_features():
                decided = record.get("quickest", dict).items()
                return {provider: one for provider, one in decided if one in PRECISIONS}
        return {}


def seconds_a_picture(file: Path, runtime: Runtime) -> float:
    """On the CPU this counts one thread's own time, which other programs' load does not change."""
    encoder = Encoder.open(file, **runtime._replace(threads=1)._asdict(), patches=None)
    clock = time.thread_time if encoder.provider == "cpu" else time.perf_counter
    tensor, times = prepare(probe_picture(), encoder.info.preprocessing), list[float]()
    while len(times) < _MOST_RUNS and sum(times) < _MOST_TIMING_S:
        started = clock()
        encoder.run(tensor)
        times.append(clock() - started)
    return min(times)
