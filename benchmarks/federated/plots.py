"""The pictures of docs/benchmarks/federated-training.md."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from benchmarks.federated.comparison import Runs
from benchmarks.federated.strategies import FULL, SMALL, Setting
from benchmarks.federated.trials import CONTENDERS

_POINTS_SHOWN = 10


def plot_owners(splits: Mapping[str, Mapping[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    panels = figure.subplots(1, len(splits), squeeze=False)[0]
    for axes, (split, result) in zip(panels, splits.items(), strict=True):
        lines = axes.plot(list(map(int, result["alone"])), list(result["alone"].values()), ".-")
        for line in lines:
            line.set(color="grey", linewidth=0.8)
        lines[0].set_label("each owner alone")
        together = result["global"]
        axes.plot(
            range(1, len(together) + 1), together, "C0", linewidth=2, label="the global model"
        )
        axes.set(title=f"{split}: {together[-1]:.2f}%", xlabel="round")
        _finish(axes)
    panels[0].set(ylabel="accuracy, %")
    _save(figure, path, labelled=panels[0])


def plot_confusions(splits: Mapping[str, Mapping[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(11, 7.4), layout="constrained")
    rows = figure.subplots(2, len(splits), squeeze=False)
    models = {"global_confusion": "the global model", "weakest_confusion": "weakest owner alone"}
    for panels, (key, model) in zip(rows, models.items(), strict=True):
        for axes, (split, result) in zip(panels, splits.items(), strict=True):
            counts = np.array(result[key])
            shares = 100 * counts / counts.sum(axis=1, keepdims=True)
            axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=10)
            for (true, answer), share in np.ndenumerate(shares):
                text, colour = f"{share:.0f}" * int(share >= 0.5), "w" if share > 35 else "k"
                axes.text(answer, true, text, ha="center", va="center", size=8, color=colour)
            digits = range(len(counts))
            axes.set(title=f"{split}: {model}", xticks=digits, yticks=digits)
    figure.supxlabel("answer, in % of the true digit's images", size="medium")
    figure.supylabel("true digit", size="medium")
    _save(figure, path)


def plot_comparisons(compared: Mapping[str, Runs], folder: Path) -> None:
    for file, names in {"strategies": SMALL, "permuted": FULL}.items():
        if shown := {name: compared[name] for name in names if name in compared}:
            _plot_strategies(shown, folder / f"federated-{file}.png")


def _plot_strategies(settings: Mapping[str, Runs], path: Path) -> None:
    measures = Setting.measures
    figure = Figure(figsize=(11, 0.9 + 2.9 * len(settings)), layout="constrained")
    rows = figure.subplots(len(settings), len(measures), squeeze=False)
    for panels, (name, runs) in zip(rows, settings.items(), strict=True):
        for axes, measure in zip(panels, measures, strict=True):
            for strategy, seeds in runs.items():
                curves = np.array([run[measure] for run in seeds])
                steps, colour = range(1, curves.shape[1] + 1), f"C{[*CONTENDERS].index(strategy)}"
                axes.plot(steps, curves.mean(axis=0), colour, label=strategy, linewidth=1.2)
                low, high = curves.min(axis=0), curves.max(axis=0)
                axes.fill_between(steps, low, high, color=colour, alpha=0.12, lw=0)
            if name in FULL:  # The strategies differ only near the top.
                axes.set_ylim(bottom=max(axes.get_ylim()[0], curves.max() - _POINTS_SHOWN))
            axes.set_title(f"{name}: {measure.replace('_', ' ')}", size="medium")
            axes.set(xlabel="epoch" if measure == "new_client" else "round")
            _finish(axes)
        panels[0].set(ylabel="accuracy, %")
    _save(figure, path, labelled=rows[0][0])


def _finish(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(nbins=7, integer=True))
    axes.grid(visible=True, alpha=0.3)


def _save(figure: Figure, path: Path, *, labelled: Axes | None = None) -> None:
    if labelled:
        figure.legend(*labelled.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)
