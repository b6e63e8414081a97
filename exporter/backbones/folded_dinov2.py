"""DINOv2 rewritten to do only the work that its class token needs, in standard operators.

Tokens have no batch axis, so each linear layer traces to one `Gemm` that adds its own bias.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from edge_sdk.base import Floats
from edge_sdk.encoder import HEAD_WIDTH, PATCH_SIDE, fold_weights

_NORM_EPSILON = 1e-6


class FoldedDinov2(nn.Module):
    """Maps one picture (1, 3, size, size) to its class token (1, width)."""

    def __init__(self, published: Mapping[str, Floats], size: int) -> None:
        super().__init__()
        folded = fold_weights(published, published.__getitem__, size)
        tensors = {name: torch.from_numpy(array) for name, array in folded}
        width = len(tensors["norm.weight"])
        depth = sum(name.endswith(".key.weight") for name in tensors)
        with torch.device("meta"):
            self.patches = nn.Conv2d(3, width, PATCH_SIDE, stride=PATCH_SIDE)
            self.class_token = nn.Parameter(torch.empty(1, width))
            self.positions = nn.Parameter(torch.empty((size // PATCH_SIDE) ** 2, width))
            self.blocks = nn.ModuleList(_Block(width, last=n == depth - 1) for n in range(depth))
            self.norm = nn.LayerNorm(width, _NORM_EPSILON)
        self.load_state_dict(tensors, assign=True)

    def forward(self, pixels: Tensor) -> Tensor:
        patches = self.patches(pixels).reshape(-1, len(self.positions)).T + self.positions
        tokens = torch.cat([self.class_token, patches])
        for block in self.blocks:
            tokens = block(tokens)
        vector: Tensor = self.norm(tokens)
        return vector


class _Block(nn.Module):
    def __init__(self, width: int, *, last: bool) -> None:
        super().__init__()
        self.last = last
        self.heads = width // HEAD_WIDTH
        self.norm1 = nn.LayerNorm(width, _NORM_EPSILON)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.mix = nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width, _NORM_EPSILON)
        self.widen = nn.Linear(width, 4 * width)
        self.narrow = nn.Linear(4 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        seen = asking = self.norm1(tokens)
        if self.last:  # Nothing reads what the last block makes of the patches.
            tokens, asking = tokens[:1], seen[:1]
        queries = self._by_head(self.query(asking)).permute(1, 0, 2)
        keys = self._by_head(self.key(seen)).permute(1, 2, 0)
        values = self._by_head(self.value(seen)).permute(1, 0, 2)
        attended = ((queries @ keys).softmax(-1) @ values).permute(1, 0, 2).flatten(1)
        tokens = tokens + self.mix(attended)
        result: Tensor = tokens + self.narrow(_gelu(self.widen(self.norm2(tokens))))
        return result

    def _by_head(self, tokens: Tensor) -> Tensor:
        return tokens.reshape(-1, self.heads, HEAD_WIDTH)


def _gelu(x: Tensor) -> Tensor:
    """Spelt in an order that onnxruntime fuses into one kernel, which torch's own is not."""
    return (x * 0.5) * (torch.erf(x / math.sqrt(2)) + 1)
