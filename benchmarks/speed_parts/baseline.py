"""What a competent user would write instead: transformers, torch and a nearest mean.

python baseline.py MODEL REVISION SIZE THREADS BACKEND PROTOTYPES.npz IMAGE
"""

import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import AutoImageProcessor, AutoModel


class Baseline:
    def __init__(self, model: str, revision: str, size: int, threads: int) -> None:
        torch.set_num_threads(threads)
        self._source, self._revision, self._size = model, revision, size
        self._model = AutoModel.from_pretrained(
            model, revision=revision, attn_implementation="sdpa"
        ).eval()
        self._labels: list[str] = []
        self._prototypes = torch.empty(0)

    def use_processor(self, backend: str) -> None:
        """The model's own, on "torchvision" or "pil", with its 87.5% crop at our input size."""
        self._processor = AutoImageProcessor.from_pretrained(
            self._source,
            revision=self._revision,
            backend=backend,
            size={"shortest_edge": self._size * 8 // 7},
            crop_size={"height": self._size, "width": self._size},
        )

    def know(self, prototypes: Mapping[str, np.ndarray]) -> None:
        self._labels = list(prototypes)
        self._prototypes = torch.from_numpy(np.stack(list(prototypes.values())))

    @torch.inference_mode()
    def embed(self, path: Path, *, draft: bool = False) -> torch.Tensor:
        """`draft` borrows the SDK's shortcut for large JPEGs."""
        with Image.open(path) as picture:
            if draft:
                picture.draft("RGB", (2 * self._size * 8 // 7,) * 2)
            ImageOps.exif_transpose(picture, in_place=True)
            inputs = self._processor(images=picture, return_tensors="pt")
        return torch.nn.functional.normalize(self._model(**inputs).pooler_output)[0]

    def predict(self, path: Path, *, draft: bool = False) -> str:
        distances = (self._prototypes - self.embed(path, draft=draft)).norm(dim=1)
        return self._labels[int(distances.argmin())]


if __name__ == "__main__":
    model, revision, size, threads, backend, prototypes, image = sys.argv[1:]
    baseline = Baseline(model, revision, int(size), int(threads))
    baseline.use_processor(backend)
    baseline.know(np.load(prototypes))
    print(baseline.predict(Path(image)), flush=True)
