"""The file from which a stopped run goes on. It is deleted when the run ends."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from edge_sdk import FormatError, InputError
from edge_sdk.base import write_file
from exporter.training.history import Check
from exporter.training.trainer import Trainer

FORMAT = "edge-fewshot-training/1"


def save_run(path: Path, trainer: Trainer, settings: Mapping[str, Any]) -> None:
    """`settings` is whatever must be the same for the run to go on, as JSON values."""
    notes = {
        "format": FORMAT,
        "settings": json.dumps(settings),
        "history": json.dumps([asdict(check) for check in trainer.history]),
    }
    write_file(path, save(trainer.state(), notes))


def restore_run(path: Path, trainer: Trainer, settings: Mapping[str, Any]) -> None:
    try:
        with safe_open(path, "pt") as file:
            notes = file.metadata() or {}
            if notes.get("format") != FORMAT:
                raise ValueError(f"its format is {notes.get('format')!r}, not {FORMAT!r}")
            state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        saved = json.loads(notes["settings"])
        history = [Check(**check) for check in json.loads(notes["history"])]
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise FormatError(
            f"Cannot resume from {path}: {error}. Add --restart to begin again."
        ) from error
    changes = [
        f"{name.replace('_', ' ')} was {saved.get(name)} and is now {value}"
        for name, value in json.loads(json.dumps(settings)).items()
        if saved.get(name) != value
    ]
    if changes:
        raise InputError(
            f"{path} holds an unfinished run that differs from this one: {'; '.join(changes)}.\n"
            "Repeat the first command to finish it, add --restart to discard it, "
            "or use another --output."
        )
    trainer.restore(state, history)
