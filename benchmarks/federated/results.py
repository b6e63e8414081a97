"""Keeps each finished run in a file, so that an interrupted benchmark goes on where it was."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from edge_sdk.base.files import write_file
from edge_sdk.cli.console import note

_ROOT = Path(__file__).resolve().parents[2]
_PACKAGES = ("benchmarks/federated", "broker_server/rounds", "edge_sdk", "exporter")
_ONLY_SHOW = ("plots.py", "tables.py")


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
        file = self.folder / f"{name}.json" if self.folder else None
        if file and file.exists():
            return dict(json.loads(file.read_text()))
        started = time.process_time()
        result = {**compute(), "cpu_s": round(time.process_time() - started, 1)}
        note(f"{name}: {result['cpu_s']} s")
        if file:
            write_file(file, json.dumps(result).encode())
        return result
