"""What the history and the running figures cost."""

import secrets
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Annotated
from unittest import mock

import numpy as np
from PIL import Image
from typer import Option

from broker_server.admin.lessons import list_lessons
from broker_server.database import Database, tables
from broker_server.database.history.lessons import Filters
from broker_server.home import ServerHome
from edge_sdk import Device
from edge_sdk.cli.console import command, say
from edge_sdk.device import parts_of, readiness_of
from edge_sdk.home.answering.policy import Question
from edge_sdk.protocol import lesson_of

A_DAY, _DAY_MS = 1000, 86_400_000
_BODY = bytes(2500)  # As large as a contribution of five pictures.
_CLASSES, _ANSWERS = 81, 1000


@command()
def main(
    encoder: Annotated[Path, Option()],
    lessons: Annotated[int, Option(min=A_DAY, help="In the larger database.")] = 1_000_000,
    database: Annotated[
        list[str] | None, Option(metavar="URL", help="Two empty ones, instead of SQLite.")
    ] = None,
) -> None:
    """Time the listing of a day's lessons, and a prediction with and without its extras.

    \b
    Example:
      python -m benchmarks.history --encoder encoder.onnx
    """
    with tempfile.TemporaryDirectory() as scratch:
        homes = [ServerHome.create(Path(scratch, name)) for name in ("small", "large")]
        urls: list[str | None] = [*database] if database else [None, None]
        with (
            closing(Database.open(homes[0], urls[0])) as small,
            closing(Database.open(homes[1], urls[1])) as large,
        ):
            _compare_listings({lessons // 100: small, lessons: large})
        _compare_predictions(Path(scratch, "device"), encoder)


def _compare_listings(databases: dict[int, Database]) -> None:
    for count, database in databases.items():
        _fill(database, count)
    day = Filters(since=2 * _DAY_MS, until=3 * _DAY_MS)
    for name, filters in {"a day": day, "one device's day": day._replace(device="till-7")}.items():
        rounds = [
            [_time_s(list_lessons, one, filters) for one in databases.values()] for _ in range(15)
        ]
        few_s, many_s = np.median(rounds, axis=0)
        found = [len(list_lessons(one, filters)) for one in databases.values()]
        say(
            f"{name}: {found} lessons among {list(databases)} in {1000 * few_s:.2f} and "
            f"{1000 * many_s:.2f} ms, {many_s / few_s:.2f} times"
        )


def _fill(database: Database, count: int) -> None:
    """Straight into the tables that a listing reads, a thousand a day."""
    for start in range(0, count, 10 * A_DAY):
        numbers = range(start, min(start + 10 * A_DAY, count))
        ids = {number: secrets.token_bytes(16) for number in numbers}
        batch = {"of_frames": False, "clock": "device", "stamp": 1, "taught_by": "", "note": ""}
        part = {"space": "aaaa", "examples": 5, "counted": True, "body": _BODY, "variant": ""}
        batches = [
            batch
            | {"id": id_, "lesson": lesson_of(id_), "device": f"till-{n % 20}"}
            | {"taught_at": n * _DAY_MS // A_DAY}
            for n, id_ in ids.items()
        ]
        parts = [
            part | {"digest": id_, "batch": id_, "label": f"{n % 997}"} for n, id_ in ids.items()
        ]
        with database.writing() as transaction:
            transaction.fleet.edits = 1  # Or the suspensions would not even be looked up.
            transaction.save_fleet()
            transaction.connection.execute(tables.batches.insert(), batches)
            transaction.connection.execute(tables.contributions.insert(), parts)


def _compare_predictions(home: Path, encoder: Path) -> None:
    """The extras are too small to show beside the encoder's jitter, so they are timed alone.

    That includes the work of the thread that folds the answers in and writes them.
    """
    chance = np.random.default_rng(0)
    noise = chance.integers(0, 255, (2 * _CLASSES, 6, 8, 3), np.uint8)
    pictures = [np.array(Image.fromarray(one).resize((640, 480))) for one in noise]
    with Device.open(home, encoder=encoder, threads=1) as device:
        for number in range(_CLASSES):
            device.learn(str(number), pictures[2 * number : 2 * number + 2])
        whole_s = median(_time_s(device.predict, one) for one in pictures)
        vectors, parts = (
            [*map(device.embed, pictures)] * (_ANSWERS // len(pictures)),
            parts_of(device),
        )
        snapshot = readiness_of(device).snapshot()

        def with_extras() -> None:
            for done, vector in enumerate(vectors, 1):
                parts.figures.note(snapshot, vector, snapshot.answer(vector, Question()), None)
                if done % round(2 / whole_s) == 0:  # As often as its timer would.
                    parts.figures.write(only_if_due=True)
            parts.figures.write()

        def bare() -> None:
            for vector in vectors:
                snapshot.policy.answer(snapshot.classifier, vector, Question())

        with mock.patch.object(parts.figures, "_look_later"):
            extra_s = median(_time_s(with_extras) - _time_s(bare) for _ in range(9)) / len(vectors)
    say(
        f"a prediction takes {1000 * whole_s:.1f} ms, of which knowledge and the figures are "
        f"{1000 * extra_s:.3f}: {extra_s / (whole_s - extra_s):.2%} more"
    )


def _time_s(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


if __name__ == "__main__":
    main()
