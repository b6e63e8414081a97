"""Checks of what a program hands to `Device`. Each raises `InputError`, and names the argument."""

import os
import reprlib
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.base.labels import clean_label
from edge_sdk.encoder.runtime import MAX_THREADS, candidates
from edge_sdk.errors import InputError

# Far beyond any encoder's, and yet the sum of the squares fits into float32.
_LARGEST_COMPONENT = 1e12


def check_path(name: str, value: Any) -> Path:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text or "\0" in text:
        raise _wrong(name, "a path", value)
    return Path(text)


def check_text(name: str, value: object) -> None:
    if not isinstance(value, str):  # Only the type is shown, since a URL holds a secret.
        raise InputError(f"{name} is text, not {type(value).__name__}.")


def check_flag(name: str, value: object) -> None:
    """Any other value would count as true, "no" included."""
    if not (value is None or (isinstance(value, int | np.bool_) and value in (0, 1))):
        raise _wrong(name, "True or False", value)


def check_number(name: str, value: object) -> None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, Real)):
        raise _wrong(name, "a number", value)


def check_progress(progress: object) -> None:
    if not callable(progress):
        raise _wrong("progress", "a function of (task, done, total)", progress)


def check_runtime(provider: str, options: Mapping[str, object] | None, threads: object) -> None:
    """Raises `EncoderError` for a provider that is not installed."""
    check_text("provider", provider)
    if options is not None and not (
        isinstance(options, Mapping) and all(isinstance(key, str) for key in options)
    ):
        raise _wrong("provider_options", "a dict of options by name", options)
    if threads is not None and not (type(threads) is int and 1 <= threads <= MAX_THREADS):
        raise _wrong("threads", f"a whole number, 1 to {MAX_THREADS}", threads)
    if provider != "auto":
        candidates(provider, options or {})


def check_choice(labels: Any, threshold: float | None, explain: bool) -> list[str] | None:
    """The arguments of a prediction. Gives the labels as they are stored."""
    check_flag("explain", explain)
    check_number("threshold", threshold)
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"The threshold runs from 0 to 1; {threshold} is outside.")
    if labels is None:
        return None
    if isinstance(labels, bytes) or not isinstance(labels, Iterable):
        raise _wrong("labels", "a list of labels", labels)
    return [clean_label(label) for label in ([labels] if isinstance(labels, str) else labels)]


def check_vector(vector: Any, dimensions: int) -> Floats:
    wanted = f"A vector is {dimensions} finite numbers"
    try:
        array = np.asarray(vector)
    except (TypeError, ValueError, RuntimeError) as error:  # Ragged, or a tensor on a GPU.
        raise InputError(f"{wanted}; this is no array: {error}") from error
    if array.dtype.kind not in "fiu":
        raise InputError(f"{wanted}, not {reprlib.repr(vector)}.")
    if array.shape != (dimensions,):
        raise InputError(f"{wanted}; this has shape {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{wanted}; this holds NaN or infinity.")
    if (largest := max(float(array.max()), -float(array.min()))) > _LARGEST_COMPONENT:
        raise InputError(
            f"This vector holds {largest:.3g}, so its distances would overflow. "
            "Give one that `embed` made."
        )
    return np.asarray(array, np.float32)


def _wrong(name: str, wanted: str, value: object) -> InputError:
    return InputError(f"{name} is {wanted}, not {reprlib.repr(value)}.")
