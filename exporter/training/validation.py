"""How well a network tells apart classes that it was not trained on."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from exporter.training.data import ImageSet, Rows
from exporter.training.objective import leave_out, squared_distances

MAX_CLASSES = 500
MAX_IMAGES_PER_CLASS = 20
_BATCH = 64


@torch.no_grad()
def validate(
    network: nn.Module,
    data: ImageSet,
    labels: Sequence[str],
    *,
    unit_length: bool,
    device: torch.device,
) -> float:
    """Accuracy, 0 to 1, among all these classes at once, averaged by class.

    Each image is classified with prototypes made of all the others, so there is no draw of
    shots whose luck could pick the best checkpoint.
    """
    classes = [
        _thin(data.rows[labels[index]], MAX_IMAGES_PER_CLASS)
        for index in _thin(np.arange(len(labels)), MAX_CLASSES)
    ]
    rows = np.concatenate(classes)
    network.eval()
    vectors = torch.cat(
        [
            network(data.standardise(data.images(rows[start : start + _BATCH]).to(device))).cpu()
            for start in range(0, len(rows), _BATCH)
        ]
    )
    if unit_length:
        vectors = nn.functional.normalize(vectors, dim=1)
    counts = torch.tensor([len(members) for members in classes])
    owners = torch.repeat_interleave(counts)
    prototypes = torch.stack([part.mean(dim=0) for part in torch.split(vectors, counts.tolist())])
    distances = leave_out(squared_distances(vectors, prototypes), owners, counts[owners])
    hits = torch.bincount(owners[distances.argmin(dim=1) == owners], minlength=len(classes))
    return float((hits.double() / counts).mean())


def _thin(rows: Rows, most: int) -> Rows:
    places = np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)
    return np.asarray(rows[places])
