"""What it takes to get a first answer: the install, and a new process."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.speed_parts.measuring import Figure, Finished, run_python
from benchmarks.speed_parts.setting import SUBJECTS, Setting
from edge_sdk.encoder.default.catalogue import DEFAULT_SIZE
from edge_sdk.encoder.default.making import REPOSITORY, REVISION

_PROJECT = Path(__file__).parents[2]


def cold_start(setting: Setting) -> Iterator[Figure]:
    """All find their files in the page cache, and their modules compiled."""
    prototypes, image = setting.scratch / "prototypes.npz", setting.jpeg()
    with setting.taught_device("ours") as device:
        vectors = {subject: device.embed(setting.lesson(subject)[0]) for subject in SUBJECTS}
    np.savez(prototypes, allow_pickle=False, **vectors)
    script, threads = Path(__file__).with_name("baseline.py"), setting.threads
    programs = {"ours": _program(_PROJECT)}
    if setting.release:
        programs["the release"] = _program(setting.release)
        for subject in SUBJECTS:
            learn = "learn", "--home", setting.scratch / "the release", "--class", subject
            run_python(*programs["the release"], *learn, *setting.lesson(subject))
    commands: dict[str, tuple[object, ...]] = {
        name: (*program, "predict", "--home", setting.scratch / name, "--threads", threads, image)
        for name, program in programs.items()
    }
    model = REPOSITORY, REVISION, DEFAULT_SIZE
    commands["torch"] = script, *model, threads, "float32", prototypes, image
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(setting.kept / "bytecode")
    for name, command in commands.items():
        if "coffee" not in (answer := run_python(*command).answer.split(": ")[-1]):
            raise RuntimeError(f"{name} took the coffee for {answer}.")
    os.environ["HF_HUB_OFFLINE"] = "1"  # Or the baseline would wait for the network.

    runs: dict[str, list[Finished]] = {name: [] for name in commands}
    for _ in range(setting.count(9)):
        for name, command in commands.items():
            runs[name].append(run_python(*command))
    seconds = {name: float(np.median([run.answer_s for run in runs[name]])) for name in runs}
    peaks = {name: float(np.median([run.peak_mb for run in runs[name]])) for name in runs}
    for name in runs:
        yield Figure(f"from start to answer, {name}", seconds[name], "s")
        yield Figure(f"peak memory, {name}", peaks[name], "MB")
    yield Figure("speed-up", seconds["torch"] / seconds["ours"], "times", at_least=8)
    yield Figure("peak memory", peaks["ours"] / peaks["torch"], "of torch's", at_most=0.42)
    if setting.release:
        ratio = seconds["ours"] / seconds["the release"]
        yield Figure("from start to answer", ratio, "of the release's", at_most=1)
        yield Figure("peak", peaks["ours"] / peaks["the release"], "of the release's", at_most=0.7)


def _program(checkout: Path) -> tuple[str, str]:
    path = f"import sys; sys.path[0] = {str(checkout.absolute())!r}"
    return "-c", f"{path}; from edge_sdk.cli import main; main()"


def base_install(setting: Setting) -> Iterator[Figure]:
    """A new virtual environment, with pip itself and all bytecode. This needs a package index."""
    folder = setting.scratch / "venv"
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin" / "pip", "install", "-q", _PROJECT], check=True, stdout=2)
    on_disk = sum(path.lstat().st_blocks * 512 for path in folder.rglob("*"))
    yield Figure("base install", on_disk / 1e6, "MB", at_most=300)
    yield Figure(
        "the default encoder", setting.default_encoder(precision="int8").stat().st_size / 1e6, "MB"
    )
