"""What the reports have in common."""

import base64
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, tostring

from edge_sdk.errors import ImageError
from edge_sdk.images.drawing import Mark, drawn
from edge_sdk.results import Skipped
from edge_sdk.tools.report.markup import tag

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def whole_page(folder: Path, facts: str, cautions: Iterable[str], *parts: Element) -> bytes:
    """In UTF-8."""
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
    body = tag(
        "body",
        tag("header", tag("h1", "Evaluation of ", tag("bdi", name)), tag("p", facts)),
        *(tag("p", caution, class_="caution") for caution in cautions),
        *parts,
    )
    page = tostring(tag("html", head, body, lang="en"), "unicode", method="html")
    return f"<!doctype html>\n{page}\n".encode()


def tiles(figures: Iterable[tuple[str, str, str, str]]) -> Element:
    """Each is a kind, a title, the figure and a remark."""
    parts = (
        tag(
            "div",
            tag("span", title),
            tag("strong", figure),
            tag("span", remark),
            class_=f"tile {kind}",
        )
        for kind, title, figure, remark in figures
    )
    return tag("div", *parts, class_="tiles")


def thumbnail(path: Path, side: int, *, marks: Iterable[Mark] = (), **options: Any) -> Element:
    """The options are those of `drawn`."""
    try:
        content = drawn(path, marks, longest=side, **options)
    except ImageError:
        return tag("small", "The file can no longer be read.")
    return tag(
        "img", src=f"data:image/jpeg;base64,{base64.b64encode(content).decode()}", alt=path.name
    )


def file_name(name: str) -> Element:
    return tag("small", tag("bdi", name), class_="file")


def the_rest(rows: Sequence[tuple[str, str]], what: str) -> list[Element]:
    """The mistakes that get no picture, each as its file and a remark."""
    if not rows:
        return []
    listing = table(("File", what), ((tag("bdi", a), b) for a, b in rows), numbers_from=2)
    return [tag("details", tag("summary", f"{len(rows):,} more"), listing)]


def skipped_files(skipped: Sequence[Skipped]) -> list[Element]:
    if not skipped:
        return []
    rows = ((tag("bdi", Path(one.source).name), one.reason) for one in skipped)
    listing = table(("File", "Why"), rows, numbers_from=2)
    return [section("Skipped", "These files are in none of the figures.", listing)]


def section(title: str, text: str, *parts: Element) -> Element:
    return tag("section", tag("h2", title), tag("p", text), *parts)


def table(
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
