"""Real devices and servers behind slow and broken links. See docs/benchmarks/fleet.md."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import count
from math import inf
from pathlib import Path
from typing import Any

from edge_sdk.cli.console import command

sys.path.insert(0, str(Path(__file__).parents[1]))
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from benchmarks.local_fleet import running_server
from benchmarks.throttle import Throttle
from edge_sdk import Device
from edge_sdk.cli.console import JsonFlag, note, say_json, say_table
from tests.encoders import picture, write_tiny_encoder

_DIMENSIONS, _FLEET_CLASSES, _OWN_CLASSES, _SHOTS = 384, 60, 10, 5
_ENCODER_BALLAST_BYTES = 400_000
_LIMIT_S = 900
_SIDE_BY_SIDE = 4
_IN_THE_BACKGROUND = """if True:
    import sys
    from edge_sdk import Device
    with Device.open(sys.argv[1]) as device:
        device.start_sync()
        device.sync()
"""


@dataclass(frozen=True)
class Trial:
    load: str
    """`classes`, `busy` for the same while the fleet keeps learning, or `encoder`."""
    way: str = "sync"
    bytes_per_s: float = inf
    delay_s: float = 0.0
    cut_every_s: float | None = None

    @property
    def link(self) -> str:
        if self.bytes_per_s == inf:
            return "fast"
        cuts = f", cut every {self.cut_every_s:g} s" if self.cut_every_s else ""
        return f"{self.bytes_per_s / 1000:g} kB/s{cuts}"


TRIALS = [
    Trial("classes"),
    Trial("classes", "sync", 20_000, 0.6),
    Trial("classes", "sync", 2500, 0.6),
    Trial("classes", "join", 2500, 0.6),
    Trial("classes", "start_sync", 2500, 0.6),
    Trial("classes", "sync", 2500, 0.6, 60),
    Trial("classes", "sync", 1000, 0.6, 30),
    Trial("busy", "sync", 2500, 0.6),
    Trial("encoder"),
    Trial("encoder", "sync", 2500, 0.6, 60),
]


def _teach(device: Device, kind: int, shots: Iterable[int] = range(_SHOTS)) -> None:
    pictures = [picture(kind, shot) for shot in shots]  # type: ignore[no-untyped-call]
    device.learn(f"class {kind}", pictures)


def _prepare(folder: Path) -> None:
    """The homes that each trial copies: a teacher, a newcomer, and the two servers."""
    wide = write_tiny_encoder(folder / "wide.onnx", dimensions=_DIMENSIONS)
    with Device.open(folder / "device", encoder=wide) as device:
        for kind in range(_FLEET_CLASSES, _FLEET_CLASSES + _OWN_CLASSES):
            _teach(device, kind)
    with (
        running_server(folder / "classes") as server,
        Device.open(folder / "teacher", encoder=wide) as teacher,
    ):
        for kind in range(_FLEET_CLASSES):
            _teach(teacher, kind)
        teacher.join(server.url)
        teacher.sync()
    small = write_tiny_encoder(folder / "small.onnx", ballast_bytes=_ENCODER_BALLAST_BYTES)
    with running_server(folder / "encoder") as server:
        stage = ["-m", "broker_server", "rollout", "stage", str(small), "--home", str(server.home)]
        subprocess.run([sys.executable, *stage], check=True, capture_output=True)


@contextmanager
def _kept_busy(home: Path, url: str) -> Iterator[None]:
    """Three classes gain examples, in turn, five times a second."""
    stop = threading.Event()

    def keep_teaching() -> None:
        for lesson in count():
            if stop.wait(0.2):
                return
            _teach(teacher, lesson % 3, [_SHOTS + lesson])

    with Device.open(home, threads=1) as teacher, ThreadPoolExecutor(1) as pool:
        teacher.join(url)
        teacher.start_sync()
        teaching = pool.submit(keep_teaching)
        try:
            yield
        finally:
            stop.set()
            teaching.result()


def _measure(trial: Trial, prepared: Path, folder: Path) -> dict[str, Any]:
    home, has_classes = folder / "device", trial.load != "encoder"
    shutil.copytree(prepared / ("classes" if has_classes else "encoder"), folder / "server")
    if has_classes:
        shutil.copytree(prepared / "device", home)
    with ExitStack() as held:
        url = held.enter_context(running_server(folder / "server")).url
        if trial.load == "busy":
            teacher = shutil.copytree(prepared / "teacher", folder / "teacher")
            held.enter_context(_kept_busy(teacher, url))
        link = Throttle(
            url, bytes_per_s=trial.bytes_per_s, delay_s=trial.delay_s, cut_every_s=trial.cut_every_s
        )
        held.enter_context(closing(link))
        if trial.way != "join":
            with Device.open(home) as device:
                device.join(link.url)
        words = {
            "join": ["-m", "edge_sdk", "join", link.url, "--home"],
            "sync": ["-m", "edge_sdk", "sync", "--home"],
            "start_sync": ["-c", _IN_THE_BACKGROUND],
        }[trial.way]
        started = time.monotonic()
        ended = subprocess.run(
            [sys.executable, *words, home], capture_output=True, text=True, timeout=_LIMIT_S
        )
        seconds, cuts = time.monotonic() - started, link.cuts
    with Device.open(home) as device:
        status = device.status()
    if has_classes:
        arrived = (status.classes, status.queued) == (_FLEET_CLASSES + _OWN_CLASSES, 0)
    else:
        arrived = any(home.glob("encoders/*.onnx"))
    if ended.stderr:
        note(f"{trial.load}, {trial.way}, {trial.link}: {ended.stderr.strip()}")
    return {
        "load": trial.load,
        "way": trial.way,
        "link": trial.link,
        "finished": arrived and not ended.returncode and status.last_sync is not None,
        "seconds": round(seconds, 1),
        "bytes": link.bytes_up + link.bytes_down,
        "cuts": cuts,
    }


@command()
def main(as_json: JsonFlag = False) -> None:
    """Run the trials, which takes about ten minutes. Exits 1 if one fails."""
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(_SIDE_BY_SIDE) as pool:
        folder = Path(name)
        _prepare(folder)
        running = [pool.submit(_measure, t, folder, folder / str(n)) for n, t in enumerate(TRIALS)]
        rows = [one.result() for one in running]
    fast = {row["load"]: row["bytes"] for row in rows if row["link"] == "fast"}
    for row in rows:
        row["bytes_ratio"] = round(row["bytes"] / fast.get(row["load"], fast["classes"]), 2)
    if as_json:
        say_json({"trials": rows})
    else:
        say_table(tuple(rows[0]), (tuple(row.values()) for row in rows))
    sys.exit(not all(row["finished"] for row in rows))


if __name__ == "__main__":
    main()
