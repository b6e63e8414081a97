"""The report on good and damaged items."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from edge_sdk.images.drawing import flaw_marks
from edge_sdk.images.loading import Region
from edge_sdk.tools.evaluation import percent
from edge_sdk.tools.inspection_evaluation import Cut, InspectionEvaluation, Outcome
from edge_sdk.tools.report.charts import curves_by_threshold
from edge_sdk.tools.report.markup import tag
from edge_sdk.tools.report.parts import (
    file_name,
    section,
    skipped_files,
    table,
    the_rest,
    thumbnail,
    tiles,
    whole_page,
)

MAX_MISTAKES = 24
HEADER = "threshold", "caught", "falsely rejected"

_SIDE, _STEPS = 360, 200
_KEYS = {"right": "caught", "wrong": "falsely rejected"}


def render_inspection(
    evaluation: InspectionEvaluation, *, folder: Path, region: Region | None, encoder: str
) -> bytes:
    """The mistakes are read again to be drawn."""
    good, bad = (len(evaluation.scores(bad=which)) for which in (False, True))
    cut, label = evaluation.in_use, evaluation.outcomes[0].said.label
    headline = [
        ("", "AUROC", percent(evaluation.auroc), "at any threshold"),
        ("right", "Caught", percent(cut.caught), f"of {bad:,} damaged"),
        ("wrong", "Falsely rejected", percent(cut.falsely_rejected), f"of {good:,} good"),
        ("", "Threshold", f"{cut.threshold:.3f}", "in use"),
    ]
    choices = section(
        "Other thresholds",
        "edge-sdk calibrate stores one for the class.",
        table([one.capitalize() for one in HEADER], map(cells, evaluation.choices), numbers_from=0),
    )
    return whole_page(
        folder,
        f"Class: {label} · Pictures: {good + bad:,} · Patch encoder: {encoder}",
        evaluation.cautions,
        tiles(headline),
        tag("div", _trade_off(evaluation), choices, class_="pair"),
        _mistakes(evaluation, region, bad=True),
        _mistakes(evaluation, region, bad=False),
        *skipped_files(evaluation.skipped),
    )


def cells(cut: Cut) -> list[str]:
    return [f"{cut.threshold:.3f}", percent(cut.caught), percent(cut.falsely_rejected)]


def _trade_off(evaluation: InspectionEvaluation) -> Element:
    in_use = evaluation.in_use.threshold
    scores = [in_use, *(one.score for one in evaluation.outcomes if one.score < math.inf)]
    low = math.floor(min(scores) * 20) / 20
    high = low + math.ceil((max(scores) - low) * 10 + 1e-6) / 10
    cuts = [evaluation.at(float(step)) for step in np.linspace(low, high, _STEPS + 1)]
    curves = {
        "right": [one.caught for one in cuts if one.caught is not None],
        "wrong": [one.falsely_rejected for one in cuts if one.falsely_rejected is not None],
    }
    return section(
        "The threshold's trade-off",
        "A higher threshold passes more items, good and damaged ones alike.",
        curves_by_threshold(curves, (low, high), in_use),
        tag("p", *(tag("span", text, class_=f"key {kind}") for kind, text in _KEYS.items())),
    )


def _mistakes(evaluation: InspectionEvaluation, region: Region | None, *, bad: bool) -> Element:
    title = "Damaged items that passed" if bad else "Good items that did not pass"
    wrong = [one for one in evaluation.outcomes if one.is_mistake and one.is_bad == bad]
    if not wrong:
        return section(title, "There are none.")
    wrong.sort(key=lambda one: one.score, reverse=not bad)
    worst = wrong[:MAX_MISTAKES]
    return section(
        title,
        f"{len(worst):,} of {len(wrong):,}, the worst first. Yellow is the threshold.",
        tag("div", *(_card(one, region) for one in worst), class_="cards large"),
        *the_rest(list(map(_describe, wrong[MAX_MISTAKES:])), "Result"),
    )


def _describe(outcome: Outcome) -> tuple[str, str]:
    path, _, said = outcome
    return "/".join(path.parts[-2:]), said.reason or f"score {said.score:.3f}"


def _card(outcome: Outcome, region: Region | None) -> Element:
    (path, _, said), (name, result) = outcome, _describe(outcome)
    caption = tag("figcaption", result, file_name(name))
    picture = thumbnail(path, _SIDE, marks=flaw_marks(said), heats=[(region, said)])
    return tag("figure", picture, caption)
