"""Labels that look like slips of the hand for each other, such as "banana" and "bananna"."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from itertools import combinations, takewhile

from edge_sdk.errors import Notice

_SHOWN = 3
# Shorter words that differ by a letter, such as "cat" and "car", are mostly different words.
_SHORTEST_WORD = 5
# Only alphabets: in other scripts, one character is a word or a syllable.
_WORD = re.compile(rf"[a-zà-ӿ]{{{_SHORTEST_WORD},}}")
_MARKS = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_GAPS = re.compile(r"[\s_-]+")
_NUMBER = re.compile(r"\d+")


def is_typo(label: str, other: str) -> bool:
    """They differ in case, accents or spaces, or by one slip inside a long word.

    Labels whose numbers differ are never typos, nor are those whose words begin differently.
    """
    if _mark(label) != _mark(other):
        return False
    ends = [_plain(one).replace(" ", "") for one in (label, other)]
    for _ in range(2):  # What they share at the start goes, and then what they share at the end.
        shared = sum(1 for _ in takewhile(bool, map(str.__eq__, *ends)))
        ends = [one[shared:][::-1] for one in ends]
    is_slip = max(map(len, ends)) <= 1 or (len(ends[0]) == 2 and ends[0] == ends[1][::-1])
    return is_slip and not _keys(label).isdisjoint(_keys(other))


def typos_among(labels: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each pair once, without comparing all with all."""
    alike = defaultdict[object, list[str]](list)
    for label in labels:
        for key in _keys(label):
            alike[key, _mark(label)].append(label)
    pairs = {pair for some in alike.values() for pair in combinations(sorted(some), 2)}
    return (pair for pair in sorted(pairs) if is_typo(*pair))


def spelling_warnings(
    label: str, others: Collection[str], is_class: Callable[[str], bool] | None = None
) -> tuple[Notice, ...]:
    """For a label that is about to be taught. `is_class` picks the others that still count."""
    is_class, mark = is_class or others.__contains__, _mark(label)
    if is_class(label):
        return ()
    alike = (one for one in others if _mark(one) == mark and is_typo(label, one) and is_class(one))
    return tuple(
        Notice("case", f"'{label}' is a new class, which differs from '{other}' only in case.")
        if other.casefold() == label.casefold()
        else Notice("typo", f"'{label}' is a new class, and may be a typo of '{other}'.")
        for other in sorted(alike)[:_SHOWN]
    )


def _plain(label: str) -> str:
    bare = _MARKS.sub("", unicodedata.normalize("NFKD", label.casefold()))
    return _GAPS.sub(" ", bare)


@lru_cache(2**16)
def _mark(label: str) -> tuple[str, tuple[str, ...]]:
    """What a label shares with all its typos. Each new class asks this of every known one."""
    plain = _plain(label)
    return plain[:1], tuple(_NUMBER.findall(plain))


def _keys(label: str) -> set[str]:
    """The label, and all that it becomes without one letter of a long word but its first."""
    plain = _plain(label)
    places = (at for word in _WORD.finditer(plain) for at in range(word.start() + 1, word.end()))
    return {
        one.replace(" ", "") for one in (plain, *(plain[:at] + plain[at + 1 :] for at in places))
    }
