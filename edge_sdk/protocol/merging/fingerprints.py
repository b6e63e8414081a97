"""The id of what an answer rested on.

Its first part follows from the classes alone, so the server can look that up whatever cuts and
metric a device has.
"""

import re

import msgpack

from edge_sdk.errors import InputError
from edge_sdk.protocol.wire import digest

_CLASSES_BYTES, _RULES_BYTES = 5, 3


def fingerprint(label: str, variant: str, count: int, mean: bytes) -> int:
    """Of one prototype. That of several is the XOR of theirs."""
    return int.from_bytes(digest(msgpack.packb([label, variant, count, mean])), "big")


def classes_id(space: str, fingerprints: int) -> bytes:
    return digest(fingerprints.to_bytes(16, "big") + space.encode())[:_CLASSES_BYTES]


def knowledge_id(classes: bytes, metric: bytes, cuts: tuple[float, float]) -> str:
    """`metric` is a digest that stands for the distance."""
    rules = digest(msgpack.packb([classes, metric, *map(float, cuts)]))
    return (classes + rules[:_RULES_BYTES]).hex()


def read_classes_id(knowledge: str) -> bytes:
    """From a whole id, as it is typed."""
    if not re.fullmatch(f"[0-9a-fA-F]{{{2 * (_CLASSES_BYTES + _RULES_BYTES)}}}", knowledge.strip()):
        raise InputError(
            f"{knowledge!r} is not an answer's knowledge, which looks like 7c01e5b9a2d4f360."
        )
    return bytes.fromhex(knowledge)[:_CLASSES_BYTES]
