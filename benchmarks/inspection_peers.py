"""anomalib's PatchCore, with its default layers, neighbours and coreset."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch
from anomalib.models.image.patchcore.torch_model import PatchcoreModel
from torchvision.transforms import v2

from edge_sdk.base.arrays import Floats
from edge_sdk.images.loading import load_image

_CORESET = 0.1


class PatchCore:
    def __init__(self, size: int, threads: int) -> None:
        torch.set_num_threads(threads)
        self._model = PatchcoreModel(["layer2", "layer3"], "wide_resnet50_2.tv_in1k")
        self._prepare = v2.Compose(
            [
                v2.ToImage(),
                v2.ToDtype(torch.float32, scale=True),
                v2.Resize((size, size)),
                v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
            ]
        )
        # The backbone sees each picture once, whatever the number of draws.
        self._tensor = cache(lambda path: self._prepare(load_image(path))[None])
        backbone = self._model.feature_extractor
        backbone.forward = cache(backbone.forward)

    def run(self, good: Sequence[Path], test: Sequence[Path]) -> tuple[list[float], list[Floats]]:
        """Each test picture's score and heat map."""
        torch.manual_seed(0)
        with torch.no_grad():
            self._model.training = True  # Not `train()`, which would unfreeze the batch norms.
            for path in good:
                self._model(self._tensor(path))
            self._model.subsample_embedding(_CORESET)
            self._model.eval()
            said = [self._model(self._tensor(path)) for path in test]
        return [float(one.pred_score) for one in said], [
            one.anomaly_map[0, 0].numpy() for one in said
        ]
