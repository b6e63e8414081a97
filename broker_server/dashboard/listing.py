"""Searching, sorting and paging. Done here, so that both databases treat all alphabets alike."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")

PAGE_ROWS = 20
_NAMES_REMEMBERED = 2**16
_MOST_WORDS = 8
_DIGITS = re.compile("[0-9]+")
_ACCENTS = re.compile("[\u0300-\u036f]")


@dataclass(frozen=True)
class Query:
    search: str = ""
    sort: str = ""
    """The name of an order; a leading "-" reverses it."""
    page: int = 1


@dataclass(frozen=True)
class Page(Generic[_T]):
    rows: list[_T]
    total: int
    number: int
    """The nearest to the one that was asked for."""

    def fields(self, rows: Iterable[object]) -> dict[str, object]:
        return {"rows": list(rows), "total": self.total, "page": self.number, "size": PAGE_ROWS}


class Listing(Generic[_T]):
    """Rows that do not change, in the order of their names unless another is asked for."""

    def __init__(
        self,
        rows: Iterable[_T],
        *,
        name: Callable[[_T], str],
        text: Callable[[_T], str] | None = None,
        orders: Mapping[str, Callable[[_T], Any]],
    ) -> None:
        self.rows = sorted(rows, key=lambda row: _naturally(name(row)))
        self._text = text or name
        self._orders = orders
        self._sorted = {"": self.rows}

    def page(self, query: Query, keep: Callable[[_T], bool] | None = None) -> Page[_T]:
        rows: Sequence[_T] = self._in_order(query.sort)
        if keep:
            rows = list(filter(keep, rows))
        for word in _folded(query.search).split()[:_MOST_WORDS]:
            rows = [row for row in rows if word in _folded(self._text(row))]
        number = max(1, min(query.page, math.ceil(len(rows) / PAGE_ROWS)))
        return Page(list(rows[(number - 1) * PAGE_ROWS : number * PAGE_ROWS]), len(rows), number)

    def _in_order(self, sort: str) -> list[_T]:
        key, backwards = self._orders.get(sort.removeprefix("-")), sort.startswith("-")
        if key is None:
            return self.rows[::-1] if backwards else self.rows
        if sort not in self._sorted:
            self._sorted[sort] = sorted(self.rows, key=key, reverse=backwards)
        return self._sorted[sort]


@lru_cache(_NAMES_REMEMBERED)
def _folded(text: str) -> str:
    """Without case and accents, so that "creme" finds "Crème"."""
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()


@lru_cache(_NAMES_REMEMBERED)
def _naturally(name: str) -> str:
    """A key that puts till-2 before till-10, and differs for any two names."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(12), _folded(name)) + "\0" + name
