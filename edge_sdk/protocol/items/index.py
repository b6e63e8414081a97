"""Where each class has a result of its own, the kind's result is this index of their files."""

from collections.abc import Mapping
from functools import lru_cache

from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.items.kinds import MAX_RESULT_BYTES
from edge_sdk.protocol.wire import Fields, encode


def part_name(kind: str, label: str) -> str:
    """Under this name, a home and a pack keep a class's result."""
    return f"{kind}/{label}"


def split_name(name: str) -> tuple[str, str]:
    """The kind, and the label or "" for the kind's own result."""
    kind, _, label = name.partition("/")
    return kind, label


def encode_index(files: Mapping[str, FileRef]) -> bytes:
    return encode(classes=[{"label": label, **files[label].fields()} for label in sorted(files)])


@lru_cache(maxsize=1)  # A device looks at it after every announcement.
def read_index(content: bytes) -> Mapping[str, FileRef]:
    entries = Fields.decode(content, "index", limit=MAX_RESULT_BYTES).children("classes")
    files = {entry.label("label"): FileRef.read(entry) for entry in entries}
    for file in files.values():
        file.check(MAX_RESULT_BYTES)
    return files
