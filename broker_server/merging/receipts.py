"""Receipts: proof that this very database holds all that a device was told it holds."""

import random
import struct

from edge_sdk.protocol import ID_BYTES

# A lost reply leaves a device with an older receipt, so some are kept. One that is dropped too soon
# costs its holder a resend. A receipt begins as the one that it follows, and such a *line* has room
# of its own: or else two clones with one name would for ever drop each other's by their resends.
_LINES, _KEPT_OF_EACH, _LINE_BYTES = 8, 8, 2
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

    def issue(self, edits_given: int, chance: random.Random, *, after: bytes | None) -> bytes:
        receipt = chance.randbytes(ID_BYTES)
        if after in self._given:
            receipt = after[:_LINE_BYTES] + receipt[_LINE_BYTES:]
        self._given[receipt] = edits_given
        return receipt

    def to_bytes(self) -> bytes:
        lines = dict[bytes, list[bytes]]()
        for receipt in self._given:
            line = receipt[:_LINE_BYTES]
            lines[line] = [*lines.pop(line, []), receipt][-_KEPT_OF_EACH:]
        kept = (receipt for line in list(lines.values())[-_LINES:] for receipt in line)
        return b"".join(_ENTRY.pack(receipt, self._given[receipt]) for receipt in kept)
