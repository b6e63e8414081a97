"""A whole training run, from folders of images to a verified encoder."""

import hashlib
import logging
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import nn

from edge_sdk import InputError
from edge_sdk.base import Progress, no_progress
from edge_sdk.folders import class_folders
from exporter.building.checkpoints import save_checkpoint
from exporter.building.export import Export, export_network
from exporter.building.loading import UNTRAINED, load_network
from exporter.building.network import Network
from exporter.options import Options
from exporter.outputs import protect_source
from exporter.training.curve import draw_curve
from exporter.training.data import load_images
from exporter.training.history import Check, best_of
from exporter.training.recipe import Recipe
from exporter.training.resume import restore_run, save_run
from exporter.training.split import Split, hold_out, require_enough
from exporter.training.trainer import Trainer

logger = logging.getLogger(__name__)

# Marks the labels of a validation folder. No label from a folder's name has a slash.
_VALIDATION = "validation/"


@dataclass(frozen=True)
class Trained:
    export: Export
    checkpoint: Path
    curve: Path
    split: Split
    history: tuple[Check, ...]


def train(
    data: Path,
    output: Path,
    *,
    backbone: str,
    options: Options,
    recipe: Recipe,
    checkpoint: Path | None = None,
    held_out: Path | Sequence[str] = (),
    device: torch.device,
    restart: bool = False,
    progress: Progress = no_progress,
    on_check: Callable[[Check], None] = lambda check: None,
) -> Trained:
    """Train on the subfolders of `data`, going on from a stopped run with the same `output`.

    `held_out` is a folder of classes to validate on, or patterns that pick them from `data`.
    """
    best_path, curve_path, resume_path = _files_beside(output, checkpoint)
    if best_path.exists() and not (restart or resume_path.exists()):
        raise InputError(
            f"{best_path} holds the weights of an earlier run. Give the output another name, or "
            "--restart to replace them."
        )
    classes, split = _find_classes(data, held_out, seed=recipe.seed)
    require_enough(split, classes, recipe)
    network = _starting_network(backbone, options, checkpoint, seed=recipe.seed)
    with tempfile.TemporaryDirectory() as scratch:
        # A network that cannot be exported should say so now, not after hours.
        export_network(network, Path(scratch) / "trial.onnx")
    output.parent.mkdir(parents=True, exist_ok=True)
    images = load_images(classes, network.preprocessing, scratch=output.parent, progress=progress)
    require_enough(split, images.rows, recipe)  # Again, without the images that proved broken.

    settings = {
        **asdict(recipe),
        **asdict(network.options),
        "backbone": backbone,
        "digest_of_the_starting_weights": _digest(network.module),
        "digest_of_the_images": images.digest[:12],
        "digest_of_the_held_out_labels": hashlib.sha256(ascii(split).encode()).hexdigest()[:12],
    }
    trainer = Trainer(
        network.module,
        images,
        split,
        recipe,
        unit_length=network.normalised,
        fine_tuning=_is_fine_tuning(backbone, checkpoint),
        device=device,
    )
    if resume_path.exists() and not restart:
        restore_run(resume_path, trainer, settings)
        logger.info("Resuming after episode %d of %d.", trainer.episode, recipe.episodes)
    while not trainer.finished:
        check = trainer.advance(progress)
        save_run(resume_path, trainer, settings)
        if check.episode:
            draw_curve(trainer.history, curve_path)
            if check is best_of(trainer.history):
                save_checkpoint(network, best_path)
        on_check(check)

    _warn_unless_better(trainer)
    network.module.load_state_dict(trainer.best_weights)
    network.module.to(memory_format=torch.contiguous_format)
    save_checkpoint(network, best_path)
    draw_curve(trainer.history, curve_path)
    export = export_network(network, output)
    resume_path.unlink()
    return Trained(export, best_path, curve_path, split, tuple(trainer.history))


def _warn_unless_better(trainer: Trainer) -> None:
    start, best = trainer.history[0], best_of(trainer.history)
    if best.validation_accuracy == start.validation_accuracy:
        logger.warning(
            "Training never beat the starting weights on the held-out classes%s. Try a "
            "--learning-rate other than %.2g, more episodes, or more classes to validate on.",
            ", so the encoder has those" if best is start else "",
            trainer.peak_rate,
        )


def _files_beside(output: Path, checkpoint: Path | None) -> tuple[Path, Path, Path]:
    """Where the best checkpoint, the curve and the state of an unfinished run go."""
    if output.suffix.lower() != ".onnx":
        raise InputError(f"--output is {output}; it names the encoder, and must end in .onnx.")
    best, curve, resume = map(output.with_suffix, (".safetensors", ".curve.png", ".resume"))
    protect_source(checkpoint, output, best)
    return best, curve, resume


def _find_classes(
    data: Path, held_out: Path | Sequence[str], *, seed: int
) -> tuple[dict[str, list[Path]], Split]:
    classes = class_folders(data)
    if not isinstance(held_out, Path):
        return classes, hold_out(list(classes), held_out, seed=seed)
    others = class_folders(held_out)
    if shared := classes.keys() & others.keys():
        logger.warning(
            "%d of the classes in %s are trained on too, so validation will overstate how well "
            "new classes are learned.",
            len(shared),
            held_out,
        )
    others = {_VALIDATION + label: paths for label, paths in others.items()}
    return classes | others, Split(training=tuple(classes), validation=tuple(others))


def _starting_network(
    backbone: str, options: Options, checkpoint: Path | None, *, seed: int
) -> Network:
    network = load_network(backbone, options, checkpoint)
    if backbone in UNTRAINED and not checkpoint:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            for layer in network.module.modules():
                if isinstance(layer, nn.Conv2d | nn.Linear):
                    layer.reset_parameters()
    return network


def _is_fine_tuning(backbone: str, checkpoint: Path | None) -> bool:
    """Whether there is something to preserve. conv4 is too small to learn at so gentle a rate."""
    from_factory = ":" in backbone and not backbone.startswith(("timm:", "hf:"))
    if backbone in UNTRAINED or from_factory:
        return checkpoint is not None and backbone != "conv4"
    return True


def _digest(module: nn.Module) -> str:
    digest = hashlib.sha256()
    for parameter in module.parameters():
        digest.update(parameter.detach().numpy().tobytes())
    return digest.hexdigest()[:12]
