"""The picture of how a training run went."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from edge_sdk.base import replacing
from exporter.training.history import Check, best_of


def draw_curve(history: Sequence[Check], path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    losses, accuracies = figure.subplots(1, 2, sharex=True)
    losses.plot(*_points(history, "loss", 1), marker=".")
    losses.set(xlabel="episode", ylabel="training loss", ylim=(0, None))
    accuracies.plot(*_points(history, "training_accuracy", 100), marker=".", label="in training")
    accuracies.plot(
        *_points(history, "validation_accuracy", 100), marker=".", label="held-out classes"
    )
    best = best_of(history)
    percent = 100 * best.validation_accuracy
    accuracies.plot(best.episode, percent, "k*", markersize=10, label=f"kept: {percent:.1f}%")
    accuracies.set(xlabel="episode", ylabel="accuracy, %")
    accuracies.legend(loc="lower right")
    for axes in (losses, accuracies):
        axes.grid(alpha=0.3)
    with replacing(path, private=False) as scratch:
        figure.savefig(scratch, dpi=100)


def _points(history: Sequence[Check], field: str, scale: int) -> tuple[list[int], list[float]]:
    checks = [check for check in history if getattr(check, field) is not None]
    return [check.episode for check in checks], [scale * getattr(check, field) for check in checks]
