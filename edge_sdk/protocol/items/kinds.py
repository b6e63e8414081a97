"""What defines a kind of item that a device queues, a server stores, and a pack carries.

An item is immutable, and its id is the `wire.digest` of its body. A new kind is one `SketchKind`,
listed in `registry.KINDS`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar

from edge_sdk.protocol.items.contribution import EXAMPLE_ID_BYTES, Contribution
from edge_sdk.protocol.items.edits import EVERY_EXAMPLE, Edit, suspended_batches, withdrawn_ids
from edge_sdk.protocol.items.signature import Signature
from edge_sdk.protocol.plan import Space

MAX_RESULT_BYTES = 16 * 2**20
MAX_PATCH_DIMENSIONS = 2048
_MAX_SPACES = 8

T = TypeVar("T")


class Basis(NamedTuple):
    """The examples or frames that a sketch was made from. It counts for as long as they all do."""

    batch: bytes
    ids: tuple[bytes, ...]

    @classmethod
    def of(cls, batch: bytes, joined: bytes) -> "Basis":
        """From ids that stand end to end, as in a table."""
        starts = range(0, len(joined), EXAMPLE_ID_BYTES)
        return cls(batch, tuple(joined[at : at + EXAMPLE_ID_BYTES] for at in starts))

    def is_within(self, parts: Iterable[Contribution]) -> bool:
        return bool(self.ids) and {id_ for part in parts for id_ in part.ids} >= {*self.ids}

    def is_withdrawn(self, edits: Iterable[Edit]) -> bool:
        """`edits` are those of its batch."""
        return not withdrawn_ids(edits).isdisjoint((*self.ids, EVERY_EXAMPLE))

    def counts(self, edits: Sequence[Edit]) -> bool:
        return not (self.is_withdrawn(edits) or suspended_batches(edits))


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[T]):
    name: str
    """The field that lists its bodies in a request and in a pack."""
    table: Literal["contributions", "edits", "sketches"]
    """Where a home and a server keep it, which decides how they merge it."""
    decode: Callable[[bytes], T]
    check: Callable[[T, Mapping[str, Space]], None] = lambda item, spaces: None
    """Raises `FormatError` if the item makes no sense in a fleet with these spaces."""

    def read(self, body: bytes, spaces: Mapping[str, Space]) -> T:
        item = self.decode(body)
        self.check(item, spaces)
        return item


@dataclass(frozen=True, kw_only=True)
class SketchKind(Kind[T]):
    """A summary of the patches of some examples or frames. A large one is several items.

    A sketch goes when one of those is withdrawn, so forgetting, removing a class and revoking a
    device need not know the kind.
    """

    table: Literal["sketches"] = "sketches"
    basis: Callable[[T], Basis]
    merge: Callable[[Sequence[T]], bytes]
    """The file that devices download, given any number of sketches in the order of their ids."""
    members: Callable[[bytes], Sequence[Basis]] = lambda content: ()
    """The sketches in such a file. Raises `FormatError` unless `merge` could have given it."""
    of_frames: bool = False
    """Its basis is frames, of which no contribution tells."""
    signature: Callable[[T], Signature | None] = lambda item: None
    """Frames have no contribution, so one piece of their sketch bears this."""
    cause: Callable[[T], bytes | None] = lambda item: None
    """Another batch, whose teaching had it made again. It is suspended with that one too."""
    by_class: bool = False
    """Each class has a result of its own, and the kind's result is an index of those."""

    def rests_on(self, basis: Basis, parts: Iterable[Contribution]) -> bool:
        """A sketch of examples needs their contributions, by which the operator finds them."""
        return self.of_frames or basis.is_within(parts)


def largest_spaces(by_space: Mapping[tuple[str, int], T], size: Callable[[T], int]) -> list[T]:
    """Those that a result serves."""
    return sorted(by_space.values(), key=size, reverse=True)[:_MAX_SPACES]
