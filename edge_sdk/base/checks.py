"""Checks of a caller's plain arguments. Each raises `InputError`, and names the argument."""

import os
import reprlib
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from edge_sdk.errors import InputError


def check_path(name: str, value: Any) -> Path:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text or "\0" in text:
        raise wrong(name, "a path", value)
    return Path(text)


def check_text(name: str, value: object) -> None:
    if not isinstance(value, str):  # Only the type is shown, since a URL holds a secret.
        raise InputError(f"{name} is text, not {type(value).__name__}.")


def check_flag(name: str, value: object) -> None:
    """Any other value would count as true, "no" included."""
    if not (value is None or (isinstance(value, int | np.bool_) and value in (0, 1))):
        raise wrong(name, "True or False", value)


def check_number(name: str, value: object) -> None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, Real)):
        raise wrong(name, "a number", value)


def check_progress(progress: object) -> None:
    if not callable(progress):
        raise wrong("progress", "a function of (task, done, total)", progress)


def wrong(name: str, wanted: str, value: object) -> InputError:
    return InputError(f"{name} is {wanted}, not {reprlib.repr(value)}.")
