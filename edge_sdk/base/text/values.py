"""Values as they are typed, on a command line or in a URL. Each parser raises `InputError`."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from urllib.parse import urlsplit

from edge_sdk.errors import InputError

_Box = tuple[int, int, int, int]
_DAYS_AGO = {"today": 0, "yesterday": 1}
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AGO = re.compile(r"(\d+(?:\.\d+)?) *([smhdw]|min|(?:second|minute|hour|day|week)s?)(?: ago)?")


def region(text: str) -> _Box:
    try:
        x, y, width, height = map(int, text.replace(",", " ").split())
    except ValueError:
        raise InputError(f"{text!r} is not four whole numbers, such as 100,50,640,480.") from None
    if min(width, height) < 1:
        raise InputError("the width and the height must be above 0.")
    return x, y, width, height


def named_region(text: str) -> tuple[str, _Box]:
    name, equals, numbers = text.rpartition("=")
    if not (equals and (name := name.strip())):
        raise InputError("write each as NAME=X,Y,W,H.")
    return name, region(numbers)


def zones(texts: Iterable[str]) -> dict[str, _Box]:
    found: dict[str, _Box] = {}
    for name, box in map(named_region, texts):
        if name in found:
            raise InputError(f"{name!r} is given more than once.")
        found[name] = box
    return found


def share(text: str) -> float:
    number = text.strip().removesuffix("%")
    with suppress(ValueError):
        if 0 <= (value := float(number) / (1 if number == text.strip() else 100)) <= 1:
            return value
    raise InputError(f"{text!r} is not a share. Write 5% or 0.05.")


def moment(text: str) -> datetime:
    """A date or a time, which is local unless it has an offset; or so long ago."""
    word, now = text.strip().lower(), datetime.now()
    with suppress(ValueError, OverflowError, OSError):
        if word in _DAYS_AGO:
            day = now.date() - timedelta(_DAYS_AGO[word])
            return datetime(day.year, day.month, day.day).astimezone()
        if ago := _AGO.fullmatch(word):
            return now.astimezone() - timedelta(**{_UNITS[ago[2][0]]: float(ago[1])})
        return datetime.fromisoformat(word.upper().replace("Z", "+00:00")).astimezone()
    raise InputError(
        f"{text!r} is not a time. Write 2026-03-14, '2026-03-14 06:30', today, yesterday, "
        "or how long ago: 45m, 8h, 2d."
    )


def flag(text: str) -> bool:
    """A name without a value, as in `?explain`, is true."""
    is_true = (word := text.strip().lower()) in ("", "1", "true", "yes", "on")
    if not (is_true or word in ("0", "false", "no", "off")):
        raise InputError(f"{text!r} is neither true nor false.")
    return is_true


def host_and_port(text: str, examples: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{text}")
        if parts.hostname and parts.port is not None and parts.netloc == text:
            return parts.hostname, parts.port
    raise InputError(f"{text!r} is not HOST:PORT, such as {examples}.")
