"""Rows of the tables, as the rest of the server sees them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from edge_sdk.protocol import EMPTY_HASH, Contribution, Prototype

Clock = Literal["device", "server"]


@dataclass
class FleetRow:
    edits: int
    edits_hash: bytes
    renames: int
    plan: bytes | None
    keys: bytes | None
    forebears: bytes | None
    configuration: bytes | None
    described: int


@dataclass
class SpaceRow:
    id: str
    revision: int = 0
    prototypes_hash: bytes = EMPTY_HASH
    fingerprints: bytes = EMPTY_HASH


@dataclass
class ContributionRow:
    digest: bytes
    batch: bytes
    space: str
    label: str
    examples: int
    counted: bool
    body: bytes
    variant: str
    keeps_look: bool = False

    def term(self, part: Contribution | None = None) -> Prototype:
        """How it counts, if it does. `part` saves decoding the body."""
        mean = (part or Contribution.decode(self.body)).mean
        return Prototype(self.label, self.variant, self.examples, mean, {self.batch: self.examples})


@dataclass
class BatchRow:
    id: bytes
    lesson: bytes
    of_frames: bool
    device: str | None
    taught_at: int | None
    clock: Clock | None
    stamp: int
    taught_by: str
    note: str
    sender: str | None = None
    received_at: int | None = None


@dataclass
class SpareRow:
    space: str
    label: str
    number: int
    normalised: bool
    body: bytes
    counted: bytes


@dataclass
class PrototypeRow:
    space: str
    label: str
    variant: str
    revision: int
    examples: int
    body: bytes
    total: bytes
    terms: int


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
    outlook: bytes | None = None
    turns: int = 0
    drift: bytes | None = None


class Rest(NamedTuple):
    """A pause that all workers keep, from a time on the wall clock."""

    sent_at: float = 0.0
    rest_s: float = 0.0

    def left_s(self, now: float) -> float:
        """A clock that is set back, or another worker's that is ahead, cannot make it endless."""
        return max(0.0, self.rest_s - abs(now - self.sent_at))


class MetricRow(NamedTuple):
    revision: int = 0
    edits: int = 0
    sha256: bytes = b""
    size: int = 0
    rest: Rest = Rest()


class AnnouncementRow(NamedTuple):
    revision: int = 0
    digest: bytes = b""
    rest: Rest = Rest()


class Verdict(NamedTuple):
    """On a device. The greater of two counts: the later one or, at a tie, the revocation."""

    stamp: int
    revoked: bool


class Sender(NamedTuple):
    device: str
    digest: bytes
    taught: bool
    """False if the device only handed the contribution on."""
