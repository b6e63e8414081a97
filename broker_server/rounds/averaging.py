"""FedAvg (McMahan et al. 2017), with FedFusion's smoothing (Yao et al. 2019)."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_sdk.protocol import FUSION_SHARE_KEY

Tensors = Mapping[str, NDArray[Any]]

_SHARE_KEPT = 0.9


def average(updates: Iterable[tuple[int, Tensors]], previous: Tensors) -> dict[str, NDArray[Any]]:
    """The next global weights, from pairs of an example count and tensors of one layout.

    Updates are read one at a time. Floats come out as float32; integers, such as batch norm's
    counter, are rounded and keep their type. `previous` is empty in the first round.
    """
    sums: dict[str, NDArray[np.float64]] = {}
    types: dict[str, np.dtype[Any]] = {}
    total = 0
    for examples, tensors in updates:
        total += examples
        for name, tensor in tensors.items():
            sums[name] = sums.get(name, 0) + examples * tensor.astype(np.float64)
            types[name] = tensor.dtype
    means = {name: tensor / total for name, tensor in sums.items()}
    if FUSION_SHARE_KEY in means:
        old = previous.get(FUSION_SHARE_KEY, 0.0)
        means[FUSION_SHARE_KEY] = _SHARE_KEPT * old + (1 - _SHARE_KEPT) * means[FUSION_SHARE_KEY]
    return {
        name: np.asarray(mean, np.float32)
        if types[name].kind == "f"
        else np.asarray(np.rint(mean), types[name])
        for name, mean in means.items()
    }
