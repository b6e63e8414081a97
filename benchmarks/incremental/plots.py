"""Each method's mean over the runs, with a band of one standard deviation."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from benchmarks.incremental.missions import Outcome
from benchmarks.incremental.single import Curve

_PANELS = (
    ("base classes", "base_before", "base_after"),
    ("field classes that it knows", "field_before", "field_after"),
    ("field classes taught to anyone", "whole_field_before", "field_after"),
)


def plot_single(curves: Mapping[str, Sequence[Curve]], path: Path) -> None:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    whole, close = figure.subplots(1, 2, sharex=True)
    for axes in (whole, close):
        for index, (name, runs) in enumerate(curves.items()):
            values = [list(run.values()) for run in runs]
            _draw(axes, list(runs[0]), values, colour=f"C{index}", label=name)
        axes.set(xlabel="classes learned")
    finals = sorted(np.mean([run[max(run)] for run in runs]) for runs in curves.values())
    whole.set(ylabel="accuracy on all classes so far, %", ylim=(0, 101))
    close.set(title="enlarged", ylim=(finals[len(finals) // 2 - 1] - 4, 100.5))
    _save(figure, whole, path)


def plot_missions(outcomes: Mapping[str, Sequence[Outcome]], path: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    panels = figure.subplots(1, len(_PANELS), sharey=True)
    for axes, (title, before_merge, after_merge) in zip(panels, _PANELS, strict=True):
        for index, (name, runs) in enumerate(outcomes.items()):
            length = min(len(run.curves["all_after"]) for run in runs)
            missions = range(1, length + 1)
            after = [run.curves[after_merge][:length] for run in runs]
            before = [run.curves[before_merge][:length] for run in runs]
            _draw(axes, missions, after, colour=f"C{index}", label=name)
            axes.plot(missions, np.mean(before, axis=0), ":", color=f"C{index}")
        axes.set(title=title, xlabel="mission", ylim=(0, 101))
    panels[0].set(ylabel="accuracy, %")
    figure.suptitle("solid: after the merge; dotted: the clients before it", fontsize="medium")
    _save(figure, panels[0], path)


def _draw(
    axes: Axes, xs: Sequence[int], runs: Sequence[Sequence[float]], *, colour: str, label: str
) -> None:
    mean, deviation = np.mean(runs, axis=0), np.std(runs, axis=0)
    axes.plot(xs, mean, color=colour, label=label, marker="." if len(xs) < 30 else "")
    axes.fill_between(xs, mean - deviation, mean + deviation, color=colour, alpha=0.12, lw=0)
    axes.xaxis.set_major_locator(MaxNLocator(nbins=7, integer=True))
    axes.grid(visible=True, alpha=0.3)


def _save(figure: Figure, labelled: Axes, path: Path) -> None:
    figure.legend(*labelled.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
