"""What open dashboard pages cost the worker beside them.

docs/benchmarks/fleet.md has the method and the figures.
"""

import http.client
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import numpy as np
from typer import Option

from broker_server.access import Access
from broker_server.dashboard import find_token, serve_dashboard
from broker_server.database import Database
from broker_server.home import ServerHome
from broker_server.plan.plans import Plans
from broker_server.vitals import Vitals
from broker_server.worker import Worker
from edge_sdk.cli.console import JsonFlag, command, note, say_fields, say_json
from edge_sdk.protocol.items.contribution import Batch, Contribution
from edge_sdk.protocol.items.spread import Spread
from edge_sdk.protocol.messages import SyncReply, SyncRequest
from edge_sdk.protocol.plan import Space

SPACE = Space("5f0c1e9a7b3d2c48", 384, normalised=True)
_GROUP = 500
_FAMILY = 40
_POLL_S = 2.0
# What one page on the classes and one on the devices ask for.
_FEEDS = ("summary", "map", "classes?sort=-examples", "summary", "devices?sort=-seen")

Group = list[tuple[str, bytes]]


def lessons(devices: int, classes: int) -> Iterator[Group]:
    """Endless groups of uploads, of five examples each. Classes come in families that are alike."""
    chance = np.random.default_rng(0)
    families = chance.normal(size=(classes // _FAMILY + 1, SPACE.dimensions))
    centres = families[np.arange(classes) // _FAMILY]
    centres += 0.7 * chance.normal(size=centres.shape)
    looks = chance.normal(size=(8, SPACE.dimensions))
    for first in count(0, _GROUP):
        group = []
        for number in range(first, first + _GROUP):
            which = number if number < classes else chance.integers(classes)
            mean = centres[which] + 0.2 * chance.normal(size=len(looks)) @ looks
            mean *= 0.9 / np.linalg.norm(mean)
            ids = tuple(chance.bytes(8) for _ in range(5))
            batch = Batch(chance.bytes(16), f"product {which}")
            part = Contribution(batch, SPACE.id, ids, mean.astype("<f2"), Spread(0.19))
            request = SyncRequest(
                chance.bytes(8),
                bytes(8),
                space=SPACE,
                items={"contributions": [part.encode()]},
                more=True,
            )
            group.append((f"till-{number % devices}", request.encode()))
        yield group


def merge(worker: Worker, group: Group) -> None:
    for _, reply in worker.answer(group, time.monotonic()):
        if not isinstance(reply, SyncReply) or any(reply.verdicts):
            raise RuntimeError(f"A contribution was not merged: {reply}")


def populate(home: ServerHome, worker: Worker, devices: int, classes: int) -> Iterator[Group]:
    """Enroll the devices, and teach each class about twice. Returns the lessons to come."""
    with ThreadPoolExecutor(64) as threads:  # So that the disk's flushes overlap.
        list(threads.map(Access(home.access).enroll, (f"till-{n}" for n in range(devices))))
    groups = lessons(devices, classes)
    for group in islice(groups, 1 + max(devices, 2 * classes) // _GROUP):
        merge(worker, group)
    worker.heads(time.time())
    return groups


def work(worker: Worker, groups: Iterator[Group], seconds: float) -> tuple[float, float]:
    """Merge flat out. Gives the rate, and the share of a core that the other threads took."""
    merged, busy_s, started = 0, 0.0, time.monotonic()
    others_s = time.process_time() - time.thread_time()
    while (elapsed := time.monotonic() - started) < seconds:
        group, began = next(groups), time.perf_counter()
        merge(worker, group)
        merged, busy_s = merged + len(group), busy_s + time.perf_counter() - began
    return merged / busy_s, (time.process_time() - time.thread_time() - others_s) / elapsed


def watch(url: str, token: str, feeds: list[str], seconds: float) -> list[list[float]]:
    """Poll as the page does, and return each feed's waits."""
    until = time.monotonic() + seconds

    def poll(feed: str) -> list[float]:
        waits, tag = list[float](), ""
        with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
            while len(waits) < 2 or time.monotonic() + _POLL_S < until:
                time.sleep(_POLL_S if waits else 0)
                began = time.perf_counter()
                headers = {"Authorization": f"Bearer {token}", "If-None-Match": tag}
                connection.request("GET", f"/api/{feed}", headers=headers)
                response = connection.getresponse()
                body, tag = response.read(), response.getheader("ETag", tag)
                if response.status >= 400:
                    raise RuntimeError(f"{feed}: {body!r}")
                waits.append(time.perf_counter() - began)
        return waits

    with ThreadPoolExecutor(len(feeds)) as threads:
        return list(threads.map(poll, feeds))


@command()
def main(
    devices: Annotated[int, Option(min=100)] = 10_000,
    classes: Annotated[int, Option(min=1)] = 10_000,
    seconds: Annotated[float, Option(min=0.1)] = 120,
    pairs: Annotated[int, Option(min=1, help="Of open pages.")] = 1,
    as_json: JsonFlag = False,
) -> None:
    """Merge as fast as one worker can, with pages open and, before and after, without."""
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as browser:
        home = ServerHome.create(Path(folder) / "server")
        with closing(Database.open(home)) as database:
            note(f"Enrolling {devices:,} devices, and teaching {classes:,} classes.")
            worker = Worker(database, Plans(home), Access(home.access))
            groups = populate(home, worker, devices, classes)
            with serve_dashboard(home, database, Vitals(), host="127.0.0.1", port=0) as url:
                browser.submit(time.sleep, 0).result()
                before, _ = work(worker, groups, seconds / 6)
                feeds = list(_FEEDS) * pairs
                watching = browser.submit(watch, url, find_token(home), feeds, seconds)
                watched, share = work(worker, groups, seconds)
                waits = watching.result()
                after, idle_share = work(worker, groups, seconds / 6)
    later = [wait for feed in waits for wait in feed[1:]]
    first = {name.partition("?")[0]: feed[0] for name, feed in zip(_FEEDS, waits, strict=False)}
    figures = {
        "watched_contributions_per_s": round(watched),
        "unwatched_contributions_per_s": round((before + after) / 2),
        "watched_cpu_share": round(share, 3),
        "unwatched_cpu_share": round(idle_share, 3),
        **{f"first_{name}_s": round(wait, 2) for name, wait in first.items()},
        "answer_median_ms": round(1000 * statistics.median(later), 1),
        "answer_p95_ms": round(1000 * float(np.percentile(later, 95)), 1),
    }
    (say_json if as_json else say_fields)(figures)


if __name__ == "__main__":
    main()
