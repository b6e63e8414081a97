"""Rearranges the published DINOv2 weights for the default encoder's graph.

Whatever does not depend on the image is worked out here, once. It takes no matrix product and no
function beyond arithmetic, so that every machine gets the same bits.
"""

import math
from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from edge_sdk.base.arrays import Floats

PATCH_SIDE = 14
HEAD_WIDTH = 64

_Doubles = NDArray[np.float64]
_PUBLISHED = {
    "norm1": "norm1",
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "mix": "attention.output.dense",
    "norm2": "norm2",
    "widen": "mlp.fc1",
    "narrow": "mlp.fc2",
}


class Checkpoint:
    """Reads tensors by their published names, a block at a time, since a device may be small."""

    def __init__(self, names: Iterable[str], get: Callable[[str], Floats]) -> None:
        self._get = get
        self.depth = sum(name.endswith("layer_scale1.lambda1") for name in names)

    def ends(self, size: int) -> dict[str, Floats]:
        """What comes before and after the blocks, for pictures of `size` by `size` pixels."""
        positions = self._read("embeddings.position_embeddings")[0]
        return _singles(
            {
                "class_token": self._read("embeddings.cls_token")[0] + positions[0],
                "positions": resample(positions[1:], size // PATCH_SIDE),
                **self._affine("patches", "embeddings.patch_embeddings.projection"),
                **self._affine("norm", "layernorm"),
            }
        )

    def block(self, index: int) -> dict[str, Floats]:
        source, tensors = f"encoder.layer.{index}", dict[str, _Doubles]()
        for name, published in _PUBLISHED.items():
            tensors |= self._affine(name, f"{source}.{published}")
        # The keys' bias adds the same to each of a query's scores, which the softmax undoes.
        del tensors["key.bias"]
        # Attention weights sum to one, so the values' bias can join that of the next layer.
        tensors["mix.bias"] += (tensors["mix.weight"] * tensors.pop("value.bias")).sum(axis=1)
        for name, scale in {
            "query": np.array([1 / math.sqrt(HEAD_WIDTH)]),
            "mix": self._read(f"{source}.layer_scale1.lambda1"),
            "narrow": self._read(f"{source}.layer_scale2.lambda1"),
        }.items():
            tensors[f"{name}.weight"] *= scale[:, None]
            tensors[f"{name}.bias"] *= scale
        return _singles(tensors)

    def _affine(self, name: str, source: str) -> dict[str, _Doubles]:
        return {f"{name}.{part}": self._read(f"{source}.{part}") for part in ("weight", "bias")}

    def _read(self, name: str) -> _Doubles:
        return self._get(name).astype(np.float64)


def _singles(tensors: Mapping[str, _Doubles]) -> dict[str, Floats]:
    return {name: np.ascontiguousarray(tensor, np.float32) for name, tensor in tensors.items()}


def resample(positions: _Doubles, side: int) -> _Doubles:
    """Resize a square grid of position embeddings as torch's bicubic `interpolate` does."""
    old_side = math.isqrt(len(positions))
    centres = (np.arange(side) + 0.5) * old_side / side - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    gap = np.abs(taps - centres[:, None])
    # Keys' cubic kernel, with a = -0.75.
    weights = np.where(
        gap <= 1, (1.25 * gap - 2.25) * gap**2 + 1, -0.75 * (gap - 1) * (gap - 2) ** 2
    )
    taps = taps.clip(0, old_side - 1).astype(int)
    grid = positions.reshape(old_side, old_side, -1)
    for _ in range(2):  # Rows, then columns.
        grid = (grid[taps] * weights[:, :, None, None]).sum(axis=1).swapaxes(0, 1)
    return grid.reshape(side * side, -1)
