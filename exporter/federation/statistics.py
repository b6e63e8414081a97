"""A run that starts from trained weights leaves their batch-norm statistics as they are.

A site's few classes would replace statistics that the weights rely on, faster than training can
make up for. The task does not say how its run began, so the weights do: statistics that have
been measured, and yet have counted no batch, are those of a checkpoint.
"""

from collections.abc import Iterator

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


def mark_statistics_as_given(network: nn.Module) -> None:
    for _, _, batches in _batch_norms(network):
        batches.zero_()


def hold_given_statistics(network: nn.Module) -> None:
    """Call it after `train`."""
    for layer, mean, batches in _batch_norms(network):
        if mean.any() and not batches:
            layer.eval()


def _batch_norms(network: nn.Module) -> Iterator[tuple[nn.Module, Tensor, Tensor]]:
    for layer in network.modules():
        if isinstance(layer, _BatchNorm):
            mean, batches = layer.running_mean, layer.num_batches_tracked
            if mean is not None and batches is not None:
                yield layer, mean, batches
