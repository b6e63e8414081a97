"""What the benchmarks of finding and of inspection share."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Argument, Option

from benchmarks.speed_parts.measuring import Figure
from edge_sdk import Device
from edge_sdk.cli.console import EXISTING_FOLDER

DataArgument = Annotated[Path, Argument(click_type=EXISTING_FOLDER)]
ThreadsOption = Annotated[int, Option(min=1, help="For every contestant.")]
EncodersOption = Annotated[
    list[Path] | None, Option(help="Twice: an encoder and a patch encoder of your own.")
]


@dataclass
class PatchTrial:
    scratch: Path
    data: Path
    draws: int
    threads: int
    encoders: Sequence[Path]

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def new_home(self) -> Path:
        home = self.new_folder()
        if self.encoders:
            with Device.open(home, encoder=self.encoders[0]) as device:
                device.switch_patch_encoder(self.encoders[1])
        return home

    def device(self) -> Device:
        return Device.open(self.new_home(), threads=self.threads)


_Trial = TypeVar("_Trial", bound=PatchTrial)


def report(
    parts: Mapping[str, Callable[[_Trial], Iterator[Figure]]],
    chosen: Sequence[str] | None,
    make_trial: Callable[[Path], _Trial],
    *,
    as_json: bool,
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        trial = make_trial(Path(scratch))
        for part in chosen or parts:
            for figure in parts[part](trial):
                figure.report(part, as_json=as_json)
