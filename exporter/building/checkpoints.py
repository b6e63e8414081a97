"""Reads checkpoints without running any code in them, and writes our own."""

import argparse
import json
import logging
import pickle
import re
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from edge_sdk import FormatError
from edge_sdk.base import open_regular, write_file
from edge_sdk.protocol import Fields
from exporter.building.network import GEM_KEY, Network
from exporter.errors import ExportError, cause_of
from exporter.options import Options

FORMAT_VERSION = 1
_METADATA_KEY = "edge_fewshot"

# Where training scripts put the weights. Averaged (EMA) weights come first, as in timm.
_WRAPPERS = (
    *("state_dict_ema", "model_ema", "ema_state_dict", "ema"),
    *("state_dict", "model_state_dict", "model_state", "model", "module", "net", "teacher"),
)
# What torch.compile adds to names at any depth, and a counter that AveragedModel adds.
_COMPILED = re.compile(r"(?<![^.])_orig_mod\.")
_AVERAGED_COUNT = "n_averaged"
_MAX_NESTING = 4

_OPTION_TYPES = {
    **dict.fromkeys((option.name for option in fields(Options)), str),
    **dict.fromkeys(("size", "resize"), int),
    **dict.fromkeys(("squash", "grey", "normalise"), bool),
    **dict.fromkeys(("mean", "std"), list),
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, Tensor]
    options: Options = field(default_factory=Options)
    """What the network was trained with, if `save_checkpoint` wrote the file."""


def read_checkpoint(path: Path, *, safetensors_only: bool = False) -> Checkpoint:
    """Read a safetensors or torch file, whatever its extension. Raises `ExportError`."""
    try:
        with open_regular(path) as file:
            start = file.read(32)
    except OSError as error:
        raise ExportError(f"Cannot read the checkpoint {path}: {error.strerror}.") from error
    if start.startswith(b"version https://git-lfs"):
        raise ExportError(f"{path} is a Git LFS pointer, not the weights. Run: git lfs pull")
    read = _read_safetensors if safetensors_only or start[8:9] == b"{" else _read_torch
    try:
        checkpoint = read(path)
    except pickle.UnpicklingError as error:
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            raise ExportError(
                f"{path} holds a Python object ({named[1]}), and loading that could run code. "
                'Save the weights alone: torch.save(model.state_dict(), "weights.pt")'
            ) from error
        raise ExportError(f"{path} is not a safetensors or torch checkpoint.") from error
    except Exception as error:  # Each reader has errors of its own for a damaged file.
        raise ExportError(f"{path} is damaged or not a checkpoint. {cause_of(error)}") from error
    if not checkpoint.tensors:
        raise ExportError(f"{path} holds no named tensors. Save the model's state_dict().")
    tensors = {_COMPILED.sub("", key): value for key, value in checkpoint.tensors.items()}
    tensors.pop(_AVERAGED_COUNT, None)
    return Checkpoint(tensors, checkpoint.options)


def save_checkpoint(network: Network, path: Path) -> None:
    """Write weights and options as safetensors, from which `build` makes the same encoder."""
    tensors = dict(network.module.backbone.model.state_dict())
    if network.module.gem is not None:
        tensors[GEM_KEY] = network.module.gem.p
    # Copies, because safetensors refuses tensors that share memory or are not contiguous.
    copies = {key: value.detach().cpu().contiguous().clone() for key, value in tensors.items()}
    write_file(path, save(copies, metadata_for(network.options)), private=False)


def metadata_for(options: Options) -> dict[str, str]:
    """How a safetensors file records the options."""
    return {_METADATA_KEY: json.dumps({"format": FORMAT_VERSION, "options": options.chosen()})}


def _read_safetensors(path: Path) -> Checkpoint:
    with safe_open(path, framework="pt") as file:
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        text = (file.metadata() or {}).get(_METADATA_KEY)
    return Checkpoint(tensors, _read_options(text) if text else Options())


def _read_options(text: str) -> Options:
    record = Fields(json.loads(text), "checkpoint")
    if (version := record.get("format", int)) != FORMAT_VERSION:
        raise FormatError(f"It has format version {version}. Upgrade edge-fewshot.")
    stored = record.child("options")
    options: dict[str, Any] = {
        name: stored.get(name, kind) for name, kind in _OPTION_TYPES.items() if name in stored
    }
    for name in {"mean", "std"} & options.keys():
        options[name] = tuple(map(float, options[name]))
    return Options(**options)


def _read_torch(path: Path) -> Checkpoint:
    """Training saves its settings beside the weights. Their classes are never imported."""
    foreign: list[str] = []
    with suppress(ValueError, RuntimeError), path.open("rb") as file:  # Old files are no zips.
        foreign = sorted(torch.serialization.get_unsafe_globals_in_checkpoint(file))
    allowed = [argparse.Namespace, *((_stand_in_for(name), name) for name in foreign)]
    tensors = {}
    with (
        suppress(Exception) if foreign else nullcontext(),
        torch.serialization.safe_globals(allowed),  # type: ignore[arg-type]
        path.open("rb") as file,
    ):
        content = torch.load(file, map_location="cpu", weights_only=True)
        tensors = dict(_named_tensors(content, depth=0))
    if foreign and not tensors:
        raise pickle.UnpicklingError(f"GLOBAL {foreign[0]}")
    if foreign:
        log.warning("Left out Python objects, which could run code: %s.", ", ".join(foreign))
    return Checkpoint(tensors)


def _stand_in_for(name: str) -> Callable[..., object]:
    if name == "builtins.getattr":  # What it gives is called next.
        return lambda *_: _Nothing
    if name.lower().endswith(("deque", "list")):
        return _NoList
    return (
        _Nothing if name.startswith(("numpy.", "random.", "torch.", "functools.")) else _NoMapping
    )


class _Nothing:
    """Takes the place of a class or a function, and of any state."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


class _NoList:
    def __new__(cls, *_: object) -> Any:
        return []


class _NoMapping:
    """The same for what may be a kind of dict, since torch fills only the plain ones."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()


def _named_tensors(content: object, *, depth: int) -> Iterator[tuple[str, Tensor]]:
    if not isinstance(content, Mapping) or depth > _MAX_NESTING:
        return
    for wrapper in _WRAPPERS:
        if inner := list(_named_tensors(content.get(wrapper), depth=depth + 1)):
            yield from inner
            return
    nested = any(isinstance(value, Mapping) for value in content.values())
    for key, value in content.items():
        if not isinstance(key, str) or key.startswith("optim"):
            continue
        if isinstance(value, Tensor) and (value.ndim or not nested):  # Not the last loss.
            yield key, value
        for name, tensor in _named_tensors(value, depth=depth + 1):
            yield f"{key}.{name}", tensor
