"""Turn a torch network into an encoder: one ONNX file that describes itself."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from exporter.errors import ExportError
from exporter.extra import require_exporter
from exporter.outputs import protect_source

if TYPE_CHECKING:
    from torch import nn

    from edge_sdk.encoder import EncoderInfo, Interpolation
    from exporter.options import Pool

__all__ = ["ExportError", "build"]


def build(
    module: "nn.Module | str",
    output: str | os.PathLike[str],
    *,
    checkpoint: str | os.PathLike[str] | None = None,
    patches: bool = False,
    size: int | None = None,
    resize: int | None = None,
    squash: bool | None = None,
    interpolation: "Interpolation | None" = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    grey: bool | None = None,
    pool: "Pool | None" = None,
    normalise: bool | None = None,
    head: str | None = None,
    name: str | None = None,
    licence: str | None = None,
) -> "EncoderInfo":
    """Trace a module, or a backbone given by name, check it against torch, and write it.

    The keywords are the options of `exporter build`; None means the model's own. `mean` and
    `std` are for pixels from 0 to 1. The module is left as it was. Raises `EdgeError`, and then
    writes nothing.
    """
    require_exporter()
    from exporter.building.export import export_network
    from exporter.building.loading import load_network, load_patch_network
    from exporter.options import Options

    options = Options(
        size=size,
        resize=resize,
        squash=squash,
        interpolation=interpolation,
        mean=None if mean is None else tuple(map(float, mean)),
        std=None if std is None else tuple(map(float, std)),
        grey=grey,
        pool=pool,
        normalise=normalise,
        head=head,
        name=name,
        licence=licence,
    )
    weights = None if checkpoint is None else Path(checkpoint)
    protect_source(weights, Path(output))
    load = load_patch_network if patches else load_network
    return export_network(load(module, options, weights), Path(output)).info
