"""Networks that the user's own code makes."""

import hashlib
import importlib.util
import logging
import sys
from dataclasses import replace
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType

import torch
from torch import nn

from edge_sdk import InputError
from edge_sdk.base import require_regular
from exporter.backbones.base import Backbone
from exporter.backbones.torchvision_check import hide_broken_torchvision
from exporter.errors import ExportError, cause_of
from exporter.options import Options

_log = logging.getLogger(__name__)

_HEADS = ("fc", "classifier", "heads", "head")


def call_factory(reference: str) -> nn.Module:
    """Import `module:factory` or `path/file.py:factory`, and call it with no arguments."""
    source, _, factory = reference.rpartition(":")
    file = Path(source).resolve() if source.endswith(".py") else None
    # As with `python FILE` and `python -m`, it can import its neighbours.
    folder = str(file.parent if file else Path.cwd())
    if folder not in sys.path:
        sys.path.insert(0, folder)
    hide_broken_torchvision()
    try:
        module = getattr(
            _import_file(file) if file else importlib.import_module(source), factory, None
        )
        if callable(module) and not isinstance(module, nn.Module):
            module = module()
    except Exception as error:  # It is the user's code.
        raise ExportError(f"Cannot make a network with {reference}. {cause_of(error)}") from error
    if module is None:
        raise ExportError(f"{source} has no {factory!r} that returns a network.")
    if not isinstance(module, nn.Module):
        raise ExportError(f"{reference} gives a {type(module).__name__}, not a torch.nn.Module.")
    return module


def adopt(module: nn.Module, options: Options) -> Backbone:
    """Wrap a module, dropping its head in place. A library's model is known by its class."""
    while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        module = module.module
    module = getattr(module, "_orig_mod", module)  # torch.compile's wrapper.
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise ExportError("torch cannot export TorchScript. Pass the module that was scripted.")
    library = type(module).__module__.partition(".")[0]
    defaults = Options(name=type(module).__name__, grey=_takes_grey(module), head=options.head)
    if options.head:
        _drop(module, options.head)

    if library == "timm" and hasattr(module, "pretrained_cfg"):
        from exporter.backbones.from_timm import TimmBackbone

        backbone: Backbone = TimmBackbone(module, size=options.size)
        backbone.defaults = replace(backbone.defaults, grey=defaults.grey)
    elif library == "transformers":
        from exporter.backbones.from_transformers import TransformersBackbone

        backbone = TransformersBackbone(module, defaults)
    else:
        backbone = Backbone(module, architecture=None, defaults=defaults)
        head = next((name for name, _ in module.named_children() if name in _HEADS), None)
        if head and library == "torchvision":
            _drop(module, head)
            backbone.defaults = replace(defaults, size=224, resize=256)
        elif head and not options.head:
            _log.warning("The layer %r is kept. If it is a classifier, add --head %s.", head, head)
    # The user's code may have changed what the library's name stands for.
    backbone.architecture = None
    return backbone


def _import_file(file: Path) -> ModuleType:
    """Under a name of its own: by its stem, another module of that name could be taken for it."""
    require_regular(file)
    name = f"factory_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    loader = SourceFileLoader(name, str(file))
    module = sys.modules[name] = importlib.util.module_from_spec(ModuleSpec(name, loader))
    module.__file__ = str(file)
    loader.exec_module(module)
    return module


def _takes_grey(module: nn.Module) -> bool:
    first = next((part for part in module.modules() if isinstance(part, nn.Conv2d)), None)
    return first is not None and first.in_channels == 1


def _drop(module: nn.Module, head: str) -> None:
    if head not in dict(module.named_modules()):
        layers = ", ".join(name for name, _ in module.named_children())
        raise InputError(f"The network has no layer {head!r}. Its layers are: {layers}.")
    module.set_submodule(head, nn.Identity())
