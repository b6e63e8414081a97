"""Keeps each finished run in a file, so that an interrupted benchmark goes on where it was."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_sdk.base.files import write_file
from edge_sdk.cli.console import note


@dataclass(frozen=True)
class Results:
    folder: Path | None

    def get(
        self, compute: Callable[..., dict[str, Any]], data: Path, *names: str, **options: Any
    ) -> dict[str, Any]:
        name = "_".join([*names, *(f"{key}-{value}" for key, value in options.items())])
        file = self.folder / f"{name}.json" if self.folder else None
        if file and file.exists():
            return dict(json.loads(file.read_text()))
        started = time.process_time()
        result = compute(data, *names, **options)
        result["cpu_s"] = round(time.process_time() - started, 1)
        note(f"{name}: {result['cpu_s']} s")
        if file:
            write_file(file, json.dumps(result).encode())
        return result
