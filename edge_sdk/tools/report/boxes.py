"""The report on a data set with boxes."""

from pathlib import Path
from xml.etree.ElementTree import Element

from edge_sdk.images.drawing import GREY, Mark
from edge_sdk.tools.box_evaluation import BoxEvaluation, Figures, Outcome
from edge_sdk.tools.evaluation import percent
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

MAX_FRAMES = 12
HEADER = "class", "AP", "precision", "recall", "count off by", "objects", "found"

_FRAME_SIDE = 720
_RIGHT, _WRONG, _MISSED = "#1672b8", "#d1491c", "#7b4fc4"
_KEYS = {"right": "right", "wrong": "wrong", "untaught": "missed", "unknown": "found, but unknown"}


def render_boxes(evaluation: BoxEvaluation, *, path: Path, encoder: str) -> bytes:
    """The worst frames are read again to be drawn."""
    overall, finder = evaluation.overall, evaluation.any_class
    facts = (
        f"Frames: {len(evaluation.outcomes):,} · Objects: {overall.objects:,} · Encoder: {encoder}"
    )
    headline = [
        ("right", "Mean AP", percent(overall.ap), "at an overlap of 0.5"),
        ("", "Precision", percent(overall.precision), f"of {overall.found:,} named"),
        ("", "Recall", percent(overall.recall), f"of {overall.objects:,} objects"),
        ("", "Count off by", f"{overall.count_error:.2f}", "objects a frame"),
        ("", "AP of any class", percent(finder.ap), "the finder alone"),
    ]
    rows: list[list[Element | str]] = [
        [tag("bdi", label), *cells(one)] for label, one in evaluation.by_class.items()
    ]
    header = [title[0].upper() + title[1:] for title in HEADER]
    return whole_page(
        path,
        facts,
        evaluation.cautions,
        tiles(headline),
        section("By class", "The lowest AP first.", table(header, rows, numbers_from=1)),
        _worst(evaluation),
        *skipped_files(evaluation.skipped),
    )


def cells(figures: Figures) -> list[str]:
    shares = map(percent, (figures.ap, figures.precision, figures.recall))
    return [*shares, f"{figures.count_error:.2f}", f"{figures.objects:,}", f"{figures.found:,}"]


def _worst(evaluation: BoxEvaluation) -> Element:
    faulty = sorted((one for one in evaluation.outcomes if one.mistakes), key=lambda o: -o.mistakes)
    if not faulty:
        return section("The worst frames", "No frame has a mistake.")
    return section(
        "The worst frames",
        f"{min(len(faulty), MAX_FRAMES):,} of the {len(faulty):,} with a mistake.",
        tag("p", *(tag("span", text, class_=f"key {kind}") for kind, text in _KEYS.items())),
        tag("div", *map(_card, faulty[:MAX_FRAMES]), class_="pair frames"),
        *the_rest(list(map(_describe, faulty[MAX_FRAMES:])), "Mistakes"),
    )


def _describe(outcome: Outcome) -> tuple[str, str]:
    missed = len(outcome.missed)
    mistakes = f"{outcome.mistakes - missed:,} wrong, {missed:,} missed"
    return Path(str(outcome.frame.image)).name, mistakes


def _card(outcome: Outcome) -> Element:
    path, missed = Path(str(outcome.frame.image)), outcome.missed
    marks = [
        Mark(box, label, _MISSED) for label, box in map(outcome.frame.boxes.__getitem__, missed)
    ]
    for one, match in zip(outcome.found.objects, outcome.matches, strict=True):
        if match is not None:
            marks.append(Mark(one.box, "", _RIGHT))
        else:
            marks.insert(0, Mark(one.box, one.label or "", _WRONG if one.label else GREY))
    name, mistakes = _describe(outcome)
    caption = tag("figcaption", mistakes, file_name(name))
    return tag("figure", thumbnail(path, _FRAME_SIDE, marks=marks), caption)
