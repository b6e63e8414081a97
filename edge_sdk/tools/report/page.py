"""The report on a folder of classes."""

from collections.abc import Callable
from operator import itemgetter
from pathlib import Path
from xml.etree.ElementTree import Element

from edge_sdk.images.loading import Region
from edge_sdk.recognition.cuts import Cuts
from edge_sdk.tools.evaluation import Evaluation, Outcome, Tally, percent
from edge_sdk.tools.report.markup import tag
from edge_sdk.tools.report.matrix import confusion_matrix
from edge_sdk.tools.report.parts import (
    file_name,
    section,
    skipped_files,
    table,
    thumbnail,
    tiles,
    whole_page,
)
from edge_sdk.tools.report.thresholds import suggestion, trade_off

MAX_THUMBNAILS = 300

_THUMBNAIL_SIDE = 240
_CONFUSIONS_SHOWN = 10
_CLASSES_SHOWN = 12


def render_report(
    evaluation: Evaluation,
    *,
    folder: Path,
    encoder: str,
    region: Region | None = None,
    command_for: Callable[[Cuts], str] | None = None,
) -> bytes:
    """The mistaken images are read again for their thumbnails. `command_for` stores some cuts."""
    facts = (
        f"Images: {len(evaluation.outcomes):,} · Classes: {len(evaluation.by_class):,} · "
        f"Encoder: {encoder} · At {evaluation.say_cuts()}"
    )
    return whole_page(
        folder,
        facts,
        evaluation.cautions,
        _headline(evaluation),
        tag(
            "div",
            trade_off(evaluation),
            tag(
                "div", suggestion(evaluation, command_for), _confusions(evaluation), class_="stack"
            ),
            class_="pair",
        ),
        _classes(evaluation),
        _mistakes(evaluation, folder, region),
        confusion_matrix(evaluation),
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


def _mistakes(evaluation: Evaluation, folder: Path, region: Region | None) -> Element:
    if not evaluation.mistakes:
        return section("Mistakes", "None.")
    by_class: dict[str, list[Outcome]] = {label: [] for label in evaluation.by_class}
    for one in evaluation.mistakes:
        by_class[one.truth].append(one)
    groups: list[Element] = []
    pictures_left = MAX_THUMBNAILS
    for label, mistakes in filter(itemgetter(1), by_class.items()):
        cards = [
            tag(
                "figure",
                thumbnail(one.path, _THUMBNAIL_SIDE, region=region) if at < pictures_left else "",
                _caption(evaluation, one, folder),
            )
            for at, one in enumerate(mistakes)
        ]
        pictures_left -= len(mistakes)
        count = f": {len(mistakes):,} of {evaluation.by_class[label].images:,}"
        parts = tag("summary", tag("bdi", label), count), tag("div", *cards, class_="cards")
        groups.append(tag("details", *parts, **({} if groups else {"open": ""})))
    text = (
        f"All {len(evaluation.mistakes):,}, the least accurate class first; p is the probability."
    )
    if pictures_left < 0:
        text += f" The first {MAX_THUMBNAILS:,} have a picture."
    return section("Mistakes", text, *groups)


def _caption(evaluation: Evaluation, outcome: Outcome, folder: Path) -> Element:
    answer = evaluation.answer(outcome)
    reason = evaluation.reason(outcome)
    figures = f"score {outcome.score:.2f}" + f", p {outcome.probability:.2f}" * (
        reason != "unknown"
    )
    path = outcome.path.relative_to(folder) if outcome.path.is_relative_to(folder) else outcome.path
    return tag(
        "figcaption",
        tag("span", tag("bdi", answer), class_="wrong")
        if answer
        else tag("i", reason or "", class_="unknown"),
        tag("small", figures),
        file_name(path.as_posix()),
    )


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
