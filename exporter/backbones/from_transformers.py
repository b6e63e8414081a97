"""Vision models of the transformers library."""

import inspect
import json
import logging
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import transformers
from huggingface_hub import ModelCard
from PIL import Image
from safetensors.torch import load
from torch import Tensor, nn
from transformers.utils.hub import cached_file

from edge_sdk.encoder import Interpolation, prepare
from exporter.backbones.base import Backbone, with_settings
from exporter.backbones.weights import find_prefix, is_head, refuse_mismatch
from exporter.errors import ExportError, cause_of
from exporter.options import Options
from exporter.photographs import photographs

_log = logging.getLogger(__name__)

# In standard deviations of the input. Resampling libraries differ by a tenth of this.
_MAX_PIXEL_ERROR = 0.1
# Settings that change what a model computes, and leave no trace in the shapes of its weights.
_SHAPELESS = re.compile(
    r"hidden_act|\w*norm_eps|rope_theta|pooling_type|pool_size|num_groups|sr_ratios|"
    r"downsample_in_\w+|output_stride|(patch_)?strides?|(global_|tf_|patch_)?padding"
)


class TransformersBackbone(Backbone):
    centring = "floor"

    def __init__(self, model: Any, defaults: Options, *, bgr: bool = False) -> None:
        model = model.base_model
        # ViT's dense pooler is a head, and most checkpoints leave it untrained.
        if hasattr(getattr(model, "pooler", None), "dense"):
            model.pooler = None
        settings = _unusual_settings(model.config) | ({"bgr": True} if bgr else {})
        architecture = with_settings(f"hf:{model.config.model_type}", settings)
        super().__init__(model, architecture=architecture, defaults=defaults)
        self.bgr = bgr
        tokens = ("cls_token", "class_embedding", "distillation_token", "register_tokens")
        self.prefix_tokens = sum(
            weight.numel() // weight.shape[-1]
            for name, weight in model.named_parameters()
            if name.endswith(tokens)
        )

    def forward(self, images: Tensor) -> Tensor:
        output = self._run(images)
        vector: Tensor | None = output.get("pooler_output")
        if vector is None:
            features: Tensor = output.last_hidden_state
            return features[:, 0] if self.prefix_tokens and features.ndim == 3 else features
        if hasattr(self.model, "visual_projection"):  # CLIP compares images after it.
            vector = cast(Tensor, self.model.visual_projection(vector))
        return vector.flatten(1)

    def features(self, images: Tensor) -> Tensor:
        return cast(Tensor, self._run(images).last_hidden_state)

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        """Through the library, which knows what each of its releases called the tensors."""
        prefix = find_prefix(tensors, self.model.state_dict())
        # A classifier lies beside the base model, under the same outer wrappers.
        outer = prefix.removesuffix(f"{self.model.base_model_prefix}.")
        with _quietly():
            loaded, report = type(self.model).from_pretrained(
                None,
                config=self.model.config,
                state_dict={key.removeprefix(outer): value for key, value in tensors.items()},
                output_loading_info=True,
                ignore_mismatched_sizes=True,
            )
        needed = self.model.state_dict()
        refuse_mismatch(
            missing=sorted(key for key in report["missing_keys"] if key in needed),
            unexpected=sorted(
                key
                for key in report["unexpected_keys"]
                if not is_head(key.removeprefix(f"{self.model.base_model_prefix}."))
            ),
            misshapen=sorted(report["mismatched_keys"]),
        )
        self.model.load_state_dict({key: loaded.state_dict()[key] for key in needed})

    def computed_weights(self) -> Mapping[str, Tensor]:
        """None: the buffers that the library does not save follow from the configuration."""
        return {}

    def published_weights(self) -> dict[str, Tensor]:
        """The tensors under the names that they have on the hub."""
        with tempfile.TemporaryDirectory() as folder, _quietly():
            self.model.save_pretrained(folder)
            return load(Path(folder, "model.safetensors").read_bytes())

    def prepare_for_tracing(self, example: Tensor) -> None:
        for module in self.model.modules():
            if hasattr(module, "interpolate_pos_encoding"):
                _answer_once(module, "interpolate_pos_encoding")
        self(example)

    def _run(self, images: Tensor) -> Any:
        tower = getattr(self.model, "vision_model", self.model)
        resizes = "interpolate_pos_encoding" in inspect.signature(tower.forward).parameters
        return tower(
            pixel_values=images.flip(1) if self.bgr else images,
            **({"interpolate_pos_encoding": True} if resizes else {}),
        )


def open_transformers(repository: str) -> TransformersBackbone:
    """Load from the hub or from a folder. Code that comes with a model is never run."""
    processor = _fetch(transformers.AutoImageProcessor, repository)
    folder = Path(repository)
    defaults = replace(
        _read_processor(processor),
        name=f"hf:{folder.resolve().name if folder.is_dir() else repository}",
        licence=_read_licence(repository),
    )
    bgr = bool(getattr(processor, "do_flip_channel_order", False))
    _compare_with_processor(defaults, processor, bgr=bgr)
    model, missing = fetch_model(repository)
    backbone = TransformersBackbone(model, defaults, bgr=bgr)
    # The library fills what the repository lacks with random numbers.
    needed = backbone.model.state_dict()
    refuse_mismatch(missing=[key for key in missing if key in needed], unexpected=[], misshapen=[])
    return backbone


def fetch_model(repository: str, revision: str = "main") -> tuple[Any, list[str]]:
    """The headless model, and the keys for which the repository has no weights."""
    model, report = _fetch(
        transformers.AutoModel, repository, revision=revision, output_loading_info=True
    )
    return model.float(), sorted(report["missing_keys"])


def _fetch(kind: Any, repository: str, **options: Any) -> Any:
    try:
        with _quietly():
            return kind.from_pretrained(repository, trust_remote_code=False, **options)
    except Exception as error:  # The hub, the readers and the models each have their own.
        raise ExportError(
            f"Cannot load {repository} as a transformers vision model. {cause_of(error)}"
        ) from error


def _unusual_settings(config: Any) -> dict[str, object]:
    """Those that the weights do not show, where they differ from the library's defaults."""
    config = getattr(config, "vision_config", None) or config
    usual: Mapping[str, object] = {}
    with suppress(TypeError, ValueError), _quietly():  # Some configurations have no defaults.
        usual = _shapeless_settings(type(config)())
    own = _shapeless_settings(config)
    return {name: value for name, value in own.items() if value != usual.get(name)}


def _shapeless_settings(config: Any) -> dict[str, object]:
    settings = json.loads(config.to_json_string(use_diff=False))
    found = {name: value for name, value in settings.items() if _SHAPELESS.fullmatch(name)}
    heads, width = settings.get("num_attention_heads"), settings.get("hidden_size")
    if isinstance(heads, int) and isinstance(width, int):
        # Models of one family keep the width of a head, whatever their size.
        return found | {"head_width": width // heads}
    return found | {"heads": heads or settings.get("num_heads")}


def _read_licence(repository: str) -> str | None:
    try:
        card = cached_file(repository, "README.md")
        licence = ModelCard.load(Path(card)).data.get("license") if card else None
    except (OSError, ValueError):
        return None
    return licence if isinstance(licence, str) else None


def _read_processor(processor: Any) -> Options:
    def setting(name: str, otherwise: Any = None) -> Any:
        value = getattr(processor, name, None)
        return otherwise if value is None else value

    sides = dict(setting("size", {}))
    shorter = sides.get("shortest_edge")
    size = resize = shorter or sides.get("height") or 224
    squash = not shorter
    if setting("do_center_crop") and setting("crop_size"):
        size = dict(processor.crop_size)["height"]
    if shorter and setting("crop_pct"):  # ConvNeXt's processor, which ResNets use too.
        squash = shorter >= 384
        resize = shorter if squash else int(shorter / processor.crop_pct)

    # Whatever the processor multiplies by, an encoder's pixels run from 0 to 1.
    scale = 255 * (setting("rescale_factor", 1 / 255) if setting("do_rescale", True) else 1)
    normalises = setting("do_normalize", False)
    mean, std = (processor.image_mean, processor.image_std) if normalises else (0, 1)
    interpolation = Image.Resampling(int(setting("resample", Image.Resampling.BILINEAR)))
    return Options(
        size=size,
        resize=max(size, resize),
        squash=squash,
        interpolation=cast(Interpolation, interpolation.name.lower()),
        mean=tuple((np.atleast_1d(mean) / scale).round(9).tolist()),
        std=tuple((np.atleast_1d(std) / scale).round(9).tolist()),
    )


def _compare_with_processor(options: Options, processor: Any, *, bgr: bool) -> None:
    """Processors are code, and some do more than their settings say."""
    photograph = photographs()[0].crop((0, 0, 400, 300))  # A longer one would not be cropped.
    theirs = processor(images=photograph, return_tensors="pt")["pixel_values"].numpy()
    ours = prepare(photograph, options.preprocessing("floor"))[:, :: -1 if bgr else 1]
    if ours.shape != theirs.shape or np.abs(ours - theirs).mean() > _MAX_PIXEL_ERROR * ours.std():
        _log.warning(
            "%s prepares pictures in a way that an encoder cannot describe, so vectors will "
            "differ from the library's. See --size, --resize, --mean and --std.",
            type(processor).__name__,
        )


def _answer_once(module: nn.Module, method: str) -> None:
    """Make a method repeat its first answer. Traced, bicubic resizing is slow and inexact."""
    compute = getattr(module, method)

    def remembered(*arguments: Any, **keywords: Any) -> Any:
        if not hasattr(module, "first_answer"):
            module.register_buffer("first_answer", compute(*arguments, **keywords).clone())
        return module.first_answer

    setattr(module, method, remembered)


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the library's report on dropped heads. What matters in it is raised from here."""
    level = transformers.logging.get_verbosity()
    bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity(logging.ERROR)
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call, unused-ignore]
    try:
        yield
    finally:
        transformers.logging.set_verbosity(level)
        if bars:
            transformers.logging.enable_progress_bar()  # type: ignore[no-untyped-call, unused-ignore]
