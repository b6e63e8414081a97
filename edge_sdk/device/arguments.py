"""Checks of how a program wants its encoder run, and of what it asks. Each raises `InputError`."""

import inspect
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.base.checks import check_flag, check_number, check_text, wrong
from edge_sdk.base.labels import clean_label
from edge_sdk.encoder.default.catalogue import check_size
from edge_sdk.encoder.runtime import MAX_THREADS, candidates
from edge_sdk.errors import InputError
from edge_sdk.home.answering.policy import Question
from edge_sdk.images.loading import Region, check_region
from edge_sdk.store.lessons import Call

MAX_ZONES = 1000
# Far beyond any encoder's, and yet the sum of the squares fits into float32.
_LARGEST_COMPONENT = 1e12

_Fields = ParamSpec("_Fields")
_Shape = TypeVar("_Shape")


def check_runtime(provider: str, options: Mapping[str, object] | None, threads: object) -> None:
    """Raises `EncoderError` for a provider that is not installed."""
    check_text("provider", provider)
    if options is not None and not (
        isinstance(options, Mapping) and all(isinstance(key, str) for key in options)
    ):
        raise wrong("provider_options", "a dict of options by name", options)
    if threads is not None and not (type(threads) is int and 1 <= threads <= MAX_THREADS):
        raise wrong("threads", f"a whole number, 1 to {MAX_THREADS}", threads)
    if provider != "auto":
        candidates(provider, options or {})


def check_file_or_size(encoder: object, size: object) -> None:
    check_size(size)
    if encoder is not None:
        raise InputError("A size is for the default encoder, so give a size or a file, not both.")


def check_question(
    labels: Any, threshold: float | None, min_probability: float | None, explain: bool = False
) -> Question:
    check_flag("explain", explain)
    for name, cut in {"threshold": threshold, "min_probability": min_probability}.items():
        check_number(name, cut)
        if cut is not None and not 0 <= cut <= 1:
            raise InputError(f"The {name} runs from 0 to 1; {cut} is outside.")
    return Question(check_labels(labels), threshold, min_probability, explain)


def check_call(hold: bool, by: str | None, note: str | None) -> Call:
    """An empty name or note, as from an unset variable, is none."""
    check_flag("hold", hold)
    signed = (
        ""
        if text is None or (isinstance(text, str) and not text.strip())
        else clean_label(text, what)
        for text, what in ((by, "teacher's name"), (note, "note"))
    )
    return Call.now(*signed, hold=bool(hold))


def check_labels(labels: Any) -> list[str] | None:
    """Gives them as they are stored."""
    if labels is None:
        return None
    if isinstance(labels, bytes) or not isinstance(labels, Iterable):
        raise wrong("labels", "a list of labels", labels)
    return [clean_label(label) for label in ([labels] if isinstance(labels, str) else labels)]


def check_zones(zones: Any) -> dict[str, Region]:
    if not (isinstance(zones, Mapping) and 1 <= len(zones) <= MAX_ZONES):
        raise wrong("zones", f"a dict of 1 to {MAX_ZONES:,} regions by name", zones)
    checked = {}
    for name, region in zones.items():
        clean_label(name, "zone's name")
        if not (whole := check_region(region)):
            raise wrong(f"The zone {name!r}", "x, y, width and height", region)
        checked[name] = whole
    return checked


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


def taking_fields_of(
    shape: Callable[_Fields, _Shape],
) -> Callable[[Callable[..., _Shape]], Callable[Concatenate[Any, _Fields], _Shape]]:
    """Shows a method's `**changes` as the fields of a dataclass, to type checkers and to `help`."""

    def decorate(method: Any) -> Any:
        own = inspect.signature(method)
        optional = [
            field.replace(default=None, annotation=field.annotation | None)
            for field in inspect.signature(shape).parameters.values()
        ]
        method.__signature__ = own.replace(parameters=[own.parameters["self"], *optional])
        return method

    return decorate
