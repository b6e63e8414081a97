"""From a task and its weights to a learner that is ready to train."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from edge_sdk.protocol import BUILT_IN, Task
from exporter.backbones.fusion import without_additions
from exporter.building.checkpoints import Checkpoint, read_checkpoint
from exporter.building.loading import load_network
from exporter.building.network import Network
from exporter.errors import ExportError
from exporter.federation.learner import Learner
from exporter.federation.statistics import mark_statistics_as_given
from exporter.options import Options

_RESNET_PARTS = {"conv1": 0, "bn1": 1, "layer1": 4, "layer2": 5, "layer3": 6, "layer4": 7}
_RESNET_PART = re.compile(rf"^({'|'.join(_RESNET_PARTS)})\.")


def prepare_learner(
    task: Task, weights: Path | None, *, given: Collection[str]
) -> tuple[Network, Learner]:
    """Raises `ExportError` unless the architecture is built in or among those `given`."""
    recipe, name = task.recipe, task.recipe.architecture
    if name not in (*BUILT_IN, *given):
        raise ExportError(f"This participant was not given the architecture {name}.")
    saved = read_checkpoint(weights, safetensors_only=True) if weights else None
    if name == "resnet18":
        name, saved = "resnet18-untrained", saved and _in_authors_layout(saved)
    options = Options(size=recipe.size, grey=recipe.grey)
    if saved is None or task.round == 1:
        network = load_network(name, options, saved)
        mark_statistics_as_given(network.module)
        return network, Learner(network, recipe, task.labels)
    network = load_network(name, options, replace(saved, tensors=without_additions(saved.tensors)))
    learner = Learner(network, recipe, task.labels)
    learner.load({key: tensor.numpy() for key, tensor in saved.tensors.items()})
    return network, learner


def _in_authors_layout(checkpoint: Checkpoint) -> Checkpoint:
    """Rename timm's and torchvision's ResNet-18 to ours, which can be cut for fusion."""
    tensors = {
        _RESNET_PART.sub(lambda part: f"encoder.{_RESNET_PARTS[part[1]]}.", key): tensor
        for key, tensor in checkpoint.tensors.items()
    }
    return replace(checkpoint, tensors=tensors)
