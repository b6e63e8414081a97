"""What a competent user would write instead: transformers and torch, or OpenVINO.

python baseline.py MODEL REVISION SIZE THREADS PRECISION PROTOTYPES.npz IMAGE
"""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

Step = Callable[[Any], Any]
TORCH_PRECISIONS = ("float32", "bfloat16", "int8")

_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[..., None, None]


def by_hand(size: int) -> Step:
    """Resizes only the 87.5% crop, with Pillow."""

    def prepare(picture: Image.Image) -> Any:
        half, (x, y) = min(picture.size) * 7 / 16, np.array(picture.size) / 2
        box = x - half, y - half, x + half, y + half
        square = picture.convert("RGB").resize((size, size), Image.Resampling.BICUBIC, box, 2)
        pixels = np.asarray(square).transpose(2, 0, 1).astype(np.float32, order="C")
        return ((pixels / 255 - _MEAN) / _STD)[None]

    return prepare


def by_processor(model: str, revision: str, size: int, backend: str) -> Step:
    """The model's own, on "torchvision" or "pil"."""
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(
        model,
        revision=revision,
        backend=backend,
        size={"shortest_edge": size * 8 // 7},
        crop_size={"height": size, "width": size},
    )
    return lambda picture: processor(images=picture, return_tensors="pt")["pixel_values"].numpy()


def on_torch(model: str, revision: str, size: int, threads: int, precision: str) -> Step:
    import torch
    from transformers import AutoModel

    torch.set_num_threads(threads)
    network = AutoModel.from_pretrained(model, revision=revision, attn_implementation="sdpa").eval()
    # As it comes, it resizes its position embeddings again for every picture.
    embeddings, tokens = network.embeddings, torch.zeros(1, (size // 14) ** 2 + 1, 384)
    positions = embeddings.interpolate_pos_encoding(tokens, size, size).detach()
    dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
    network, positions = network.to(dtype), positions.to(dtype)
    if precision == "int8":
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # It is deprecated, and torch has nothing as quick.
            by_channel = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
            network = torch.ao.quantization.quantize_dynamic(network, by_channel)
    network.embeddings.interpolate_pos_encoding = lambda *_: positions

    @torch.inference_mode()
    def run(pixels: Any) -> Any:
        return network(torch.from_numpy(pixels).to(dtype)).pooler_output[0].float().numpy()

    return run


def on_openvino(graph: Path, threads: int, calibration: Iterable[Any] | None = None) -> Step:
    """It gets our own trimmed graph. With pictures to calibrate on, NNCF makes that int8."""
    os.environ.update(CI="true", NNCF_CI="1")  # Or both libraries report their use.
    import openvino

    model = openvino.Core().read_model(graph)
    if calibration is not None:
        import nncf

        data, kind = nncf.Dataset(list(calibration)), nncf.ModelType.TRANSFORMER
        model = nncf.quantize(model, data, model_type=kind)
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    settings |= {"ENABLE_CPU_PINNING": False, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.compile_model(model, "CPU", settings).create_infer_request()
    return lambda pixels: request.infer([pixels], share_inputs=True)[0][0]


class Baseline:
    """A network, a way to prepare its input, and a nearest mean."""

    def __init__(self, network: Step, prepare: Step, prototypes: Mapping[str, Any]) -> None:
        self._network, self._prepare = network, prepare
        self._labels, self._prototypes = list(prototypes), np.array(list(prototypes.values()))

    def embed(self, path: Path, *, draft: int | None = None) -> Any:
        """`draft` borrows the SDK's shortcut for large JPEGs, down to that many pixels."""
        with Image.open(path) as picture:
            if draft:
                picture.draft("RGB", (draft, draft))
            ImageOps.exif_transpose(picture, in_place=True)
            vector = self._network(self._prepare(picture))
        return vector / np.linalg.norm(vector)

    def predict(self, path: Path, *, draft: int | None = None) -> str:
        distances = np.linalg.norm(self._prototypes - self.embed(path, draft=draft), axis=1)
        return self._labels[int(distances.argmin())]


if __name__ == "__main__":
    model, revision, size, threads, precision, prototypes, image = sys.argv[1:]
    network = on_torch(model, revision, int(size), int(threads), precision)
    print(
        Baseline(network, by_hand(int(size)), np.load(prototypes)).predict(Path(image)), flush=True
    )
