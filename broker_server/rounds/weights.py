"""Weights as safetensors files: what is asked of an update, and the file of their average."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from broker_server.rounds.averaging import average
from broker_server.rounds.run import Run
from edge_sdk.errors import FormatError
from edge_sdk.protocol.recipe import CLASSIFIER_PREFIX, FUSION_PREFIX
from edge_sdk.protocol.wire import VERSION, digest

# The exporter's note of the preprocessing, which the server hands on without reading it.
_OPTIONS_KEY = "edge_fewshot"
_RUN_KEY = "edge_fewshot_run"
_FLOATS = ("F16", "F32")
_INTEGERS = ("I64", "I32", "I16", "I8", "U8", "BOOL")

Layout = dict[str, tuple[str, tuple[int, ...]]]
"""Each tensor's type, with all floats as one, and its shape."""


def read_layout(path: Path) -> Layout:
    """Raises `FormatError` unless the file is safetensors and holds some."""
    with _opened(path) as file:
        slices = {name: file.get_slice(name) for name in sorted(file.keys())}
        layout = {
            name: ("float" if one.get_dtype() in _FLOATS else one.get_dtype(), (*one.get_shape(),))
            for name, one in slices.items()
        }
    if not layout:
        raise FormatError("It holds no tensors.")
    return layout


def check_update(path: Path, run: Run, weights: Path | None) -> bytes:
    """Raise `FormatError`, or return a hash that is equal for updates that can be averaged.

    The server knows no architecture. In round 1 it can only compare with the starting
    checkpoint; from then on an update must be laid out exactly as the global weights.
    """
    layout, before = read_layout(path), read_layout(weights) if weights else {}
    if run.rounds_done:
        wanted = {name: _with_rows(name, one, len(run.labels)) for name, one in before.items()}
        if odd := layout.keys() ^ wanted.keys():
            raise FormatError(f"It and the run's weights differ in having {min(odd)}.")
    else:
        if f"{CLASSIFIER_PREFIX}weight" not in layout:
            raise FormatError("It has no classifier.")
        wanted = {name: _with_rows(name, one, len(run.labels)) for name, one in layout.items()}
        for name in before.keys() & layout.keys():
            if not name.startswith((CLASSIFIER_PREFIX, FUSION_PREFIX)):
                wanted[name] = layout[name][0], before[name][1]
    with _opened(path) as file:
        for name, (kind, shape) in layout.items():
            if (kind, shape) != wanted[name]:
                needed = f"{wanted[name][0]} {list(wanted[name][1])}"
                raise FormatError(f"Its {name} is {kind} {list(shape)}, not {needed}.")
            if kind not in ("float", *_INTEGERS):
                raise FormatError(f"Its {name} is of type {kind}, which is not averaged.")
            if not np.isfinite(file.get_tensor(name)).all():
                raise FormatError(f"Its {name} holds NaN or infinity.")
    return digest(repr((layout, None if run.rounds_done else _options(path))).encode())


def average_files(updates: Sequence[tuple[int, Path]], run: Run, weights: Path | None) -> bytes:
    """The file of the next global weights, from checked updates with their example counts."""
    previous = weights if run.rounds_done else None
    tensors = average(
        ((examples, load_file(path)) for examples, path in updates),
        load_file(previous) if previous else {},
    )
    about = {
        "v": VERSION,
        "recipe": run.recipe.fields(),
        "rounds": run.rounds_done + 1,
        "labels": run.labels,
    }
    notes = {_OPTIONS_KEY: _options(previous or updates[0][1]), _RUN_KEY: json.dumps(about)}
    return save(tensors, notes)


def _with_rows(name: str, tensor: tuple[str, tuple[int, ...]], labels: int) -> Any:
    kind, shape = tensor
    return (kind, (labels, *shape[1:])) if name.startswith(CLASSIFIER_PREFIX) else tensor


def _options(path: Path) -> str:
    with _opened(path) as file:
        return str((file.metadata() or {}).get(_OPTIONS_KEY, ""))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, framework="np") as file:
            yield file
    except (SafetensorError, ValueError) as error:
        raise FormatError("It is not a safetensors file.") from error
