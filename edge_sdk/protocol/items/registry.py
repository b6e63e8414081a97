"""Every kind of item. Messages, packs, the replica and the server's exchange loop over `KINDS`."""

from collections.abc import Mapping, Sequence
from typing import Any

from edge_sdk.errors import FormatError
from edge_sdk.protocol.items.contribution import Contribution
from edge_sdk.protocol.items.edits import decode_edit
from edge_sdk.protocol.items.finder import FINDERS
from edge_sdk.protocol.items.index import read_index, split_name
from edge_sdk.protocol.items.kinds import Kind, SketchKind
from edge_sdk.protocol.items.reference import REFERENCES
from edge_sdk.protocol.plan import Space
from edge_sdk.protocol.wire import Fields

Bodies = Mapping[str, Sequence[bytes]]
"""Encoded items, by the name of their kind."""


def _check_contribution(part: Contribution, spaces: Mapping[str, Space]) -> None:
    if part.space not in spaces:
        raise FormatError(f"The fleet has no space {part.space}.")
    part.check_fits(spaces[part.space])


CONTRIBUTIONS = Kind(
    name="contributions",
    table="contributions",
    decode=Contribution.decode,
    check=_check_contribution,
)
EDITS = Kind(name="edits", table="edits", decode=decode_edit)

KINDS: list[Kind[Any]] = [CONTRIBUTIONS, EDITS, FINDERS, REFERENCES]
"""In the order in which they are sent. Contributions go first, so that the rest of a batch is
there when a part is withdrawn, and a sketch finds its examples."""


def sketch_kinds() -> list[SketchKind[Any]]:
    return [kind for kind in KINDS if isinstance(kind, SketchKind)]


def is_index(name: str) -> bool:
    return any(kind.by_class and kind.name == name for kind in sketch_kinds())


def is_result(name: str) -> bool:
    """Whether this names what the sketches of a known kind are merged into."""
    of_kind, label = split_name(name)
    return any((kind.name, kind.by_class) == (of_kind, bool(label)) for kind in sketch_kinds())


def check_result(name: str, content: bytes) -> None:
    """Raises `FormatError`. That of a kind which this release does not know passes."""
    for kind in sketch_kinds():
        if kind.name == split_name(name)[0]:
            (read_index if is_index(name) else kind.members)(content)


def in_order(items: Bodies) -> list[tuple[Kind[Any], bytes]]:
    return [(kind, body) for kind in KINDS for body in items.get(kind.name, ())]


def by_kind(items: Bodies) -> dict[str, Sequence[bytes]]:
    """As fields of a request or a pack."""
    return {kind.name: items[kind.name] for kind in KINDS if items.get(kind.name)}


def read_items(fields: Fields) -> Bodies:
    return by_kind({kind.name: fields.items(kind.name, bytes) for kind in KINDS})
