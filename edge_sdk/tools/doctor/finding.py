"""The outcome of one check."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "problem"]
    """With a warning the device works, though not as well as it could."""
    summary: str
    repair: str | None = None
    details: Mapping[str, object] = field(default_factory=dict)
    """The summary's facts, as JSON values."""
