"""What is done to the fleet, and measured."""

import asyncio
import random
import signal
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from benchmarks.crowd.client import Client
from benchmarks.crowd.device import LightDevice
from benchmarks.crowd.stage import Stage, until
from benchmarks.crowd.truth import SPACE, Truth
from benchmarks.local_fleet import ServerProcess

CLASSES = 100
CONTRIBUTIONS_EACH = 5
_SAMPLE_S = 2.0
_FROZEN_S = 0.5
_BARE_IN_FLIGHT = 100
_BROADCASTS, _BROADCAST_TIMEOUT_S = 5, 60.0

Figures = dict[str, float | None]


def lessons(truth: Truth, count: int, size: int) -> list[list[bytes]]:
    """Contributions to the classes in turn, so that every commit changes as many as it can."""
    first = sum(truth.counts.values())
    bodies = [truth.contribution(f"class {(first + n) % CLASSES}") for n in range(count * size)]
    return [bodies[start : start + size] for start in range(0, len(bodies), size)]


async def bare_rate(stage: Stage, payload: bytes) -> float:
    """Messages a second from a device's account to a worker's, with no server behind it."""
    url, heard, going = stage.witness_url, 0, True
    topic = url.topics.up(url.username or "")

    def on_message(_: bytes) -> None:
        nonlocal heard
        heard += 1
        if going:
            sender.publish(topic, payload)

    sender = await Client.connect(url, [url.topics.head("+")], lambda _: None)
    receiver = await Client.connect(stage.worker_url, [url.topics.up("+")], on_message)
    for _ in range(_BARE_IN_FLIGHT):
        sender.publish(topic, payload)
    started = time.monotonic()
    await asyncio.sleep(_SAMPLE_S)
    going, rate = False, heard / (time.monotonic() - started)
    sender.close()
    receiver.close()
    return rate


async def storm(
    devices: Sequence[LightDevice], truth: Truth, victim: ServerProcess | None, timeout_s: float
) -> Figures:
    """All teach at once. The victim is killed when a third of them have been acknowledged."""
    taught = lessons(truth, len(devices), CONTRIBUTIONS_EACH)
    started = time.monotonic()
    for device, lesson in zip(devices, taught, strict=True):
        device.teach([lesson])
    if victim:
        third = len(devices) / 3
        await until(lambda: sum(bool(d.acknowledged_at) for d in devices) > third, timeout_s, 0.01)
        # Frozen first, so that it is sure to take requests with it.
        victim.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(_FROZEN_S)
        victim.process.kill()
    settled = await settle(devices, truth, started + timeout_s - time.monotonic())
    return {
        "stored_s": max(device.acknowledged_at for device in devices) - started
        if settled
        else None,
        "converged_s": time.monotonic() - started if settled else None,
        "repeated_requests": sum(device.repeats for device in devices),
        "sent_bytes_per_device": np.mean([device.client.sent for device in devices]).item(),
        "received_bytes_per_device": np.mean([d.client.received for d in devices]).item(),
    }


async def settle(devices: Sequence[LightDevice], truth: Truth, timeout_s: float) -> bool:
    """Wait until every device is idle, and holds what the first one does, which lacks nothing."""

    def settled() -> bool:
        first = devices[0].replica.held
        return (
            all(
                one.conversation.finished
                and not one.replica.has_unsent()
                and one.replica.held is first
                for one in devices
            )
            and not truth.judge(body for _, body in first.prototypes.values())[0]
        )

    return await until(settled, timeout_s, 0.2)


def verdict(devices: Sequence[LightDevice], truth: Truth) -> Counter[str]:
    """The worst of the sets that the devices hold."""
    sets = [[b for _, b in held.prototypes.values()] for held in {d.replica.held for d in devices}]
    lost, doubled = np.max([truth.judge(bodies) for bodies in sets], axis=0).tolist()
    cut_off = sum(one.client.lost for one in devices)
    return Counter(lost=lost, doubled=doubled, other_sets=len(sets) - 1, disconnected=cut_off)


async def visibility(
    devices: Sequence[LightDevice],
    truth: Truth,
    witnessed: dict[str, float],
    probes: int,
    timeout_s: float,
) -> Figures:
    """New classes, two a second at random: the p95 of the time until they are on the devices."""
    chance, sent_at = random.Random(0), {}
    exchanges = sum(device.conversation.exchanges for device in devices)
    metrics = sum(device.replica.metrics_fetched for device in devices)
    due_at = started = time.monotonic()
    processor_s = time.process_time()
    for number in range(probes):
        label = f"new {number}"
        sent_at[label] = due_at  # If the crowd is too busy to send it on time, that counts.
        chance.choice(devices).teach([[truth.contribution(label)]])
        due_at += chance.expovariate(2)
        await asyncio.sleep(due_at - time.monotonic())
    busy = (time.process_time() - processor_s) / (time.monotonic() - started)
    logs = [witnessed, *(device.learned_at for device in devices)]
    if not await until(lambda: all(sent_at.keys() <= log.keys() for log in logs), timeout_s):
        return {"visible_p95_s": None}
    delays = [[log[label] - sent for log in logs] for label, sent in sent_at.items()]
    half, most, last = np.percentile(np.percentile(delays, [50, 99, 100], axis=1), 95, axis=1)
    return {
        "visible_p95_s": float(last),
        "visible_on_half_p95_s": float(half),
        "visible_on_99_percent_p95_s": float(most),
        "crowd_core_share": busy,
        "syncs_meanwhile": sum(device.conversation.exchanges for device in devices) - exchanges,
        "metrics_meanwhile": sum(one.replica.metrics_fetched for one in devices) - metrics,
    }


async def bare_broadcast(stage: Stage, devices: Sequence[LightDevice], size: int) -> float:
    """The floor: seconds until one message is on every device, with no server behind it."""
    sender = await Client.connect(
        stage.worker_url, [stage.worker_url.topics.up("+")], lambda _: None
    )
    times, heard = [], list[float]()
    with ExitStack() as undo:
        for device in devices:
            undo.callback(setattr, device.client, "on_message", device.client.on_message)
            device.client.on_message = lambda _: heard.append(time.monotonic())
        for _ in range(_BROADCASTS):
            heard.clear()
            started = time.monotonic()
            sender.publish(stage.worker_url.topics.head(SPACE.id), bytes(size))
            await until(lambda: len(heard) >= len(devices), _BROADCAST_TIMEOUT_S)
            times.append(max(heard) - started)
            await asyncio.sleep(times[-1])  # The acknowledgements drain.
    sender.close()
    return float(np.median(times))


async def throughput(
    devices: Sequence[LightDevice], truth: Truth, total: int, size: int, timeout_s: float
) -> float:
    """Contributions acknowledged a second, while every device sends `size` after `size`."""
    taught = lessons(truth, total // size, size)
    before, shared = sum(device.replica.acknowledged for device in devices), iter(taught)

    def done() -> int:
        return sum(device.replica.acknowledged for device in devices) - before

    started = time.monotonic()
    for device in devices:
        device.teach(shared)
    await until(lambda: done() >= len(taught) * size, timeout_s, 0.01)
    return done() / (time.monotonic() - started)


async def routine_rate(devices: Sequence[LightDevice]) -> float:
    """Syncs a second that bring nothing and take nothing, as every device makes now and then."""
    before, started = sum(device.conversation.exchanges for device in devices), time.monotonic()
    for device in devices:
        device.restless = True
        device.teach([])
    await asyncio.sleep(_SAMPLE_S)
    for device in devices:
        device.restless = False
    done = sum(device.conversation.exchanges for device in devices) - before
    return done / (time.monotonic() - started)
