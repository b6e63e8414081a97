"""`edge-sdk bench`."""

import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edge_sdk.base.progress import Progress
from edge_sdk.cli.console import (
    FILE,
    JsonFlag,
    above_zero,
    command,
    interruptible,
    note,
    progress_bars,
    say,
    say_json,
    say_table,
)
from edge_sdk.cli.options import DEVICE_HOMES, ProviderOptions, UncheckedHome
from edge_sdk.errors import EncoderError

if TYPE_CHECKING:
    from edge_sdk.tools.bench import Trial


@command()
def bench(
    *,
    home: UncheckedHome = None,
    encoder: Annotated[
        Path | None,
        Option(click_type=FILE, help="Time this one.  [default: the home's, or DINOv2-small]"),
    ] = None,
    provider: Annotated[
        str, Option(metavar="NAME", show_default=False, help="Try only this provider.")
    ] = "auto",
    provider_options: ProviderOptions,
    threads: Annotated[
        int | None, Option(min=1, max=1024, metavar="N", help="Try only this many.")
    ] = None,
    duration: Annotated[
        float, Option(click_type=above_zero(3600), metavar="S", help="Seconds for each setting.")
    ] = 2.0,
    as_json: JsonFlag = False,
) -> None:
    """Measure latency and memory on this machine.

    It finds the best provider and thread count, and changes no setting. Run it while the machine
    is otherwise idle.

    \b
    Examples:
      edge-sdk bench
      edge-sdk bench --encoder encoder-int8.onnx --duration 30
    """
    from edge_sdk.encoder.metadata import read_info
    from edge_sdk.tools.bench import FRAME_SIZE, best_of, measure, plan_trials

    planned = plan_trials(provider, provider_options, threads)
    trials: list[Trial] = []
    with (
        interruptible(),
        progress_bars() as progress,
        _subject(home, encoder, progress) as (path, cache_dir),
    ):
        info = read_info(path)
        for trial in planned:
            progress("Measuring", len(trials), len(planned))
            trials.append(measure(trial, path, duration_s=duration, cache_dir=cache_dir))
    best = best_of(trials)
    if as_json:
        for trial in trials:
            say_json({**asdict(trial), "best": trial is best})
    else:
        for error in dict.fromkeys(trial.error for trial in trials if trial.error):
            note(error)
        if best:
            size = "{} x {}".format(*FRAME_SIZE)
            say(f"{info.name}, {info.precision}, {info.preprocessing.size} px, on {size} frames")
            _say_results(trials, best)
    if best is None:
        raise EncoderError(
            "The encoder ran with no setting. `edge-sdk doctor` says what to repair."
        )


@contextmanager
def _subject(
    home: Path | None, encoder: Path | None, progress: Progress
) -> Iterator[tuple[Path, Path | None]]:
    """The file, and where to keep its engines. A visitor's would push out the home's."""
    from edge_sdk.device import Device
    from edge_sdk.home.spaces.installed import encoder_of
    from edge_sdk.store.layout import Home

    if encoder:
        yield encoder, None
        return
    DEVICE_HOMES.check(home, may_make=False)
    folder = Home.create(home)
    if own := encoder_of(folder):
        yield own, folder.cache
        return
    folder.cache.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.cache) as scratch:  # A board's /tmp may be RAM.
        with Device.open(scratch) as device:
            device.warm_up(progress=progress)
        (path,) = Home(Path(scratch)).encoder_files()
        yield path, None


def _say_results(trials: Sequence["Trial"], best: "Trial") -> None:
    def shown(number: float | None, digits: int) -> str:
        return "-" if number is None else f"{number:,.{digits}f}"

    say_table(
        ["provider", "threads", "latency ms", "p95 ms", "CPU ms", "start s", "memory MB"],
        [
            [
                " ".join([trial.provider, *trial.provider_options.values()]),
                shown(trial.threads, 0),
                *(shown(ms, 1) for ms in (trial.latency_ms, trial.latency_p95_ms, trial.cpu_ms)),
                shown(trial.start_s, 2),
                shown(trial.peak_memory_mb, 0),
            ]
            for trial in trials
        ],
    )
    flags, keywords = ["--provider", best.provider], [f"provider={best.provider!r}"]
    for key, value in best.provider_options.items():
        flags += ["--provider-option", f"{key}={value}"]
    if best.provider_options:
        keywords.append(f"provider_options={dict(best.provider_options)!r}")
    if best.threads:
        flags += ["--threads", str(best.threads)]
        keywords.append(f"threads={best.threads}")
    say("")
    say(f"In Python, use: Device.open(home, {', '.join(keywords)})")
    say(f"In commands, use: {shlex.join(flags)}")
