"""Times an encoder on this machine, with each provider and thread count that is worth a try."""

import multiprocessing
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from edge_sdk.base.heap import take_charge
from edge_sdk.base.machine import usable_cores
from edge_sdk.encoder.preprocess import probe_picture
from edge_sdk.encoder.runtime import Encoder, candidates
from edge_sdk.errors import EncoderError

FRAME_SIZE = (640, 480)
_WARM_UPS, _LEAST_RUNS = 2, 5
# A setting with fewer threads wins if it is no slower than this: the app needs cores too.
_AS_GOOD = 1.1


@dataclass(frozen=True)
class Trial:
    """Arguments for `Device.open`, and once it is measured, its figures or its `error`."""

    provider: str
    provider_options: Mapping[str, str]
    threads: int | None
    latency_ms: float | None = None
    """The median time from a frame to its vector."""
    latency_p95_ms: float | None = None
    cpu_ms: float | None = None
    """Processor time a frame, over all threads."""
    start_s: float | None = None
    peak_memory_mb: float | None = None
    """Of the whole process, without an accelerator's own memory. Unknown on Windows."""
    error: str | None = None
    precision: str | None = None
    """Of the copy that was timed."""


def plan_trials(provider: str, options: Mapping[str, str], threads: int | None) -> list[Trial]:
    """Raises `EncoderError` if no installed provider honours `provider`."""
    trials: list[Trial] = []
    for found in candidates(provider, options):
        chosen = dict(options)
        if found.name == "openvino" and found.hardware:  # One name for three kinds of hardware.
            chosen.setdefault("device_type", found.hardware.upper())
        varied = threads is None and found.hardware == "cpu"
        counts: Sequence[int | None] = thread_counts(usable_cores()) if varied else [threads]
        trials += [Trial(found.name, chosen, count) for count in counts]
    return trials


def thread_counts(cores: int) -> list[int]:
    """Powers of two, half of the cores (for slow cores or hyperthreads), and all of them."""
    return sorted({2**power for power in range(cores.bit_length())} | {cores // 2 or 1, cores})


def measure(trial: Trial, encoder: Path, *, duration_s: float, cache_dir: Path | None) -> Trial:
    """In a new process, so that the memory is this trial's alone and a crash ends only it."""
    context = multiprocessing.get_context("spawn")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_report, args=(writer, trial, encoder, duration_s, cache_dir))
    with reader:
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Inherited, so Ctrl-C is ours.
        try:
            with writer:
                child.start()
        finally:
            signal.signal(signal.SIGINT, handler)
        try:
            measured: Trial = reader.recv()
        except EOFError:
            measured = replace(trial, error="It crashed, or ran out of memory.")
        finally:
            child.kill()
            child.join()
    return measured


def best_of(trials: Sequence[Trial]) -> Trial | None:
    """The one with the fewest threads among those about as quick as the quickest."""
    timed = [(trial.latency_ms, trial) for trial in trials if trial.latency_ms is not None]
    limit = _AS_GOOD * min((ms for ms, _ in timed), default=0)
    close = [trial for ms, trial in timed if ms <= limit]
    return min(close, key=lambda trial: (trial.threads or 0, trial.latency_ms), default=None)


def _report(
    to: Connection, trial: Trial, path: Path, duration_s: float, cache_dir: Path | None
) -> None:
    try:
        to.send(_measure_here(trial, path, duration_s, cache_dir))
    except EncoderError as error:
        to.send(replace(trial, error=str(error)))


def _measure_here(trial: Trial, path: Path, duration_s: float, cache_dir: Path | None) -> Trial:
    take_charge()
    started = time.perf_counter()
    encoder = Encoder.open(
        path,
        provider=trial.provider,
        provider_options=trial.provider_options,
        threads=trial.threads,
        cache_dir=cache_dir,
    )
    start_s = time.perf_counter() - started
    frame = np.asarray(probe_picture().resize(FRAME_SIZE))
    for _ in range(_WARM_UPS):
        encoder.embed(frame)
    cpu_before, ticks = time.process_time(), [time.perf_counter()]
    while len(ticks) <= _LEAST_RUNS or ticks[-1] - ticks[0] < duration_s:
        encoder.embed(frame)
        ticks.append(time.perf_counter())
    cpu_s = (time.process_time() - cpu_before) / (len(ticks) - 1)
    median, p95 = 1000 * np.percentile(np.diff(ticks), [50, 95])
    return replace(
        trial,
        latency_ms=float(median),
        latency_p95_ms=float(p95),
        cpu_ms=1000 * cpu_s,
        start_s=start_s,
        precision=encoder.info.precision,
        peak_memory_mb=_peak_memory_mb(),
    )


def _peak_memory_mb() -> float | None:
    if sys.platform == "linux":  # Here `getrusage` would count the parent's peak too.
        status = Path("/proc/self/status").read_bytes()
        return int(status.partition(b"VmHWM:")[2].split()[0]) * 1024 / 1e6
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return None
