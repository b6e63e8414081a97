"""Receipts: proof that this very database holds all that a device was told it holds."""

import random
import struct

from edge_sdk.protocol import ID_BYTES

# A lost reply leaves a device with an older receipt, and clones each hold one of their own.
# One that is dropped too soon costs its holder a resend, and nothing else.
_KEPT = 8
_ENTRY = struct.Struct(f">{ID_BYTES}sQ")


class Receipts:
    """One device's receipts, oldest first, each with the number of edits given by then."""

    def __init__(self, stored: bytes) -> None:
        self._given: dict[bytes, int] = dict(_ENTRY.iter_unpack(stored))

    def edits_given(self, receipt: bytes | None) -> int | None:
        """None for a receipt that is missing or unknown. A known one counts as the newest."""
        if receipt not in self._given:
            return None
        self._given[receipt] = self._given.pop(receipt)
        return self._given[receipt]

    def issue(self, edits_given: int, chance: random.Random) -> bytes:
        receipt = chance.randbytes(ID_BYTES)
        self._given[receipt] = edits_given
        return receipt

    def to_bytes(self) -> bytes:
        return b"".join(_ENTRY.pack(*entry) for entry in list(self._given.items())[-_KEPT:])
