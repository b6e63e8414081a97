"""Keeps the fleet's identity in both the home and the database, so either can restore the other.

With it go the digests of edits that are the operator's although they bear no seal of this fleet:
those from before it had a key, and those from the pack of a fleet that it continues.
"""

import logging
from pathlib import Path
from typing import NamedTuple

from broker_server.database.identity import KEY_BYTES, Identity
from broker_server.database.queries import Transaction
from edge_sdk import FormatError
from edge_sdk.base import read_record, write_record

FILE_NAME = "identity.json"

log = logging.getLogger(__name__)


class Kept(NamedTuple):
    identity: Identity
    vouched: frozenset[bytes]


def in_step(file: Path | None, transaction: Transaction) -> bool:
    theirs = _stored(transaction)
    return theirs is not None and (file is None or read_identity(file) == theirs)


def reconcile(file: Path | None, transaction: Transaction) -> None:
    """A database in which another fleet has learned anything keeps its own identity."""
    ours, theirs = read_identity(file) if file else None, _stored(transaction)
    if theirs is None:
        theirs = Kept(ours.identity if ours else Identity.new(), transaction.edit_digests())
    if ours and (ours.identity.ids & theirs.identity.ids or transaction.is_blank()):
        theirs = Kept(theirs.identity.joined(ours.identity), theirs.vouched | ours.vouched)
    elif ours:
        log.warning("The database holds another fleet than this home's, which it now follows.")
    transaction.save_identity(theirs.identity)
    transaction.vouch(theirs.vouched)
    if file and theirs != ours:
        keys, forebears = theirs.identity.keys, theirs.identity.forebears
        write_record(
            file,
            keys=[key.hex() for key in keys],
            forebears=[fleet.hex() for fleet in forebears],
            vouched=sorted(item.hex() for item in theirs.vouched),
        )


def read_identity(file: Path) -> Kept | None:
    """None also for a damaged file, which the database then replaces."""
    try:
        if (record := read_record(file)) is None:
            return None
        keys, forebears, vouched = (
            tuple(map(bytes.fromhex, record.items(name, str)))
            for name in ("keys", "forebears", "vouched")
        )
    except (FormatError, ValueError):
        return None
    whole = {len(key) for key in keys} == {KEY_BYTES}
    return Kept(Identity(keys, forebears), frozenset(vouched)) if whole else None


def _stored(transaction: Transaction) -> Kept | None:
    return Kept(transaction.identity, transaction.vouched()) if transaction.fleet.keys else None
