"""Rows of the tables, as the rest of the server sees them."""

from dataclasses import dataclass
from typing import NamedTuple

from edge_sdk.protocol.merge import EMPTY_HASH


@dataclass
class FleetRow:
    edits: int
    edits_hash: bytes
    renames: int


@dataclass
class SpaceRow:
    id: str
    revision: int = 0
    prototypes_hash: bytes = EMPTY_HASH


@dataclass
class ContributionRow:
    digest: bytes
    batch: bytes
    space: str
    label: str
    examples: int
    counted: bool
    body: bytes


@dataclass
class PrototypeRow:
    space: str
    label: str
    variant: str
    revision: int
    examples: int
    body: bytes
    total: bytes


@dataclass
class EditRow:
    number: int
    digest: bytes
    batch: bytes | None
    is_rename: bool
    body: bytes


@dataclass
class DeviceRow:
    name: str
    last_seen: float = 0.0
    space: str | None = None
    ready: str | None = None
    trouble: str | None = None
    stored_bytes: int = 0
    receipts: bytes = b""
    run: bytes | None = None
    earlier_run: bytes | None = None
    twin_at: float | None = None


class MetricRow(NamedTuple):
    revision: int
    edits: int
    sha256: bytes
    size: int


class Teaching(NamedTuple):
    device: str
    label: str
    examples: int
