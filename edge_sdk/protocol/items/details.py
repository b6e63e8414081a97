"""What the catalogue can say of a class, and how one change of that travels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from edge_sdk.base.checks import wrong
from edge_sdk.base.labels import clean_label, is_text
from edge_sdk.errors import InputError
from edge_sdk.protocol.wire import Fields

MAX_DETAILS, MAX_DETAILS_BYTES = 32, 4096
COLUMNS = "class", "label", "retired", "examples", "taught here", "variants", "taught by"
"""A sheet of classes has these columns of its own, so no detail may take their names."""


@dataclass(frozen=True)
class Amendment:
    label: str
    details: tuple[tuple[str, str], ...] = ()
    """Names and values. An empty value deletes, and a detail that is not named stays."""
    retired: bool | None = None
    afresh: bool = False
    """All that was said of the class goes first."""

    def fields(self) -> dict[str, object]:
        optional = {"details": dict(self.details), "afresh": self.afresh}
        retired = {} if self.retired is None else {"retired": self.retired}
        return {"label": self.label, **{k: v for k, v in optional.items() if v}, **retired}

    @classmethod
    def read(cls, fields: Fields) -> "Amendment":
        details = fields.get("details", dict, {})
        if not all(type(text) is str for pair in details.items() for text in pair):
            raise fields.wrong("details", "holds something other than text")
        retired = fields.get("retired", bool) if "retired" in fields else None
        afresh = fields.get("afresh", bool, False)
        return cls(fields.label("label"), tuple(details.items()), retired, afresh)


def check_details(details: object) -> dict[str, str]:
    """As they are stored. None, like empty text, deletes a detail."""
    if not isinstance(details, Mapping):
        raise wrong("details", "a dict of text by name", details)
    checked = {}
    for given, value in details.items():
        if (name := clean_label(given, "detail's name")).casefold() in COLUMNS:
            raise InputError(f"No detail can be called {name!r}; the list of classes uses that.")
        if not (value is None or isinstance(value, str)):
            raise wrong(f"The detail {name!r}", 'text, such as "0042"', value)
        if not is_text(value or ""):
            raise InputError(f"The detail {name!r} holds a NUL, or bytes that are not UTF-8.")
        checked[name] = (value or "").strip()
    return checked


def check_size(label: str, details: Iterable[tuple[str, str]]) -> None:
    sizes = [len(name.encode()) + len(value.encode()) for name, value in details]
    if len(sizes) > MAX_DETAILS or sum(sizes) > MAX_DETAILS_BYTES:
        raise InputError(
            f"'{label}' would have {len(sizes):,} details in {sum(sizes):,} bytes. The limit is "
            f"{MAX_DETAILS}, in {MAX_DETAILS_BYTES:,} bytes."
        )
