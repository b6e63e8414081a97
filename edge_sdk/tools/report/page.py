"""The sections of the report."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from edge_sdk.errors import ImageError
from edge_sdk.images.loading import Region, open_picture
from edge_sdk.images.views import resize
from edge_sdk.tools.evaluation import Evaluation, Outcome, Tally, percent
from edge_sdk.tools.report.charts import confusion_matrix, matrix_labels, threshold_curves
from edge_sdk.tools.report.markup import tag

MAX_THUMBNAILS = 48

_THUMBNAIL_SIDE = 240
_CONFUSIONS_SHOWN = 10
_CLASSES_SHOWN = 12
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def render_report(
    evaluation: Evaluation, *, folder: Path, encoder: str, region: Region | None = None
) -> bytes:
    """The whole page, in UTF-8. The mistaken images are read again for their thumbnails."""
    name = "/".join(folder.resolve().parts[1:][-2:])
    style = Element("style")
    style.text = files(__package__).joinpath("style.css").read_text("utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", f"Evaluation of {name}"),
        style,
    )
    facts = (
        f"Images: {len(evaluation.outcomes):,} · Classes: {len(evaluation.by_class):,} · "
        f"Encoder: {encoder} · Threshold: {evaluation.threshold:g}"
    )
    body = tag(
        "body",
        tag("header", tag("h1", "Evaluation of ", tag("bdi", name)), tag("p", facts)),
        *(tag("p", caution, class_="caution") for caution in evaluation.cautions),
        _headline(evaluation),
        tag("div", _thresholds(evaluation), _confusions(evaluation), class_="pair"),
        _matrix(evaluation),
        _classes(evaluation),
        _mistakes(evaluation, region),
        *_skipped(evaluation),
    )
    page = tostring(tag("html", head, body, lang="en"), "unicode", method="html")
    return f"<!doctype html>\n{page}\n".encode()


def _headline(evaluation: Evaluation) -> Element:
    taught, untaught = evaluation.taught, evaluation.untaught
    tiles = []
    if images := taught.images:
        tiles += [
            ("right", "Accuracy", taught.right, images),
            ("wrong", "Wrong", taught.wrong, images),
            ("unknown", "Unknown", taught.unknown, images),
            ("", "Accuracy at threshold 0", evaluation.at(0).taught.right, images),
        ]
    if untaught.images:
        tiles.append(("untaught", "Untaught and unknown", untaught.unknown, untaught.images))
    return tag(
        "div",
        *(
            tag(
                "div",
                tag("span", title),
                tag("strong", percent(count / total)),
                tag("span", f"{count:,} of {total:,}"),
                class_=f"tile {kind}",
            )
            for kind, title, count, total in tiles
        ),
        class_="tiles",
    )


def _thresholds(evaluation: Evaluation) -> Element:
    keys = {"right": "right", "wrong": "wrong", "unknown": "unknown"}
    if not evaluation.taught.images:
        keys = {}
    if evaluation.untaught.images:
        keys["untaught"] = "untaught classes called unknown"
    return _section(
        "The threshold's trade-off",
        "A higher threshold turns answers into “unknown”, right and wrong ones alike.",
        threshold_curves(evaluation),
        tag("p", *(tag("span", text, class_=f"key {kind}") for kind, text in keys.items())),
    )


def _confusions(evaluation: Evaluation) -> Element:
    if not evaluation.confusions:
        return _section("Worst confusions", "No class was taken for another.")
    rows = (
        (
            tag("bdi", one.truth),
            tag("bdi", one.predicted),
            f"{one.count:,} of {evaluation.by_class[one.truth].images:,}",
        )
        for one in evaluation.confusions[:_CONFUSIONS_SHOWN]
    )
    return _section(
        "Worst confusions",
        "More examples of both classes help most.",
        _table(("Class", "Taken for", "Images"), rows, numbers_from=2),
    )


def _mistakes(evaluation: Evaluation, region: Region | None) -> Element:
    mistakes = evaluation.mistakes
    if not mistakes:
        return _section("Mistakes", "None.")
    # One of each kind comes before the second of any, or a single confusion would fill the page.
    seen: Counter[tuple[str, str | None]] = Counter()
    turns: list[tuple[int, int]] = []
    for one in mistakes:
        seen[kind := (one.truth, evaluation.answer(one))] += 1
        turns.append((seen[kind], len(turns)))
    shown = [mistakes[at] for at in sorted(at for _, at in sorted(turns)[:MAX_THUMBNAILS])]
    return _section(
        "Mistakes",
        f"{len(shown):,} of {len(mistakes):,}, the most confident first; p is the probability.",
        tag("div", *(_card(evaluation, one, region) for one in shown), class_="cards"),
    )


def _card(evaluation: Evaluation, outcome: Outcome, region: Region | None) -> Element:
    answer = evaluation.answer(outcome)
    figures = f"score {outcome.score:.2f}" + (f", p {outcome.probability:.2f}" if answer else "")
    caption = tag(
        "figcaption",
        tag("bdi", outcome.truth, class_="truth"),
        tag("bdi", answer, class_="wrong") if answer else tag("i", "unknown", class_="unknown"),
        tag("small", figures),
        tag("small", tag("bdi", outcome.path.name), title=outcome.path.name, class_="file"),
    )
    return tag("figure", _thumbnail(outcome.path, region), caption)


def _thumbnail(path: Path, region: Region | None) -> Element:
    try:
        whole = open_picture(path, min_side=_THUMBNAIL_SIDE, region=region)
        scale = min(1, _THUMBNAIL_SIDE / max(whole.size))
        width, height = (max(1, round(side * scale)) for side in whole.size)
        picture = resize(whole, (width, height), "lanczos")
    except (ImageError, MemoryError):
        return tag("small", "The file can no longer be read.")
    picture.info = {}  # A JPEG's comment would be copied.
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=80)
    source = "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
    return tag("img", src=source, alt=path.name)


def _classes(evaluation: Evaluation) -> Element:
    header = ("Class", "", "Accuracy", "Right", "Wrong", "Unknown")
    rows = [
        _class_row(label, tally, taught=label not in evaluation.untaught_labels)
        for label, tally in evaluation.by_class.items()
    ]
    parts = [_table(header, rows[:_CLASSES_SHOWN], numbers_from=2, kind="classes")]
    if rest := rows[_CLASSES_SHOWN:]:
        more = _table(header, rest, numbers_from=2, kind="classes")
        parts.append(tag("details", tag("summary", f"{len(rest):,} more"), more))
    return _section("By class", "The least accurate first.", *parts)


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
    return _section("Confusion matrix", text, confusion_matrix(evaluation))


def _skipped(evaluation: Evaluation) -> list[Element]:
    if not evaluation.skipped:
        return []
    rows = ((tag("bdi", Path(one.source).name), one.reason) for one in evaluation.skipped)
    table = _table(("File", "Why"), rows, numbers_from=2)
    return [_section("Skipped", "These files are in none of the figures.", table)]


def _section(title: str, text: str, *parts: Element) -> Element:
    return tag("section", tag("h2", title), tag("p", text), *parts)


def _table(
    header: Sequence[str],
    rows: Iterable[Sequence[Element | str]],
    *,
    numbers_from: int,
    kind: str = "",
) -> Element:
    def line(name: str, cells: Sequence[Element | str]) -> Element:
        kinds = ["text"] * numbers_from + ["number"] * len(cells)
        return tag("tr", *(tag(name, cell, class_=kinds[at]) for at, cell in enumerate(cells)))

    return tag("table", line("th", header), *(line("td", row) for row in rows), class_=kind)
