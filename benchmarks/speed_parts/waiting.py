"""Does a prediction wait for learning, or for the network?

A busy machine slows everything on it, so each prediction's time is taken apart: running, queueing
for a core (from the kernel's schedstat), and the rest, in which it was blocked by a lock, the GIL
or the disk. The encoder has one thread here, so that the predicting thread does all of the work.
"""

import itertools
import multiprocessing
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from multiprocessing.process import BaseProcess
from multiprocessing.synchronize import Event
from pathlib import Path

import numpy as np

from benchmarks.local_fleet import running_server
from benchmarks.speed_parts.measuring import Figure
from benchmarks.speed_parts.setting import SHOTS, Setting, photo, tiles, write_classes
from edge_sdk import Device
from edge_sdk.encoder.metadata import read_info

_STRETCHES = 4
_PAUSE_BETWEEN_CLASSES_S = 0.2
_SETTLING_S = 1.5


def under_load(setting: Setting, *, classes: int, sync_elsewhere: bool) -> Iterator[Figure]:
    """Calm stretches alternate with ones in which a thread teaches, and so does another device."""
    setting, classes = replace(setting, threads=1), setting.count(classes)
    encoder = setting.default_encoder(precision="int8")
    frame = np.asarray(photo("coffee", (640, 480)))
    spawn = multiprocessing.get_context("spawn")
    busy, done, ready = spawn.Event(), spawn.Event(), spawn.Event()
    times: dict[str, list[tuple[float, float]]] = {"calm": [], "busy": []}
    with ExitStack() as stack:
        server = stack.enter_context(running_server(setting.scratch / "server"))
        device = stack.enter_context(setting.open_device("home", encoder))
        device.join(server.url, name="device")
        workers: list[BaseProcess | threading.Thread] = [
            spawn.Process(target=_peer, args=(setting, server.url, classes, ready, busy, done)),
            threading.Thread(target=_while_busy, args=(partial(_teach, device), busy, done)),
        ]
        if sync_elsewhere:
            workers.append(spawn.Process(target=_follow, args=(setting.scratch / "home", done)))
        else:
            device.start_sync()
        for worker in workers:
            worker.start()
            stack.callback(worker.join)
        stack.callback(done.set)
        if not ready.wait(600):
            raise RuntimeError("The other device did not get its classes to the server.")
        device.sync()
        device.warm_up()
        for state in ["calm", "busy"] * _STRETCHES:
            (busy.set if state == "busy" else busy.clear)()
            time.sleep(_SETTLING_S * min(setting.scale, 1))
            count = setting.count(75 if state == "busy" else 25)
            times[state] += [time_apart(partial(device.predict, frame)) for _ in range(count)]
        known = device.classes()
    taught = sum(one.local_count > 0 for one in known)
    yield Figure("classes taught by a thread meanwhile", taught, "classes")
    yield Figure("classes that arrived meanwhile", len(known) - taught - classes, "classes")
    for state, pairs in times.items():
        wall, blocked = np.array(pairs).T
        for name, values, percent in (("p50", wall, 50), ("p99", wall, 99)):
            yield Figure(f"{state}, {name}", float(np.percentile(values, percent)), "ms")
        yield Figure(f"{state}, time blocked, p99", float(np.percentile(blocked, 99)), "ms")
        yield Figure(f"{state}, time blocked, longest", float(blocked.max()), "ms")


def time_apart(work: Callable[[], object]) -> tuple[float, float]:
    """Milliseconds in all, and of those, the ones spent neither on a core nor queueing for one."""

    def clocks() -> tuple[float, float]:
        queued_s = int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9
        return time.perf_counter(), time.thread_time() + queued_s

    start = clocks()
    work()
    wall, unblocked = (1000 * (end - begin) for end, begin in zip(clocks(), start, strict=True))
    return wall, max(wall - unblocked, 0)


def _while_busy(work: Callable[[int], object], busy: Event, done: Event) -> None:
    numbers = itertools.count()
    while not done.is_set():
        if busy.wait(0.1):
            work(next(numbers))


def _teach(device: Device, number: int) -> None:
    device.learn(f"taught {number}", [tiles(number, shot, 480) for shot in range(SHOTS)])


def _peer(setting: Setting, url: str, classes: int, ready: Event, busy: Event, done: Event) -> None:
    """Uploads the fleet's first classes, then a few new ones a second. It runs no encoder."""
    info, pack = read_info(setting.default_encoder()), setting.scratch / "pack"

    def share(name: str, numbers: range) -> None:
        with Device.open(setting.scratch / name) as device:
            device.unpack(write_classes(pack, info, numbers))
            device.join(url, name=name)
            device.sync()

    def one_more(number: int) -> None:
        share("peer", range(classes + number, classes + number + 1))
        time.sleep(_PAUSE_BETWEEN_CLASSES_S)

    share("peer", range(classes))
    ready.set()
    _while_busy(one_more, busy, done)


def _follow(home: Path, done: Event) -> None:
    with Device.open(home) as device:
        device.start_sync()
        done.wait()
