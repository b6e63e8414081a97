"""The confusion matrix: a table that scrolls under its headings, so it is legible at any width."""

import math
from collections import Counter
from xml.etree.ElementTree import Element

from edge_sdk.tools.evaluation import Evaluation
from edge_sdk.tools.report.markup import tag
from edge_sdk.tools.report.parts import section

MAX_MATRIX_CLASSES = 100


def matrix_labels(evaluation: Evaluation) -> tuple[list[str], list[str]]:
    """The true classes to draw, and the answers. Too many are cut down to the most confused."""
    trouble = Counter(dict.fromkeys(evaluation.by_class, 0))
    for one in evaluation.confusions:
        trouble.update({one.truth: one.count, one.predicted: one.count})
    shown = sorted(label for label, _ in trouble.most_common(MAX_MATRIX_CLASSES))
    answers = [label for label in shown if label not in evaluation.untaught_labels]
    # Rows follow the columns' order, so that right answers lie on the diagonal.
    absent = [label for label in answers if label not in evaluation.by_class]
    present = [label for label in answers if label in evaluation.by_class]
    untaught = [label for label in shown if label in evaluation.untaught_labels]
    return present + untaught, present + absent


def confusion_matrix(evaluation: Evaluation) -> Element:
    truths, labels = matrix_labels(evaluation)
    answers = [None, *labels]
    counts = Counter((one.truth, evaluation.answer(one)) for one in evaluation.outcomes)
    head = tag("tr", tag("th"), *(_heading(answer, "col") for answer in answers))
    rows = (
        tag(
            "tr",
            _heading(truth, "row"),
            *(_cell(evaluation, truth, answer, counts[truth, answer]) for answer in answers),
        )
        for truth in truths
    )
    text = "A row for each true class, a column for each answer."
    if len(truths) < len(evaluation.by_class):
        text += (
            f" These are the {len(truths)} most confused of {len(evaluation.by_class):,} classes."
        )
    grid = tag("table", tag("thead", head), tag("tbody", *rows))
    return section("Confusion matrix", text, tag("div", grid, class_="matrix", tabindex=0))


def _heading(label: str | None, scope: str) -> Element:
    return tag("th", tag("i", "unknown") if label is None else tag("bdi", label), scope=scope)


def _cell(evaluation: Evaluation, truth: str, answer: str | None, count: int) -> Element:
    if not count:
        return tag("td")
    images = evaluation.by_class[truth].images
    if answer is None:
        kind = "untaught" if truth in evaluation.untaught_labels else "unknown"
    else:
        kind = "right" if answer == truth else "wrong"
    return tag(
        "td",
        f"{count:,}",
        title=f"{truth} as {answer or 'unknown'}: {count:,} of {images:,}",
        class_=f"{kind} quarter-{math.ceil(4 * count / images)}",
    )
