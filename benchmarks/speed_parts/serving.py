"""`edge-sdk serve`, as a process of its own: what HTTP adds, a crowd, and a large home."""

import json
import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from io import BytesIO
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import psutil

from benchmarks.speed_parts.measuring import Figure, interleave
from benchmarks.speed_parts.setting import SUBJECTS, Setting, tiles, write_classes
from edge_sdk.encoder.metadata import read_info
from edge_sdk.web.serving import TOKEN_VARIABLE

CLIENTS = 32
_FRAME = (640, 480)

Ask = Callable[..., Any]


def against_a_call(setting: Setting) -> Iterator[Figure]:
    encoder = setting.default_encoder(precision="int8")
    frames = {subject: setting.jpeg(subject, _FRAME).read_bytes() for subject in SUBJECTS}
    with setting.taught_device("home", encoder) as device, _served(setting) as (ask, server):
        contestants = {
            "call": partial(device.predict, frames["coffee"]),
            "http": partial(ask, "/v1/predict", frames["coffee"]),
        }
        times = interleave(contestants, setting.count(400))
        yield Figure("device.predict on a 640 x 480 JPEG", times.median("call"), "ms")
        yield Figure("added by HTTP", 100 * (times.ratio("http", "call") - 1), "%", at_most=10)

        def is_right(subject: str) -> bool:
            return bool(ask("/v1/predict", frames[subject])["label"] == subject)

        subjects, answers, sizes = SUBJECTS * setting.count(64, least=8), list[bool](), []
        with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(CLIENTS) as crowd:

            def work(clients: ThreadPoolExecutor) -> None:
                answers.extend(clients.map(is_right, subjects))
                sizes.append(server.memory_info().rss / 1e6)

            pools = {"one": partial(work, one), "crowd": partial(work, crowd)}
            rates = interleave(pools, setting.count(5))
    yield Figure("one client", 1000 * len(subjects) / rates.median("one"), "a second")
    yield Figure(f"{CLIENTS} clients", rates.ratio("one", "crowd"), "times that", at_least=0.9)
    yield Figure(f"right of {len(answers):,}", 100 * float(np.mean(answers)), "%", at_least=100)
    stages = {"one client": sizes[0], "the first crowd": sizes[1], "the last": sizes[-1]}
    for stage, size in stages.items():
        yield Figure(f"the server's memory after {stage}", size, "MB")


def in_a_large_home(setting: Setting) -> Iterator[Figure]:
    """What the page asks for, each time just after a lesson, when nothing is cached."""
    encoder, shots = setting.small_encoder(), count()
    with setting.open_device("home", encoder) as device:
        classes = range(setting.count(10_000))
        device.unpack(write_classes(setting.scratch / "pack", read_info(encoder), classes))
        device.learn("many", [tiles(0, shot) for shot in range(setting.count(1000))])
    with _served(setting) as (ask, _):

        def teach() -> None:
            tiles(1, next(shots)).save(content := BytesIO(), "PNG")
            ask("/v1/examples?class=new", content.getvalue())

        asking = {
            "the page's state": "/page/state",
            "a search of the classes": "/v1/classes?search=99&limit=20",
            "a page of a class's pictures": "/v1/examples?class=many&offset=480&limit=48",
            "the advice": "/v1/review?limit=5",
        }
        yield Figure("a lesson", interleave({"": teach}, 5).median(""), "ms")
        for name, path in asking.items():
            teach()
            start = time.perf_counter()
            ask(path)
            yield Figure(name, 1000 * (time.perf_counter() - start), "ms")


@contextmanager
def _served(setting: Setting) -> Iterator[tuple[Ask, psutil.Process]]:
    """Each thread that asks keeps a connection of its own."""
    token, own = secrets.token_hex(), threading.local()
    command = [sys.executable, "-m", "edge_sdk", "serve", "--listen", "127.0.0.1:0"]
    command += ["--home", str(setting.scratch / "home"), "--threads", str(setting.threads)]
    command += ["--provider", "cpu"]
    environment = {**os.environ, TOKEN_VARIABLE: token}
    with ExitStack() as stack:
        pipes: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        server = stack.enter_context(psutil.Popen(command, env=environment, text=True, **pipes))
        stack.callback(server.terminate)
        host = urlsplit(server.stdout.readline().split()[-1]).netloc

        def ask(path: str, body: bytes | None = None) -> Any:
            if not hasattr(own, "connection"):
                own.connection = stack.enter_context(closing(HTTPConnection(host)))
            headers = {"Authorization": f"Bearer {token}"}
            own.connection.request("POST" if body else "GET", path, body, headers)
            answer = json.load(response := own.connection.getresponse())
            if response.status >= 400:
                raise RuntimeError(answer["error"])
            return answer

        yield ask, server
