"""Errors and warnings. Each has a sentence for people, and a kind for programs.

Their advice suits any caller, so it names no flag. A front end words it anew by the kind.
"""

from collections.abc import Iterable, Mapping
from typing import Any


class Notice(str):
    """The text of a warning or an error."""

    kind: str
    """A word for programs, such as "stray-image", that does not change with the wording."""
    cause: str
    advice: str
    facts: Mapping[str, str]
    parts: tuple["Notice", ...] = ()
    """The notices that it was joined from, if it was."""

    def __new__(cls, kind: str, cause: str, advice: str = "", **facts: str) -> "Notice":
        gap = " " if cause and advice and not cause.endswith("\n") else ""
        notice = super().__new__(cls, f"{cause}{gap}{advice}")
        notice.kind, notice.cause, notice.advice, notice.facts = kind, cause, advice, facts
        return notice

    def __getnewargs_ex__(self) -> tuple[tuple[str, ...], dict[str, Any]]:
        return (self.kind, self.cause, self.advice), dict(self.facts)


class EdgeError(Exception):
    """A failure whose message says what went wrong and what to do about it."""

    _KIND = "failure"

    @property
    def kind(self) -> str:
        """A word for programs, such as "other-fleet", that does not change with the wording."""
        return notice_of(self).kind


class InputError(EdgeError, ValueError):
    """An argument, such as a label or a URL, cannot be used."""

    _KIND = "input"


class ImageError(InputError):
    """One image cannot be used; others may be fine."""

    _KIND = "image"


class EncoderError(EdgeError):
    """The encoder is missing or damaged, or cannot run on the provider that was asked for."""

    _KIND = "encoder"


class StorageError(EdgeError):
    """The home cannot be read or written. What it held before is intact."""

    _KIND = "storage"


class SyncError(EdgeError):
    """The exchange with the fleet did not finish. Whatever is unsent stays queued."""

    _KIND = "sync"


class FormatError(EdgeError):
    """A message or a file does not follow its format."""

    _KIND = "format"


def notice_of(error: BaseException) -> Notice:
    """The notice that an error was raised with, or else one of its class's kind."""
    if error.args and isinstance(error.args[0], Notice):
        return error.args[0]
    return Notice(getattr(error, "_KIND", EdgeError._KIND), str(error))


def together(notices: Iterable[Notice | None]) -> Notice | None:
    """One text for all of these, with the kind of the first."""
    parts = tuple(part for notice in notices if notice for part in notice.parts or [notice])
    if not parts:
        return None
    whole = Notice(parts[0].kind, " ".join(parts))
    whole.parts = parts
    return whole


def advice_of(notice: Notice) -> Notice | None:
    """Without the cause, which is shown elsewhere."""
    return together(Notice(p.kind, "", p.advice, **p.facts) for p in notice.parts or [notice])
