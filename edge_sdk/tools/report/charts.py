"""The report's two charts, as SVG."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from xml.etree.ElementTree import Element

from edge_sdk.recognition.cuts import Cuts
from edge_sdk.tools.evaluation import Evaluation, percent
from edge_sdk.tools.report.markup import tag

MAX_MATRIX_CLASSES = 100

_LONGEST_LABEL = 28
_PLOT_WIDTH, _PLOT_HEIGHT = 460, 240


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
    truths, answers = matrix_labels(evaluation)
    rows = {label: number for number, label in enumerate(truths)}
    columns = {label: number for number, label in enumerate([*answers, None])}
    cell = max(10, min(44, 800 // max(len(rows), len(columns))))
    font = min(13, cell - 1.5)
    left = 14 + 0.62 * font * _longest(truths)
    top = 14 + 0.62 * font * _longest([*answers, "unknown"])
    width, height = cell * len(columns), cell * len(rows)

    parts = [tag("rect", width=width, height=height, class_="ground")]
    for row, truth in enumerate(truths):
        parts.append(_axis_label(truth, x=-6, y=(row + 0.5) * cell, text_anchor="end"))
    for answer, column in columns.items():
        turn = f"translate({(column + 0.5) * cell} -6) rotate({-60 if cell > 16 else -90})"
        parts.append(_axis_label(answer, transform=turn))
    lines = [f"M0 {row * cell}h{width}" for row in range(1, len(rows))]
    lines += [f"M{column * cell} 0v{height}" for column in range(1, len(columns))]
    counts = Counter((one.truth, evaluation.answer(one)) for one in evaluation.outcomes)
    for (truth, answer), count in counts.items():
        if truth in rows and answer in columns:
            x, y = columns[answer] * cell, rows[truth] * cell
            parts.append(_cell(evaluation, truth, answer, count, (x, y, cell)))
    parts.append(tag("path", d="".join(lines), class_="gaps"))
    box = (-left, -top, left + width + top * 0.6, top + height + 2)
    return _svg("Confusion matrix", box, parts, font)


def _cell(
    evaluation: Evaluation, truth: str, answer: str | None, count: int, square: tuple[int, int, int]
) -> Element:
    x, y, side = square
    images = evaluation.by_class[truth].images
    if answer is None:
        kind = "untaught" if truth in evaluation.untaught_labels else "unknown"
    else:
        kind = "right" if answer == truth else "wrong"
    strength = 0.2 + 0.8 * count / images
    cell = tag(
        "g",
        tag("title", f"{truth} as {answer or 'unknown'}: {count:,} of {images:,}"),
        tag("rect", x=x, y=y, width=side, height=side, class_=kind, opacity=strength),
    )
    if side >= 24:
        ink = "count light" if strength > 0.6 else "count"
        cell.append(tag("text", f"{count:,}", x=x + side / 2, y=y + side / 2, class_=ink))
    return cell


def _axis_label(label: str | None, **position: object) -> Element:
    if label is None:
        return tag("text", "unknown", class_="aside", **position)
    short = label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"
    return tag("text", short, tag("title", label), **position)


def _longest(labels: Sequence[str]) -> int:
    # Letters beyond the alphabets of Europe and western Asia are about twice as wide.
    return max(sum(1 + (char >= "\u1100") for char in one[:_LONGEST_LABEL]) for one in labels)


def threshold_curves(evaluation: Evaluation) -> Element:
    least = evaluation.cuts.min_probability
    steps = [replace(evaluation, cuts=Cuts(step / 50, least)) for step in range(51)]
    curves = {}
    if images := evaluation.taught.images:
        curves["right"] = [one.taught.right / images for one in steps]
        curves["wrong"] = [one.taught.wrong / images for one in steps]
        curves["unknown"] = [one.taught.unknown / images for one in steps]
    if images := evaluation.untaught.images:
        curves["untaught"] = [one.untaught.unknown / images for one in steps]
    return curves_by_threshold(curves, (0, 1), evaluation.cuts.threshold)


def curves_by_threshold(
    curves: Mapping[str, Sequence[float]], ends: tuple[float, float], in_use: float
) -> Element:
    """Each curve has shares at even steps between the `ends`."""
    low, span = ends[0], ends[1] - ends[0]
    parts = []
    for share in (0, 0.25, 0.5, 0.75, 1):
        x, y = float(share * _PLOT_WIDTH), float((1 - share) * _PLOT_HEIGHT)
        parts += [
            tag("path", d=f"M0 {y}h{_PLOT_WIDTH}", class_="grid"),
            tag("text", percent(share).replace(".0", ""), x=-8, y=y, text_anchor="end"),
            tag(
                "text", f"{low + share * span:.3g}", x=x, y=_PLOT_HEIGHT + 16, text_anchor="middle"
            ),
        ]
    now = float((in_use - low) / span * _PLOT_WIDTH)
    parts += [
        tag("text", "threshold", x=_PLOT_WIDTH / 2, y=_PLOT_HEIGHT + 36, text_anchor="middle"),
        tag("path", d=f"M{now} -4V{_PLOT_HEIGHT}", class_="now"),
        tag("text", "in use", x=now, y=-13, text_anchor="middle", class_="aside"),
    ]
    for kind, shares in curves.items():
        points = " ".join(
            f"{step / (len(shares) - 1) * _PLOT_WIDTH:.1f},{(1 - share) * _PLOT_HEIGHT:.1f}"
            for step, share in enumerate(shares)
        )
        parts.append(tag("polyline", points=points, class_=kind))
    return _svg("Answers by threshold", (-46, -24, _PLOT_WIDTH + 68, _PLOT_HEIGHT + 70), parts, 12)


def _svg(name: str, box: tuple[float, ...], parts: Sequence[Element], font: float) -> Element:
    view = " ".join(f"{number:.0f}" for number in box)
    return tag(
        "svg",
        *parts,
        viewBox=view,
        width=round(box[2]),
        font_size=font,
        role="img",
        aria_label=name,
    )
