"""`exporter train`."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import click

from edge_sdk.cli.console import counted, json_option, note, progress_bars, say, say_json
from edge_sdk.protocol.recipe import Augmentation
from exporter.cli.options import device_option, existing_folder, network_options, output_option
from exporter.cli.report import describe, say_description
from exporter.extra import require_exporter
from exporter.options import Options
from exporter.training.history import Check, best_of
from exporter.training.recipe import Optimiser, Recipe


def _setting(flag: str, field: str, meaning: str, kind: Any = None) -> Callable[[Any], Any]:
    """An option that sets a field of the recipe, and has its default."""
    default = getattr(Recipe, field)
    is_flag = isinstance(default, bool)
    return click.option(
        *flag.split(),
        field,
        type=kind,
        default=default,
        is_flag=is_flag,
        show_default=True,
        help=meaning,
    )


@click.command()
@click.argument("data", type=existing_folder)
@click.option("--backbone", default="conv4", show_default=True, help="Anything that build takes.")
@output_option
@network_options
@_setting("--episodes", "episodes", "How long to train.")
@_setting("--ways", "ways", "Classes in an episode: 60 for small images, fewer for large.", int)
@_setting("--shots", "shots", "Images that make a prototype.")
@_setting("--queries", "queries", "Further images of each class in an episode.")
@_setting("--random-shots", "random_shots", "Draw each episode's shots from 1 to --shots.")
@_setting(
    "--leave-one-out/--no-leave-one-out",
    "leave_one_out",
    "Classify every image against the others, or only the queries against the shots.",
)
@_setting("--look-alikes", "look_alikes", "The share of classes picked for resembling the rest.")
@_setting("--rotate-classes", "rotate_classes", "Count quarter turns as new classes.")
@_setting("--mirror-classes", "mirror_classes", "Count mirror images as new classes.")
@_setting(
    "--augment",
    "augmentation",
    "affine turns, shifts and stretches a little; photo also mirrors and relights.",
    click.Choice(get_args(Augmentation)),
)
@_setting("--dropout", "dropout", "The share of a vector's coordinates to drop.")
@_setting("--prototype-noise", "prototype_noise", "The deviation of noise added to prototypes.")
@_setting(
    "--optimiser --optimizer",
    "optimiser",
    "muon, or adamw when fine-tuning.",
    click.Choice(get_args(Optimiser)),
)
@_setting("--learning-rate", "learning_rate", "Its peak. By default it suits the backbone.", float)
@_setting("--weight-decay", "weight_decay", "Decoupled, as in AdamW.")
@_setting("--seed", "seed", "Decides the weights, the episodes and the held-out tenth.")
@_setting("--validate-every", "validate_every", "Episodes between validations and saves.")
@click.option(
    "--hold-out",
    multiple=True,
    metavar="PATTERN",
    help="Validate on the classes that match, such as 'Greek*', instead of a random tenth.",
)
@click.option(
    "--validation", type=existing_folder, help="Validate on this folder's classes instead."
)
@device_option
@click.option("--restart", is_flag=True, help="Discard an earlier run, finished or not.")
@json_option
def train(
    data: Path,
    backbone: str,
    output: Path,
    options: Options,
    checkpoint: Path | None,
    hold_out: tuple[str, ...],
    validation: Path | None,
    device: str,
    restart: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Train an encoder in episodes. Each subfolder of DATA is a class.

    The weights that did best on held-out classes become the encoder. Their checkpoint and a loss
    curve are written beside it. If a run is stopped, the same command resumes it.

    \b
    Examples:
      exporter train symbols/ --size 28 --grayscale --rotate-classes --output symbols.onnx
      exporter train parts/ --backbone resnet18 --size 112 --augment photo --output parts.onnx
    """
    if hold_out and validation:
        raise click.UsageError("Give --hold-out or --validation, not both.")
    recipe = Recipe(**settings)
    require_exporter("matplotlib")
    from exporter.hardware import pick_device
    from exporter.training import run

    run.logger.setLevel(logging.INFO)
    with progress_bars() as progress:
        trained = run.train(
            data,
            output,
            backbone=backbone,
            options=options,
            recipe=recipe,
            checkpoint=checkpoint,
            held_out=validation or hold_out,
            device=pick_device(device),
            restart=restart,
            progress=progress,
            on_check=(lambda check: say_json(asdict(check))) if as_json else _note_check,
        )
    best = best_of(trained.history)
    if as_json:
        say_json(
            {
                **describe(output),
                "cosine": trained.export.cosine,
                "checkpoint": str(trained.checkpoint),
                "curve": str(trained.curve),
                "best_episode": best.episode,
                "validation_accuracy": best.validation_accuracy,
            }
        )
        return
    say_description(describe(output))
    say(
        f"Kept episode {best.episode:,}: {best.validation_accuracy:.1%} on "
        f"{counted(len(trained.split.validation), 'held-out class')}, "
        f"from {trained.history[0].validation_accuracy:.1%} before training."
    )
    say(f"Its weights are in {trained.checkpoint}, and the loss curve in {trained.curve}.")


def _note_check(check: Check) -> None:
    loss = "" if check.loss is None else f"loss {check.loss:.3f}, "
    note(f"Episode {check.episode:,}: {loss}{check.validation_accuracy:.1%} on held-out classes")
