"""`exporter train`."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_sdk.cli.console import (
    EXISTING_FOLDER,
    From,
    JsonFlag,
    UsageError,
    command,
    counted,
    note,
    progress_bars,
    say,
    say_json,
)
from exporter.cli.options import CheckpointOption, DeviceOption, NetworkOptions, OutputOption
from exporter.cli.report import describe, say_description
from exporter.extra import require_exporter
from exporter.training.history import Check, best_of
from exporter.training.recipe import Recipe

_RECIPE = From(
    Recipe,
    episodes=Option(help="How long to train."),
    ways=Option(help="Classes in an episode: 60 for small images, fewer for large."),
    shots=Option(help="Images that make a prototype."),
    queries=Option(help="Further images of each class in an episode."),
    random_shots=Option("--random-shots", help="Draw each episode's shots from 1 to --shots."),
    leave_one_out=Option(
        help="Classify every image against the others, or only the queries against the shots."
    ),
    look_alikes=Option(help="The share of classes picked for resembling the rest."),
    rotate_classes=Option("--rotate-classes", help="Count quarter turns as new classes."),
    mirror_classes=Option("--mirror-classes", help="Count mirror images as new classes."),
    augmentation=Option(
        "--augment",
        help="affine turns, shifts and stretches a little; photo also mirrors and relights.",
    ),
    dropout=Option(help="The share of a vector's coordinates to drop."),
    prototype_noise=Option(help="The deviation of noise added to prototypes."),
    optimiser=Option("--optimiser", "--optimizer", help="muon, or adamw when fine-tuning."),
    learning_rate=Option(help="Its peak. By default it suits the backbone."),
    weight_decay=Option(help="Decoupled, as in AdamW."),
    seed=Option(help="Decides the weights, the episodes and the held-out tenth."),
    validate_every=Option(help="Episodes between validations and saves."),
)


@command()
def train(
    data: Annotated[Path, Argument(click_type=EXISTING_FOLDER)],
    *,
    backbone: Annotated[str, Option(help="Anything that build takes.")] = "conv4",
    output: OutputOption,
    checkpoint: CheckpointOption = None,
    options: NetworkOptions,
    recipe: Annotated[Recipe, _RECIPE],
    hold_out: Annotated[
        list[str] | None,
        Option(
            metavar="PATTERN",
            help="Validate on the classes that match, such as 'Greek*', instead of a random tenth.",
        ),
    ] = None,
    validation: Annotated[
        Path | None,
        Option(click_type=EXISTING_FOLDER, help="Validate on this folder's classes instead."),
    ] = None,
    device: DeviceOption = "auto",
    restart: Annotated[
        bool, Option("--restart", help="Discard an earlier run, finished or not.")
    ] = False,
    as_json: JsonFlag = False,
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
        raise UsageError("Give --hold-out or --validation, not both.")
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
            held_out=validation or tuple(hold_out or ()),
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
