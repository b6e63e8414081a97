"""What makes a fleet this fleet: a secret key, which seals the operator's edits."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass, replace
from typing import TypeVar

from edge_sdk.protocol import FLEET_ID_BYTES, Edit

KEY_BYTES = 32
_SEAL_BYTES = 16

_E = TypeVar("_E", bound=Edit)


@dataclass(frozen=True)
class Identity:
    keys: tuple[bytes, ...]
    """The first one is in use. There are more if two homes each made one for a new database."""
    forebears: tuple[bytes, ...] = ()
    """The ids of fleets that this one continues without their keys."""

    @classmethod
    def new(cls) -> "Identity":
        return cls((secrets.token_bytes(KEY_BYTES),))

    @property
    def id(self) -> bytes:
        return _id_of(self.keys[0])

    @property
    def ids(self) -> set[bytes]:
        """Devices that belong to any of these belong here."""
        return {*map(_id_of, self.keys), *self.forebears}

    def continuing(self, fleet: bytes) -> "Identity":
        return replace(self, forebears=(*self.forebears, fleet))

    def joined(self, other: "Identity") -> "Identity":
        return Identity(
            tuple(dict.fromkeys(self.keys + other.keys)),
            tuple(dict.fromkeys(self.forebears + other.forebears)),
        )

    def sealed(self, edit: _E) -> _E:
        return _sealed(edit, self.keys[0])

    def has_sealed(self, edit: Edit, body: bytes) -> bool:
        """Byte for byte, or else anybody could repeat an old edit as a new one."""
        return any(hmac.compare_digest(_sealed(edit, key).encode(), body) for key in self.keys)


def _id_of(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()[:FLEET_ID_BYTES]


def _sealed(edit: _E, key: bytes) -> _E:
    seal = hmac.digest(key, replace(edit, seal=b"").encode(), "sha256")
    return replace(edit, seal=seal[:_SEAL_BYTES])
