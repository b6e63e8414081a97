"""Reads and writes dataclasses whose annotations say what each field may hold.

msgspec takes 16 ms to import, so the formats that a prediction reads use `wire.Fields` instead.
"""

from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from edge_sdk.base.fields import MAX_INTEGER, Checked
from edge_sdk.errors import FormatError
from edge_sdk.protocol.wire import SPACE_ID

T = TypeVar("T")


def sized(size: int) -> Meta:
    return Meta(min_length=size, max_length=size)


def between(low: float, high: float) -> Meta:
    return Meta(ge=low, le=high)


Count = Annotated[int, between(0, MAX_INTEGER)]
Digest = Annotated[bytes, sized(16)]
SpaceId = Annotated[str, Meta(pattern=SPACE_ID.pattern)]


def convert(source: Checked, shape: type[T], instead: Mapping[str, object] | None = None) -> T:
    """Raises `FormatError`. A nil counts as absent, and unknown fields are ignored."""
    given = {**source.values, **(instead or {})}.items()
    present = {name: value for name, value in given if value is not None and type(name) is str}
    try:
        return msgspec.convert(present, shape, builtin_types=(bytes,))
    except msgspec.ValidationError as error:
        raise FormatError(f"The {source.what} is malformed: {error}.") from error


def plain(record: Any, *, defaults: bool = True) -> dict[str, Any]:
    """A dataclass as a map, without its Nones and, unless `defaults`, without its defaults."""
    values = {}
    for field in fields(record):
        value = getattr(record, field.name)
        usual = field.default is not MISSING and (value or None) == (field.default or None)
        if value is not None and (defaults or not usual):
            values[field.name] = plain(value) if is_dataclass(value) else value
    return values
