"""Matches a checkpoint's tensors to a module's, strictly."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import zip_longest

from torch import Tensor, nn

from exporter.errors import ExportError

_HEAD = re.compile(
    r"(fc|heads?|head_dist|\w*classifier|classif|last_linear|pooler|AuxLogits|aux\d)\."
)
_TRAINING = re.compile(
    r"loss|criteri|entropy|optim|schedul|scaler|metric"
    r"|\b(b?ce|acc|accuracy|iou|f1|auroc|precision|recall|confmat)\b"
    r"|\b(class|pos|sample) weights?\b|\b(queue|miner|mixup|augment\w*|rng|steps?|epochs?|best)\b"
    r"|arc ?(face|margin)|logit scale|temperature|\b(centers?|centres?|proxies|prototypes)\b",
    re.IGNORECASE,
)
_NAMED_KEYS = 6

log = logging.getLogger(__name__)


def load_strictly(
    module: nn.Module, tensors: Mapping[str, Tensor], *, head: str | None = None
) -> None:
    """Load every tensor of `module`, under whatever prefix the checkpoint keeps them.

    Only a head may be left over, which is `head` or one of a usual name, and what training keeps
    beside a network. Otherwise this raises `ExportError`, naming the keys, and loads nothing.
    """
    wanted = module.state_dict()
    prefix = find_prefix(tensors, wanted)
    found = {name: tensors[prefix + name] for name in wanted if prefix + name in tensors}

    def is_left_over(key: str) -> bool:
        if not key.startswith(prefix):  # A head may sit beside the network, at any depth.
            return not _HEAD.search(key)
        name = key.removeprefix(prefix)
        return not (name in found or is_head(name) or (head and name.startswith(f"{head}.")))

    left_over = list(filter(is_left_over, tensors))
    layers = {key.rpartition(".")[0] for key in left_over if _is_of_a_layer(key, tensors[key])}
    aside = {
        key
        for key in left_over
        if _is_trainings(key, prefix)
        or not (key.startswith(prefix) or key.rpartition(".")[0] in layers)
    }
    refuse_mismatch(
        missing=[name for name in wanted if name not in found],
        unexpected=[key for key in left_over if key not in aside],
        misshapen=[
            (name, tensor.shape, wanted[name].shape)
            for name, tensor in found.items()
            if tensor.shape != wanted[name].shape
        ],
    )
    module.load_state_dict(wanted | found)
    if aside:
        log.warning("Left out what is no part of the network: %s.", _some_of(sorted(aside)))


def _is_of_a_layer(key: str, tensor: Tensor) -> bool:
    return key.endswith(("bias", "running_mean", ".p")) or ("weight" in key and tensor.ndim > 1)


def _is_trainings(key: str, prefix: str) -> bool:
    """By its first name beside or within the network. A neck or a second network is not."""
    pairs = zip_longest(key.split("."), prefix.split(".")[:-1], fillvalue="")
    first = next((name for name, above in pairs if name != above), "")
    return bool(_TRAINING.search(first.replace("_", " ")))


def is_head(name: str) -> bool:
    """Only at the top: deep in a network, "fc" is a layer that counts."""
    return bool(_HEAD.match(name))


def find_prefix(keys: Iterable[str], names: Collection[str]) -> str:
    """The prefix, such as "module." or "model.backbone.", under which most names are found."""
    votes = Counter(
        key[:start]
        for key in keys
        for start in (0, *(dot.end() for dot in re.finditer(r"\.", key)))
        if key[start:] in names
    )
    return min(votes, key=lambda prefix: (-votes[prefix], len(prefix)), default="")


def refuse_mismatch(
    *,
    missing: Iterable[str],
    unexpected: Iterable[str],
    misshapen: Iterable[tuple[str, Iterable[int], Iterable[int]]],
) -> None:
    """Raise `ExportError` for any difference that could change a vector."""
    faults = {
        "Missing": [key for key in missing if not key.endswith("num_batches_tracked")],
        "Unexpected": list(unexpected),
        "Of another shape": [
            f"{key} is {list(found)}, not {list(needed)}" for key, found, needed in misshapen
        ],
    }
    lines = [f"{fault}: {_some_of(keys)}" for fault, keys in faults.items() if keys]
    if lines:
        raise ExportError("\n".join(["The checkpoint does not fit the backbone.", *lines]))


def _some_of(keys: list[str]) -> str:
    more = f"; and {len(keys) - _NAMED_KEYS:,} more" if len(keys) > _NAMED_KEYS else ""
    return "; ".join(keys[:_NAMED_KEYS]) + more
