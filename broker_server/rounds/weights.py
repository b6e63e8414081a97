"""Weights as safetensors files: what is asked of an update, their average, and who sees what."""

import json
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from broker_server.rounds.averaging import Tensors, average
from broker_server.rounds.hiding import HIDING_QUORUM, blurred, missing_cover
from broker_server.rounds.run import Run
from edge_sdk import FormatError
from edge_sdk.protocol import CLASSIFIER_PREFIX, FUSION_PREFIX, VERSION, digest, plain

# The exporter's note of the preprocessing, which the server hands on without reading it.
_OPTIONS_KEY = "edge_fewshot"
_RUN_KEY = "edge_fewshot_run"
_FLOATS = ("F16", "F32")
_AVERAGED = ("float", "I64", "I32", "I16", "I8", "U8", "BOOL")

Layout = dict[str, tuple[str, tuple[int, ...]]]
"""Each tensor's type, with all floats as one, and its shape."""

log = logging.getLogger(__name__)


class Trained(NamedTuple):
    """An update that has passed `check_update`."""

    path: Path
    examples: int
    labels: tuple[str, ...]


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


def check_update(path: Path, rows: int, run: Run, weights: Path | None) -> bytes:
    """Raise `FormatError`, or return a hash that is equal for updates that can be averaged.

    Its classifier must have `rows` rows. The server knows no architecture. In round 1 it can only
    compare with the starting checkpoint; from then on an update must be laid out as the result.
    """
    layout, before = read_layout(path), read_layout(weights) if weights else {}
    if run.rounds_done:
        wanted = {name: _with_rows(name, one, rows) for name, one in before.items()}
        if odd := layout.keys() ^ wanted.keys():
            raise FormatError(f"It and the run's weights differ in having {min(odd)}.")
    else:
        if f"{CLASSIFIER_PREFIX}weight" not in layout:
            raise FormatError("It has no classifier.")
        wanted = {name: _with_rows(name, one, rows) for name, one in layout.items()}
        for name in before.keys() & layout.keys():
            if not name.startswith((CLASSIFIER_PREFIX, FUSION_PREFIX)):
                wanted[name] = layout[name][0], before[name][1]
    with _opened(path) as file:
        for name, (kind, shape) in layout.items():
            if (kind, shape) != wanted[name]:
                needed = f"{wanted[name][0]} {list(wanted[name][1])}"
                raise FormatError(f"Its {name} is {kind} {list(shape)}, not {needed}.")
            if kind not in _AVERAGED:
                raise FormatError(f"Its {name} is of type {kind}, which is not averaged.")
            if not np.isfinite(file.get_tensor(name)).all():
                raise FormatError(f"Its {name} holds NaN or infinity.")
    if run.rounds_done:
        return b""
    common = {name: _with_rows(name, one, 0) for name, one in layout.items()}
    return digest(repr((common, _options(path))).encode())


def average_files(updates: Sequence[Trained], run: Run, weights: Path | None) -> bytes:
    """The file of the round's result."""
    start = _arrays(weights) if weights else {}
    labels = sorted({label for one in updates for label in one.labels})
    tensors = _average(updates, labels, start if run.rounds_done else {})
    if run.rules.quorum >= HIDING_QUORUM:
        tensors |= _hidden(tensors, updates, _pulls(updates, start, run.recipe.batch_size))
    about = {
        "v": VERSION,
        "recipe": plain(run.recipe),
        "rounds": run.rounds_done + 1,
        "labels": labels,
    }
    options = _options(weights if weights and run.rounds_done else updates[0].path)
    return save(tensors, {_OPTIONS_KEY: options, _RUN_KEY: json.dumps(about)})


def for_participants(weights: Path) -> bytes | None:
    """A result's file without its labels; None for other weights, which go out as they are.

    The classifier keeps no row, since a row would show which images somebody else's class takes.
    """
    layout = read_layout(weights)
    if not any(map(_is_classifier, layout)):
        return None
    if odd := {kind for kind, _ in layout.values()}.difference(_AVERAGED):
        raise FormatError(f"This result of a run has been converted to {min(odd)}. Use float32.")
    tensors = {
        name: tensor[:0] if _is_classifier(name) else tensor
        for name, tensor in load_file(weights).items()
    }
    return save(tensors, {_OPTIONS_KEY: _options(weights)})


def _average(
    updates: Sequence[Trained], labels: Sequence[str], previous: Tensors
) -> dict[str, NDArray[Any]]:
    """A label's row of the classifier is the mean over those who have the label."""
    numbers = {label: number for number, label in enumerate(labels)}
    places = [(one, [numbers[label] for label in one.labels]) for one in updates]
    tensors = average(
        ((one.examples, _widened(load_file(one.path), rows, len(labels))) for one, rows in places),
        previous,
    )
    total, behind = sum(one.examples for one in updates), np.zeros(len(labels))
    for one, rows in places:
        behind[rows] += one.examples
    for name in filter(_is_classifier, tensors):
        scaled = (tensors[name].T * (total / behind)).T
        tensors[name] = np.ascontiguousarray(scaled, tensors[name].dtype)
    return tensors


def _hidden(tensors: Tensors, updates: Sequence[Trained], pulls: Sequence[float]) -> Tensors:
    """The tensors that need noise, with it. Each gets more, the more the strongest sets it off."""
    if not (missing := missing_cover(pulls)):
        return {}
    log.info("One update outweighs the others, so the average gets noise to hide it.")
    strongest = updates[pulls.index(max(pulls))]
    weakest = load_file(updates[pulls.index(min(pulls))].path)
    share = missing * strongest.examples / sum(one.examples for one in updates)
    return {
        name: blurred(tensor, share * _distance(strongest.path, {name: weakest[name]}))
        for name, tensor in tensors.items()
        if tensor.dtype.kind == "f" and not _is_classifier(name)
    }


def _pulls(updates: Sequence[Trained], start: Tensors, batch_size: int) -> list[float]:
    """Each update's weight times its distance from the round's start.

    Only matrices and kernels count: batch norm's statistics are on a scale of their own. Where
    round 1 has a start that only the participants know, every step is taken to go equally far.
    That overrates a large site, which costs noise but bares nobody.
    """
    layout = read_layout(updates[0].path)
    kernels = {
        name: tensor
        for name, tensor in start.items()
        if tensor.ndim > 1 and layout.get(name) == ("float", tensor.shape)
        if not _is_classifier(name)
    }
    if kernels:
        return [one.examples * _distance(one.path, kernels) for one in updates]
    return [one.examples * max(1, one.examples // batch_size) for one in updates]


def _distance(update: Path, start: Tensors) -> float:
    with _opened(update) as file:
        offsets = (file.get_tensor(name).astype(np.float64) - one for name, one in start.items())
        return math.hypot(*map(np.linalg.norm, offsets))


def _widened(tensors: Tensors, places: Sequence[int], rows: int) -> Tensors:
    """With the classifier's rows at these places, among rows of zeros."""
    widened = dict(tensors)
    for name in filter(_is_classifier, tensors):
        widened[name] = np.zeros((rows, *tensors[name].shape[1:]), tensors[name].dtype)
        widened[name][places] = tensors[name]
    return widened


def _arrays(path: Path) -> Tensors:
    """A checkpoint may also hold types that numpy lacks, which are left out."""
    kinds = {name: kind for name, (kind, _) in read_layout(path).items()}
    with _opened(path) as file:
        return {name: file.get_tensor(name) for name in kinds if kinds[name] in _AVERAGED}


def _is_classifier(name: str) -> bool:
    return name.startswith(CLASSIFIER_PREFIX)


def _with_rows(name: str, tensor: tuple[str, tuple[int, ...]], rows: int) -> Any:
    kind, shape = tensor
    return (kind, (rows, *shape[1:])) if _is_classifier(name) else tensor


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
