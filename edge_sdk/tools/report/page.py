"""The report on a folder of classes."""

from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import Element

from edge_sdk.images.loading import Region
from edge_sdk.tools.evaluation import Evaluation, Outcome, Tally, percent
from edge_sdk.tools.report.charts import confusion_matrix, matrix_labels, threshold_curves
from edge_sdk.tools.report.markup import tag
from edge_sdk.tools.report.parts import section, skipped_files, table, thumbnail, tiles, whole_page

MAX_THUMBNAILS = 48

_THUMBNAIL_SIDE = 240
_CONFUSIONS_SHOWN = 10
_CLASSES_SHOWN = 12


def render_report(
    evaluation: Evaluation, *, folder: Path, encoder: str, region: Region | None = None
) -> bytes:
    """The mistaken images are read again for their thumbnails."""
    facts = (
        f"Images: {len(evaluation.outcomes):,} · Classes: {len(evaluation.by_class):,} · "
        f"Encoder: {encoder} · At {evaluation.say_cuts()}"
    )
    return whole_page(
        folder,
        facts,
        evaluation.cautions,
        _headline(evaluation),
        tag("div", _thresholds(evaluation), _confusions(evaluation), class_="pair"),
        _matrix(evaluation),
        _classes(evaluation),
        _mistakes(evaluation, region),
        *skipped_files(evaluation.skipped),
    )


def _headline(evaluation: Evaluation) -> Element:
    taught, untaught = evaluation.taught, evaluation.untaught
    shares = []
    if images := taught.images:
        shares += [
            ("right", "Accuracy", taught.right, images),
            ("wrong", "Wrong", taught.wrong, images),
            ("unknown", "Unknown or unsure", taught.unknown, images),
            ("", "Accuracy at threshold 0", evaluation.at(0).taught.right, images),
        ]
    if untaught.images:
        shares.append(("untaught", "Untaught and unknown", untaught.unknown, untaught.images))
    return tiles(
        (kind, title, percent(count / total), f"{count:,} of {total:,}")
        for kind, title, count, total in shares
    )


def _thresholds(evaluation: Evaluation) -> Element:
    keys = {"right": "right", "wrong": "wrong", "unknown": "unknown or unsure"}
    if not evaluation.taught.images:
        keys = {}
    if evaluation.untaught.images:
        keys["untaught"] = "untaught classes called unknown"
    return section(
        "The threshold's trade-off",
        "A higher threshold turns answers into “unknown”, right and wrong ones alike.",
        threshold_curves(evaluation),
        tag("p", *(tag("span", text, class_=f"key {kind}") for kind, text in keys.items())),
    )


def _confusions(evaluation: Evaluation) -> Element:
    if not evaluation.confusions:
        return section("Worst confusions", "No class was taken for another.")
    rows = (
        (
            tag("bdi", one.truth),
            tag("bdi", one.predicted),
            f"{one.count:,} of {evaluation.by_class[one.truth].images:,}",
        )
        for one in evaluation.confusions[:_CONFUSIONS_SHOWN]
    )
    return section(
        "Worst confusions",
        "More examples of both classes help most.",
        table(("Class", "Taken for", "Images"), rows, numbers_from=2),
    )


def _mistakes(evaluation: Evaluation, region: Region | None) -> Element:
    mistakes = evaluation.mistakes
    if not mistakes:
        return section("Mistakes", "None.")
    # One of each kind comes before the second of any, or a single confusion would fill the page.
    seen: Counter[tuple[str, str | None]] = Counter()
    turns: list[tuple[int, int]] = []
    for one in mistakes:
        seen[kind := (one.truth, evaluation.answer(one))] += 1
        turns.append((seen[kind], len(turns)))
    shown = [mistakes[at] for at in sorted(at for _, at in sorted(turns)[:MAX_THUMBNAILS])]
    return section(
        "Mistakes",
        f"{len(shown):,} of {len(mistakes):,}, the most confident first; p is the probability.",
        tag("div", *(_card(evaluation, one, region) for one in shown), class_="cards"),
    )


def _card(evaluation: Evaluation, outcome: Outcome, region: Region | None) -> Element:
    answer = evaluation.answer(outcome)
    reason = evaluation.reason(outcome)
    figures = f"score {outcome.score:.2f}" + f", p {outcome.probability:.2f}" * (
        reason != "unknown"
    )
    caption = tag(
        "figcaption",
        tag("bdi", outcome.truth, class_="truth"),
        tag("bdi", answer, class_="wrong") if answer else tag("i", reason or "", class_="unknown"),
        tag("small", figures),
        tag("small", tag("bdi", outcome.path.name), title=outcome.path.name, class_="file"),
    )
    return tag("figure", thumbnail(outcome.path, _THUMBNAIL_SIDE, region=region), caption)


def _classes(evaluation: Evaluation) -> Element:
    header = ("Class", "", "Accuracy", "Right", "Wrong", "Unknown")
    rows = [
        _class_row(label, tally, taught=label not in evaluation.untaught_labels)
        for label, tally in evaluation.by_class.items()
    ]
    parts = [table(header, rows[:_CLASSES_SHOWN], numbers_from=2, kind="classes")]
    if rest := rows[_CLASSES_SHOWN:]:
        more = table(header, rest, numbers_from=2, kind="classes")
        parts.append(tag("details", tag("summary", f"{len(rest):,} more"), more))
    return section("By class", "The least accurate first.", *parts)


def _class_row(label: str, tally: Tally, *, taught: bool) -> tuple[Element | str, ...]:
    counts = {"right": tally.right, "wrong": tally.wrong}
    counts["unknown" if taught else "untaught"] = tally.unknown
    bar = (tag("i", class_=kind, style=f"flex:{count}") for kind, count in counts.items() if count)
    return (
        tag("bdi", label),
        tag("div", *bar, class_="bar"),
        percent(tally.accuracy) if taught else "untaught",
        *(f"{count:,}" for count in counts.values()),
    )


def _matrix(evaluation: Evaluation) -> Element:
    text = "A row for each true class, a column for each answer. Point at a cell for its count."
    if (shown := len(matrix_labels(evaluation)[0])) < len(evaluation.by_class):
        text += f" These are the {shown} most confused of {len(evaluation.by_class):,} classes."
    return section("Confusion matrix", text, confusion_matrix(evaluation))
