"""Keeps each finished run in a file, so that an interrupted benchmark goes on where it was."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch

from edge_sdk.base.files import write_file
from edge_sdk.cli.console import note

_ROOT = Path(__file__).resolve().parents[2]
_PACKAGES = ("benchmarks/federated", "broker_server/rounds", "edge_sdk", "exporter")
_ONLY_SHOW = ("plots.py", "tables.py")

_Job = TypeVar("_Job")


def code_key(root: Path = _ROOT) -> str:
    """Changes with torch's version, and with any source file that a figure may depend on."""
    digest = hashlib.sha256(torch.__version__.encode())
    for file in sorted(file for package in _PACKAGES for file in (root / package).rglob("*.py")):
        if file.name not in _ONLY_SHOW:
            digest.update(file.relative_to(root).as_posix().encode() + file.read_bytes())
    return digest.hexdigest()[:12]


@dataclass(frozen=True)
class Results:
    folder: Path | None

    @classmethod
    def under(cls, folder: Path | None, device: str) -> "Results":
        """Each state of the code has a folder of its own, on each kind of device."""
        return cls(folder and folder / f"{device}-{code_key()}")

    def get(self, name: str, compute: Callable[[], Mapping[str, Any]]) -> Mapping[str, Any]:
        return self.get_together({name: None}, lambda _: iter([[compute()]]))[0]

    def get_together(
        self,
        jobs: Mapping[str, _Job],
        compute: Callable[[list[_Job]], Iterator[Sequence[Mapping[str, Any]]]],
    ) -> list[Mapping[str, Any]]:
        """`compute` gets the jobs that have no result, and yields all their results so far.

        Those are written as NAME.unfinished.json, to be looked at. They are never reused.
        """
        found = {name: self._read(name) for name in jobs}
        if missing := [name for name in jobs if not found[name]]:
            started = time.monotonic()
            for so_far in compute([jobs[name] for name in missing]):
                for name, result in zip(missing, so_far, strict=True):
                    found[name] = result
                    if self.folder:
                        content = json.dumps(result).encode()
                        write_file(self.folder / f"{name}.unfinished.json", content)
            for name in missing if self.folder else ():
                (self.folder / f"{name}.unfinished.json").replace(self.folder / f"{name}.json")
            note(f"{', '.join(missing)}: {time.monotonic() - started:.1f} s")
        return list(found.values())

    def _read(self, name: str) -> Mapping[str, Any]:
        file = self.folder and self.folder / f"{name}.json"
        return dict(json.loads(file.read_text())) if file and file.exists() else {}
