"""A whole fleet on loopback: does it lose or double anything, and how fast is it?

For Linux. docs/benchmarks/fleet.md has the method and the figures.
"""

import asyncio
import gc
import os
import resource
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import psutil
from typer import Option

from edge_sdk.cli.console import Failure, command

sys.path.insert(0, str(Path(__file__).parents[1]))
# As in deploy/: each process computes on one core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from benchmarks.crowd import trials
from benchmarks.crowd.stage import Stage
from benchmarks.crowd.truth import Truth
from benchmarks.crowd.witness import witness
from benchmarks.services import Postgres
from edge_sdk.cli.console import JsonFlag, note, say_fields, say_json

# Enough that some requests are always waiting, and too few for any to be turned away.
_SENDERS = 400
_SPARE_FILES = 200
_ONE_CLASS_BYTES = 950


@dataclass
class Run:
    folder: Path
    postgres: Postgres | None
    deadline: float
    figures: trials.Figures = field(default_factory=dict)
    faults: Counter[str] = field(default_factory=Counter)

    @property
    def left_s(self) -> float:
        return self.deadline - time.monotonic()

    async def whole_fleet(self, count: int, workers: int, probes: int) -> None:
        note(f"Enrolling and connecting {count:,} devices.")
        truth = Truth()
        with Stage(self.folder / "fleet", count, self.postgres) as stage:
            if self.postgres:
                payload = Truth().contribution("class 0")
                self.figures["broker_messages_per_s"] = await trials.bare_rate(stage, payload)
                async with stage.crowd() as devices:
                    floor_s = await trials.bare_broadcast(stage, devices, _ONE_CLASS_BYTES)
                self.figures["broker_broadcast_s"] = floor_s
            for _ in range(workers):
                stage.start_worker()
            # Before the crowd, since paho needs file descriptors with low numbers.
            seen = stage.enter_context(witness(self.folder / "witness", stage.witness_url))
            async with stage.crowd() as devices:
                note("All teach at once" + (", and a worker is killed." if workers > 1 else "."))
                victim = stage.workers[-1] if workers > 1 else None
                self.figures |= await trials.storm(devices, truth, victim, self.left_s)
                note("New classes spread.")
                self.figures |= await trials.visibility(devices, truth, seen, probes, self.left_s)
                await trials.settle(devices, truth, self.left_s)
                self.faults.update(trials.verdict(devices, truth))
                self._note_memory(stage)

    async def one_worker(self, history: int) -> None:
        truth, each = Truth(1), trials.CONTRIBUTIONS_EACH
        # The middle of the last step has ten times the history of the middle of the second.
        steps = [
            (None, history, each),
            ("contributions_per_s", history, each),
            ("contributions_per_s_one_a_request", history, 1),
            (None, history * 23 // 2, each),
            ("contributions_per_s_tenfold_history", history, each),
        ]
        with Stage(self.folder / "worker", min(_SENDERS, history // each), self.postgres) as stage:
            stage.start_worker()
            async with stage.crowd() as devices:
                for name, total, size in steps:
                    note(f"One worker merges {total:,} contributions, {size} to a request.")
                    rate = await trials.throughput(devices, truth, total, size, self.left_s)
                    self.figures |= {name: rate} if name else {}
                    await trials.settle(devices, truth, self.left_s)
                self.faults.update(trials.verdict(devices, truth))
                self.figures["routine_syncs_per_s"] = await trials.routine_rate(devices)

    def _note_memory(self, stage: Stage) -> None:
        self.figures["worker_peak_mb"] = _peak_mb(stage.workers[0].process.pid)
        self.figures["broker_peak_mb"] = _peak_mb(stage.broker.pid)
        if self.postgres:
            main = psutil.Process(self.postgres.process.pid)
            # The proportional size counts once the buffers that its processes share.
            sizes = [process.memory_full_info().pss for process in (main, *main.children())]
            self.figures["database_mb"] = sum(sizes) / 1e6


def _peak_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@command(help=__doc__)
def main(
    devices: Annotated[int, Option(min=2)] = 100,
    workers: Annotated[int, Option(min=1, max=16, help="Of several, one is killed.")] = 2,
    embedded: Annotated[
        bool, Option("--embedded", help="The embedded broker, SQLite and one worker.")
    ] = False,
    probes: Annotated[int, Option(min=1, help="New classes that are timed.")] = 40,
    history: Annotated[int, Option(min=100, help="Contributions before a rate is taken.")] = 3000,
    timeout_s: Annotated[float, Option("--timeout", help="Seconds before it gives up.")] = 480.0,
    as_json: JsonFlag = False,
) -> None:
    _allow_open_files(max(devices, _SENDERS) + _SPARE_FILES)
    gc.set_threshold(100_000)  # The crowd must not take the processor from the server.
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        postgres = None if embedded else stack.enter_context(closing(Postgres()))
        run = Run(Path(folder), postgres, time.monotonic() + timeout_s)
        asyncio.run(run.whole_fleet(devices, 1 if embedded else workers, probes))
        asyncio.run(run.one_worker(history))
    figures = {name: value and round(value, 3) for name, value in run.figures.items()}
    (say_json if as_json else say_fields)({"devices": devices, **run.faults, **figures})
    if any(run.faults.values()) or run.left_s < 0:
        raise Failure("The fleet did not settle on the true set in time.")


def _allow_open_files(needed: int) -> None:
    """For this process, and for the broker that inherits the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < needed:
        raise Failure(f"This needs {needed:,} open files; the limit is {hard:,}.")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, needed), hard))


if __name__ == "__main__":
    main()
