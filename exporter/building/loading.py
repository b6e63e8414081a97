"""From a backbone's name, options and a checkpoint to a network.

Each library is imported only when it is named: they are slow to load, and one may be broken.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from edge_sdk import InputError
from edge_sdk.base import require_extra
from edge_sdk.encoder import PATCHES_SIZE
from exporter.backbones.base import Backbone
from exporter.backbones.federated import PAPER_NETWORKS, open_paper_network
from exporter.backbones.from_python import adopt, call_factory
from exporter.backbones.fusion import fold, with_mixer
from exporter.backbones.paper import open_conv4, open_resnet18
from exporter.backbones.torchvision_check import hide_broken_torchvision
from exporter.building.checkpoints import Checkpoint, read_checkpoint
from exporter.building.network import GEM_KEY, Network, copy_of
from exporter.errors import ExportError
from exporter.options import Options

UNTRAINED = ("resnet18-untrained", "conv4", *PAPER_NETWORKS)
SHORT_NAMES = ("dinov2-small", "resnet18", *UNTRAINED)
_IMAGENET_RESNET18 = "timm:resnet18.a1_in1k"


def load_network(
    backbone: str | nn.Module, options: Options, checkpoint: Path | Checkpoint | None = None
) -> Network:
    """Raises `EdgeError`. A module is copied; untrained weights are the same on every call."""
    if not isinstance(backbone, str | nn.Module):
        raise InputError(f"A backbone is a name or an nn.Module, not a {type(backbone).__name__}.")
    if isinstance(checkpoint, Checkpoint):
        saved = checkpoint
    else:
        saved = read_checkpoint(checkpoint) if checkpoint else Checkpoint({})
    if options.mean and max(options.mean) > 1:
        raise InputError(
            f"The mean is {options.mean}, but pixels run from 0 to 1 here. "
            "If mean and std are for 0 to 255, divide by 255."
        )
    options = options.over(saved.options)
    tensors = fold(saved.tensors)
    gem_key = next((key for key in tensors if f".{key}".endswith(f".{GEM_KEY}")), None)

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # `torch.manual_seed` would reset the GPUs' too.
        if isinstance(backbone, str):
            opened = _open(backbone, options, tensors)
            opened.model = with_mixer(opened.model, tensors)
        else:
            opened = adopt(copy_of(backbone), options)

    exponent = None
    if gem_key and not any(key.endswith(GEM_KEY) for key in opened.model.state_dict()):
        exponent = tensors.pop(gem_key)
        options = replace(options, pool=options.pool or "gem")
    if checkpoint:
        opened.load(tensors)
    network = Network.from_backbone(opened, options)
    if exponent is not None and network.module.gem is not None:
        if exponent.numel() != 1:
            raise ExportError(f"{gem_key} holds {exponent.numel()} numbers, and GeM takes one.")
        network.module.gem.p.data[:] = exponent.item()
    return network


def load_patch_network(
    backbone: str | nn.Module, options: Options, checkpoint: Path | None
) -> Network:
    if options.pool or options.resize or options.normalise is False:
        raise InputError(
            "Patches are of the whole picture, unpooled and normalised, so leave those options out."
        )
    sized = replace(options, size=options.size or PATCHES_SIZE, squash=True)
    return load_network(backbone, sized, checkpoint).for_patches()


def _open(name: str, options: Options, tensors: Mapping[str, Tensor]) -> Backbone:
    if name == "resnet18":
        authors_layout = any(key.endswith("encoder.0.weight") for key in tensors)
        name = "resnet18-untrained" if authors_layout else _IMAGENET_RESNET18
    library, colon, rest = name.partition(":")
    if colon and library not in ("timm", "hf"):
        return adopt(call_factory(name), options)
    if options.head:
        raise InputError(f"--head is for your own modules; the head of {name} is always dropped.")

    if name == "conv4":
        return open_conv4(options, tensors)
    if name == "resnet18-untrained":
        return open_resnet18(options, tensors)
    if name in PAPER_NETWORKS:
        return open_paper_network(name, options)
    if library == "timm" and rest:
        if fault := hide_broken_torchvision():
            raise ExportError(
                f"{name} needs torchvision, which cannot be imported. {fault}\n"
                "Install a matching pair: pip install --force-reinstall torch torchvision"
            )
        require_extra("exporter", "timm")
        from exporter.backbones.from_timm import open_timm

        return open_timm(rest, options, pretrained=not tensors)
    if name == "dinov2-small" or (library == "hf" and rest):
        require_extra("exporter", "transformers")
        hide_broken_torchvision()
        from exporter.backbones.dinov2 import open_dinov2_small
        from exporter.backbones.from_transformers import open_transformers

        return open_transformers(rest) if rest else open_dinov2_small(options.size)
    raise InputError(
        f"The backbone {name!r} is unknown. Use timm:NAME, hf:REPO, module:factory, "
        f"file.py:factory, or one of {', '.join(SHORT_NAMES)}. Weights go after --checkpoint."
    )
