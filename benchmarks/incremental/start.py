"""The network that the baselines start from, cut into a frozen part and a part to train."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from benchmarks.vectors import CachedEncoder
from edge_sdk.encoder.preprocess import prepare, probe_picture
from edge_sdk.errors import InputError
from edge_sdk.images.loading import load_image
from exporter.building.loading import load_network
from exporter.options import Options


class Start:
    """At first, `body(inputs(paths))` gives the vectors of the encoder that the devices run."""

    def __init__(self, frozen: Callable[[Path], Tensor], body: nn.Module, dimensions: int) -> None:
        self._frozen = frozen
        self._outputs: dict[Path, Tensor] = {}
        self.body = body
        self.dimensions = dimensions

    @classmethod
    def after(cls, encoder: CachedEncoder) -> "Start":
        """The whole encoder is frozen, and a square layer behind it starts as the identity."""
        layer = nn.Linear(encoder.info.dimensions, encoder.info.dimensions, bias=False)
        nn.init.eye_(layer.weight)
        return cls(lambda path: torch.tensor(encoder.embed(path)), layer, encoder.info.dimensions)

    @classmethod
    def inside_conv4(cls, encoder: CachedEncoder, checkpoint: Path) -> "Start":
        """The last two of the four blocks are trained. The first two are 78% of the work."""
        network = load_network("conv4", Options(), checkpoint)
        steps = network.preprocessing
        with torch.no_grad():
            vector = network.module(torch.tensor(prepare(probe_picture(), steps)))[0]
        probe = torch.tensor(encoder.info.probe)
        if vector.shape != probe.shape or torch.cosine_similarity(vector, probe, dim=0) < 0.999:
            raise InputError(f"{checkpoint} is not the network that the encoder was built from.")
        blocks = network.module.backbone.model.encoder
        first, blocks_left = blocks[:2], blocks[2:]

        @torch.no_grad()
        def frozen(path: Path) -> Tensor:
            maps: Tensor = first(
                torch.tensor(prepare(load_image(path, min_side=steps.min_side), steps))
            )
            return maps[0]

        network.module.backbone.model.encoder = blocks_left
        # Batch norm stays in inference mode: the statistics of a few classes would ruin it.
        return cls(frozen, network.module.eval(), encoder.info.dimensions)

    def inputs(self, paths: Sequence[Path]) -> Tensor:
        for path in paths:
            if path not in self._outputs:
                self._outputs[path] = self._frozen(path)
        batch = torch.stack([self._outputs[path] for path in paths])
        return batch.contiguous(memory_format=torch.channels_last) if batch.ndim == 4 else batch
