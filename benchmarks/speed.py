"""Speed and memory, beside what users would write instead. See docs/benchmarks/speed.md.

\b
python -m benchmarks.speed
python -m benchmarks.speed torch frames --threads 2 --json
"""

import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchmarks.speed_parts import (
    growth,
    lasting,
    peers,
    predicting,
    serving,
    sizes,
    starting,
    waiting,
)
from benchmarks.speed_parts.measuring import Figure
from benchmarks.speed_parts.setting import Setting
from edge_sdk.base.machine import processor_features
from edge_sdk.cli.console import (
    EXISTING_FILE,
    FOLDER,
    Choice,
    JsonFlag,
    UsageError,
    above_zero,
    command,
    say,
)

PARTS: dict[str, Callable[[Setting], Iterator[Figure]]] = {
    "torch": peers.against_peers,
    "frames": predicting.against_a_bare_session,
    "classes": predicting.among_many_classes,
    "http": serving.against_a_call,
    "page": serving.in_a_large_home,
    "start": starting.cold_start,
    "install": starting.base_install,
    "learning": lasting.large_lessons,
    "growth": growth.among_many_classes,
    "till": growth.all_day,
    "forgetting": growth.forgetting,
    "photos": lasting.large_photos,
    "endurance": lasting.many_predictions,
    "idle": lasting.idling,
    "load": partial(waiting.under_load, classes=100, sync_elsewhere=False),
    "load-large": partial(waiting.under_load, classes=10_000, sync_elsewhere=False),
    "load-follow": partial(waiting.under_load, classes=10_000, sync_elsewhere=True),
    "sizes": sizes.times_by_size,
    "accuracy": sizes.accuracy_by_size,
    "int8": sizes.cost_of_int8,
    "peers": peers.accuracy_of_peers,
}
_NEED_DATA = {"accuracy", "int8", "peers"}


def figures_of(part: str, setting: Setting) -> list[Figure]:
    return list(PARTS[part](setting))


@command(help=__doc__)
def main(
    parts: Annotated[list[str] | None, Argument(click_type=Choice(PARTS))] = None,
    threads: Annotated[int, Option(min=1, help="For every contestant.")] = 1,
    data: Annotated[
        Path | None,
        Option(click_type=FOLDER, help="Photos in train/ and test/, for the parts on accuracy."),
    ] = None,
    cache: Annotated[
        Path | None,
        Option(click_type=FOLDER, help="Keep encoders, photos and vectors here between runs."),
    ] = None,
    encoder: Annotated[
        Path | None,
        Option(
            click_type=EXISTING_FILE,
            help="For 'learning' and 'endurance', in place of a very small one.",
        ),
    ] = None,
    release: Annotated[
        Path | None, Option(click_type=FOLDER, help="A checkout of a release, for 'start'.")
    ] = None,
    scale: Annotated[float, Option(click_type=above_zero(), help="Multiplies every count.")] = 1.0,
    as_json: JsonFlag = False,
) -> None:
    if data is None and (lacking := _NEED_DATA.intersection(parts or ())):
        raise UsageError(f"The part '{min(lacking)}' needs --data.")
    if not as_json:
        say(f"{'processor':13}{processor_features()}")
    os.environ.update(OMP_NUM_THREADS=str(threads), OPENBLAS_NUM_THREADS=str(threads))
    with tempfile.TemporaryDirectory() as temporary:
        kept = (cache or Path(temporary)).absolute()
        kept.mkdir(parents=True, exist_ok=True)
        for part in parts or PARTS:
            # A process each, so that no part inherits another's heap or threads.
            with (
                tempfile.TemporaryDirectory() as scratch,
                ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
            ):
                setting = Setting(kept, Path(scratch), threads, scale, data, encoder, release)
                for figure in process.submit(figures_of, part, setting).result():
                    figure.report(part, as_json=as_json)


if __name__ == "__main__":
    main()
