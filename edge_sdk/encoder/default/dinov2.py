"""Rearranges the published DINOv2 weights for the default encoder's graph.

Whatever does not depend on the image is worked out here, once. The exporter and the base install
both call this, so it needs numpy alone.
"""

import math
from collections.abc import Callable, Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from edge_sdk.base.arrays import Floats

PATCH_SIDE = 14
HEAD_WIDTH = 64

_Doubles = NDArray[np.float64]


def fold_weights(
    names: Collection[str], get: Callable[[str], Floats], size: int
) -> Iterator[tuple[str, Floats]]:
    """Name and yield the graph's tensors, for pictures of `size` by `size` pixels.

    They come one at a time, so that a small device need not hold them all.
    """

    def read(name: str) -> _Doubles:
        return get(name).astype(np.float64)

    def ends() -> Iterator[tuple[str, _Doubles]]:
        positions = read("embeddings.position_embeddings")[0]
        yield "class_token", read("embeddings.cls_token")[0] + positions[0]
        yield "positions", _resample(positions[1:], size // PATCH_SIDE)
        for part in ("weight", "bias"):
            yield f"patches.{part}", read(f"embeddings.patch_embeddings.projection.{part}")
            yield f"norm.{part}", read(f"layernorm.{part}")

    def block(source: str) -> Iterator[tuple[str, _Doubles]]:
        def linear(name: str) -> tuple[_Doubles, _Doubles]:
            return read(f"{source}.{name}.weight"), read(f"{source}.{name}.bias")

        query, query_bias = linear("attention.attention.query")
        yield "query.weight", query / math.sqrt(HEAD_WIDTH)
        yield "query.bias", query_bias / math.sqrt(HEAD_WIDTH)
        # The keys' bias adds the same to each of a query's scores, which the softmax undoes.
        yield "key.weight", linear("attention.attention.key")[0]
        # Attention weights sum to one, so the values' bias can join that of the next layer.
        value, value_bias = linear("attention.attention.value")
        yield "value.weight", value
        mix, mix_bias = linear("attention.output.dense")
        scale = read(f"{source}.layer_scale1.lambda1")
        yield "mix.weight", mix * scale[:, None]
        yield "mix.bias", (mix_bias + (mix * value_bias).sum(axis=1)) * scale
        yield from zip(("widen.weight", "widen.bias"), linear("mlp.fc1"), strict=True)
        narrow, narrow_bias = linear("mlp.fc2")
        scale = read(f"{source}.layer_scale2.lambda1")
        yield "narrow.weight", narrow * scale[:, None]
        yield "narrow.bias", narrow_bias * scale
        for name in ("norm1.weight", "norm1.bias", "norm2.weight", "norm2.bias"):
            yield name, read(f"{source}.{name}")

    for name, tensor in ends():
        yield name, np.ascontiguousarray(tensor, np.float32)
    for index in range(sum(name.endswith("layer_scale1.lambda1") for name in names)):
        for name, tensor in block(f"encoder.layer.{index}"):
            yield f"blocks.{index}.{name}", np.ascontiguousarray(tensor, np.float32)


def _resample(positions: _Doubles, side: int) -> _Doubles:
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
