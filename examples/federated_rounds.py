"""Four gateways train the fleet's encoder together, and one of them is killed on the way.

The result is built and rolled out. A fifth device, whose classes nobody trained on, measures
its few-shot accuracy before and after. The images are made-up symbols, so nothing is downloaded.
Run it with `python examples/federated_rounds.py`; it needs the extras server and exporter.
"""

import io
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import typer
from PIL import Image, ImageDraw

from broker_server.cli import main as broker_server
from edge_sdk import Device
from edge_sdk.cli.console import say
from exporter.cli import main as exporter

GATEWAYS = {"north": range(9), "south": range(9, 18), "west": range(18, 27), "east": range(27, 36)}
EXAMPLES = 12
UNSEEN, SHOTS, TRIALS = range(100, 120), 3, 15
TRAINING = "--grey --rounds 5 --deadline 10 --epochs 2 --batch-size 16"
TRAINING += " --learning-rate 0.03 --augment affine --precision float16"


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home = ("--home", folder / "server")
        first, weights, second = (folder / n for n in ("1.onnx", "2.safetensors", "2.onnx"))

        def operator(*words: object) -> str:
            return run(broker_server, *words, *home)

        def report(command: str) -> Any:
            return json.loads(operator(command, "status", "--json"))

        run(exporter, "build", "conv4", "--grey", "--output", first)
        server = stack.enter_context(
            running("broker_server", "run", *home, "--listen", "127.0.0.1:0")
        )
        if not server.stdout or "ready" not in server.stdout.readline():
            raise SystemExit("The server did not start.")

        # These stand for the apps on the devices. Each holds its home's connection.
        apps = {}
        for name, kinds in {**GATEWAYS, "tester": UNSEEN}.items():
            app = apps[name] = stack.enter_context(Device.open(folder / name, encoder=first))
            for kind in kinds:
                shots = range(EXAMPLES if name in GATEWAYS else SHOTS)
                app.learn(f"symbol {kind}", [symbol(kind, shot) for shot in shots])
            app.join(operator("enroll", name).strip())
            app.start_sync()
        before = accuracy(apps)
        say(f"With the untrained encoder, {before:.1%} of the unseen symbols are recognised.")

        apps["east"].stop_sync()  # With no app running, the participant connects by itself.
        participants = {
            name: stack.enter_context(
                running("exporter", "federate", "--home", folder / name, "--threads", 1)
            )
            for name in GATEWAYS
        }
        wait_until(lambda: len(report("rounds")["participants"]) == len(GATEWAYS))
        operator("rounds", "start", "--strategy", "fusion-conv", *TRAINING.split())
        for _ in range(2):
            participants["east"].stdout.readline()  # type: ignore[union-attr]
        participants["east"].kill()
        say("east is killed after its second round.")
        operator("rounds", "result", "--wait", "--output", weights)
        for line in operator("rounds", "status").splitlines():
            say(f"  {line}")

        run(exporter, "build", "conv4", "--checkpoint", weights, "--output", second)
        apps["east"].start_sync()
        operator("rollout", "stage", second)
        wait_until(lambda: report("rollout")["devices_ready"] == len(apps))
        wait_until(lambda: not report("rollout")["obstacles"])
        operator("rollout", "activate")
        after = accuracy(apps)
        say(f"With the fleet's own encoder, {after:.1%} are.")


def accuracy(apps: dict[str, Device]) -> float:
    """The tester's, on new drawings of its own classes, once the fleet is in step."""
    for app in apps.values():
        app.sync()
    labels = {kind: f"symbol {kind}" for kind in UNSEEN}
    right = [
        apps["tester"].predict(symbol(kind, shot), labels=labels.values(), threshold=0).label
        == label
        for kind, label in labels.items()
        for shot in range(SHOTS, SHOTS + TRIALS)
    ]
    return sum(right) / len(right)


def symbol(kind: int, shot: int) -> Image.Image:
    """Each kind is a stroke through five points, which every drawing turns, moves and shakes."""
    hand = np.random.default_rng([kind, 1 + shot])
    points = np.random.default_rng([kind, 0]).uniform(-18, 18, (5, 2)) + hand.normal(0, 1, (5, 2))
    picture = Image.new("L", (56, 56))
    ImageDraw.Draw(picture).line((points + 28).ravel().tolist(), fill=255, width=3)
    return picture.rotate(hand.uniform(-15, 15), translate=tuple(hand.uniform(-6, 6, 2)))


def run(program: typer.Typer, *words: object) -> str:
    """What the command prints. Calling it in this process saves importing its libraries anew."""
    with redirect_stdout(io.StringIO()) as output:
        program(list(map(str, words)), standalone_mode=False)
    return output.getvalue()


@contextmanager
def running(package: str, *words: object) -> Iterator[subprocess.Popen[str]]:
    """`python -m exporter` is the command `exporter`, and so on."""
    command = [sys.executable, "-m", package, *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_until(condition: Callable[[], bool], timeout_s: float = 300) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("The fleet did not get there in time.")
        time.sleep(0.5)


if __name__ == "__main__":
    main()
