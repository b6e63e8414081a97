"""Typed access to a decoded map that anybody may have written."""

from collections.abc import Mapping
from typing import Any, TypeVar

from edge_sdk.errors import FormatError

MAX_INTEGER = 2**53

T = TypeVar("T")
_Self = TypeVar("_Self", bound="Checked")


class Checked:
    """Each getter raises `FormatError` unless the field is as it should be."""

    def __init__(self, values: object, what: str) -> None:
        if not isinstance(values, dict):
            raise FormatError(f"The {what} is not a map.")
        self.values: Mapping[str, Any] = values
        self.what = what

    def check_version(self, newest: int = 1) -> None:
        if not 1 <= (version := self.get("v", int)) <= newest:
            raise FormatError(
                f"The {self.what} has format version {version}; this release reads up to {newest}."
            )

    def __contains__(self, name: str) -> bool:
        return self.values.get(name) is not None

    def wrong(self, name: str, problem: str) -> FormatError:
        return FormatError(f"The {self.what}'s field '{name}' {problem}.")

    def get(self, name: str, kind: type[T], default: T | None = None) -> T:
        value = self.values.get(name)
        if value is None:
            if default is None:
                raise self.wrong(name, "is missing")
            return default
        if type(value) is not kind:
            raise self.wrong(name, f"is {type(value).__name__}, not {kind.__name__}")
        return value

    def integer(
        self, name: str, low: int = 0, high: int = MAX_INTEGER, *, default: int | None = None
    ) -> int:
        value = self.get(name, int, default)
        if not low <= value <= high:
            raise self.wrong(name, f"is {value}, outside {low:,} to {high:,}")
        return value

    def number(self, name: str, low: float, high: float, *, default: float | None = None) -> float:
        value = self.values.get(name)
        number = float(value) if type(value) is int else self.get(name, float, default)
        if not low <= number <= high:
            raise self.wrong(name, f"is {number}, outside {low} to {high}")
        return number

    def items(self, name: str, kind: type[T]) -> list[T]:
        """A list of one type; empty if absent."""
        values = self.get(name, list, [])
        if any(type(value) is not kind for value in values):
            raise self.wrong(name, f"holds something other than {kind.__name__}")
        return values

    def child(self: _Self, name: str) -> _Self:
        return type(self)(self.get(name, dict), f"{self.what}'s {name}")

    def children(self: _Self, name: str) -> list[_Self]:
        return [type(self)(item, f"{self.what}'s {name}") for item in self.items(name, dict)]
