"""Draws accuracy against time, from the JSON of the parts "sizes" and "accuracy".

python -m benchmarks.speed_parts.plot FIGURES.jsonl docs/plots/sizes.png
"""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from benchmarks.speed_parts.sizes import COPIES


def plot(figures: Mapping[str, float], path: Path) -> None:
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    for precision, colour in (("int8", "C0"), ("float32", "C1")):
        names = {size: f"{size} px {one}" for size, one in COPIES if one == precision}
        points = {
            size: (figures[f"{name}, a prediction"], figures[f"{name}, accuracy"])
            for size, name in names.items()
        }
        axes.plot(*zip(*points.values(), strict=True), "o-", color=colour, label=precision)
        for size, point in points.items():
            axes.annotate(
                f"{size} px", point, (-3, 6), textcoords="offset points", ha="right", color=colour
            )
    axes.set(xscale="log", xticks=[15, 30, 60, 120, 240], ylabel="accuracy on 81 products, %")
    axes.set(xlabel="a prediction on one thread, ms")
    axes.margins(0.1)
    axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    records = map(json.loads, Path(sys.argv[1]).read_text(encoding="utf-8").splitlines())
    plot({record["name"]: record["value"] for record in records}, Path(sys.argv[2]))
