"""DINOv2's graph at any size, in float32 or int8. It does only what its output needs.

It has standard operators and fixed shapes, so that every provider takes it. They stand in the
orders that onnxruntime fuses into single kernels.
"""

import math
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.encoder.default.dinov2 import HEAD_WIDTH, PATCH_SIDE, Checkpoint
from edge_sdk.encoder.default.writing import FLOAT32, INPUT, OUTPUT, GraphWriter
from edge_sdk.encoder.int8 import quantise

PATCH_BLOCKS = 6, 9
"""A patch's vector is its tokens after so many blocks. Later ones find no more, and cost time."""
_NORM_EPSILON = 1e-6

Weights = Mapping[str, Floats]
NORMED = {"norm1": ("query", "key", "value"), "norm2": ("widen",)}
"""A block's layer norms, and the layers that read each."""


def write_graph(
    file: BinaryIO,
    checkpoint: Checkpoint,
    size: int,
    metadata: Mapping[str, str],
    loudness: Floats | None = None,
    *,
    patches: bool = False,
) -> None:
    """With `loudness`, the graph is int8.

    An input has one scale for all its channels, so a few loud ones would leave the rest few steps.
    `loudness` (blocks, 2, width) is what each layer norm's channels are divided by, and the weights
    that read them multiplied by.
    """
    graph, ends, count = GraphWriter(file), checkpoint.ends(size), (size // PATCH_SIDE) ** 2
    width = len(ends["norm.weight"])
    kernel = map(graph.tensor, (ends["patches.weight"], ends["patches.bias"]))
    grid = graph.node("Conv", INPUT, *kernel, strides=(PATCH_SIDE, PATCH_SIDE))
    rows = graph.node("Reshape", grid, graph.integers(width, count))
    rows = graph.node("Transpose", rows, perm=(1, 0))
    rows = graph.node("Add", rows, graph.tensor(ends["positions"]))
    after = [graph.node("Concat", graph.tensor(ends["class_token"]), rows, axis=0)]
    for index in range(max(PATCH_BLOCKS) if patches else checkpoint.depth):
        weights: Weights = checkpoint.block(index)
        if loudness is not None:
            weights = _evened(weights, loudness[index])
        block = _Block(graph, weights, count + 1, int8=loudness is not None)
        after.append(block.write(after[-1], last=index == checkpoint.depth - 1))
    if patches:
        plain = {"bare.weight": np.ones(width, "f4"), "bare.bias": np.zeros(width, "f4")}
        parts = [_norm(graph, after[blocks], plain, "bare") for blocks in PATCH_BLOCKS]
        tokens = graph.node("Concat", *parts, axis=1)
        graph.node("Slice", tokens, *map(graph.integers, (1, count + 1, 0)), output=OUTPUT)
    else:
        _norm(graph, after[-1], ends, "norm", output=OUTPUT)
    shape = (count, width * len(PATCH_BLOCKS)) if patches else (1, width)
    graph.finish((1, 3, size, size), shape, metadata)


def _evened(weights: Weights, loudness: Floats) -> Weights:
    evened = dict(weights)
    for (norm, layers), by in zip(NORMED.items(), loudness, strict=True):
        evened |= {name: weights[name] / by for name in (f"{norm}.weight", f"{norm}.bias")}
        evened |= {f"{layer}.weight": weights[f"{layer}.weight"] * by for layer in layers}
    return evened


def _norm(graph: GraphWriter, tokens: str, weights: Weights, name: str, output: str = "") -> str:
    affine = (graph.tensor(weights[f"{name}.{part}"]) for part in ("weight", "bias"))
    return graph.node("LayerNormalization", tokens, *affine, output=output, epsilon=_NORM_EPSILON)


class _Block:
    def __init__(self, graph: GraphWriter, weights: Weights, tokens: int, *, int8: bool) -> None:
        self._graph = graph
        self._weights = weights
        self._tokens = tokens
        self._int8 = int8
        self._width = len(weights["norm1.weight"])
        self._quantised: dict[str, list[str]] = {}

    def write(self, tokens: str, *, last: bool) -> str:
        node = self._graph.node
        seen = asking = _norm(self._graph, tokens, self._weights, "norm1")
        askers = self._tokens
        if last:  # Nothing reads what the last block makes of the patches.
            tokens, asking, askers = self._first(tokens), self._first(seen), 1
        queries = self._by_head(self._linear("query", asking), askers, (1, 0, 2))
        keys = self._by_head(self._linear("key", seen), self._tokens, (1, 2, 0))
        values = self._by_head(self._linear("value", seen), self._tokens, (1, 0, 2))
        attended = node("MatMul", node("Softmax", node("MatMul", queries, keys)), values)
        attended = node("Transpose", attended, perm=(1, 0, 2))
        attended = node("Reshape", attended, self._graph.integers(askers, self._width))
        tokens = node("Add", tokens, self._linear("mix", attended))
        wide = self._linear("widen", _norm(self._graph, tokens, self._weights, "norm2"))
        return node("Add", tokens, self._linear("narrow", self._gelu(wide)))

    def _linear(self, layer: str, x: str) -> str:
        graph, node = self._graph, self._graph.node
        weight, bias = self._weights[f"{layer}.weight"], self._weights.get(f"{layer}.bias")
        biases = [] if bias is None else [graph.tensor(bias)]
        if not self._int8:
            return node("Gemm", x, graph.tensor(weight), *biases, transB=1)
        if x not in self._quantised:  # The queries, keys and values share theirs.
            self._quantised[x] = [f"{x}.{part}" for part in ("steps", "scale", "zero")]
            graph.node_of_several("DynamicQuantizeLinear", [x], self._quantised[x], {})
        (x_steps, x_scale, x_zero), (steps, scales) = self._quantised[x], quantise(weight.T)
        sums = node("Cast", node("MatMulInteger", x_steps, graph.tensor(steps), x_zero), to=FLOAT32)
        product = node("Mul", sums, node("Mul", x_scale, graph.tensor(scales)))
        return node("Add", product, *biases) if biases else product

    def _gelu(self, x: str) -> str:
        node = self._graph.node
        half, root, one = (self._graph.tensor(np.array(n, "f4")) for n in (0.5, math.sqrt(2), 1))
        return node(
            "Mul", node("Mul", x, half), node("Add", node("Erf", node("Div", x, root)), one)
        )

    def _by_head(self, x: str, tokens: int, order: tuple[int, int, int]) -> str:
        shape = self._graph.integers(tokens, self._width // HEAD_WIDTH, HEAD_WIDTH)
        return self._graph.node("Transpose", self._graph.node("Reshape", x, shape), perm=order)

    def _first(self, x: str) -> str:
        return self._graph.node("Slice", x, *map(self._graph.integers, (0, 1, 0)))
