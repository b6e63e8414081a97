"""The fleet's catalogue and settings. Both are read from the edits, and changed by further ones."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from broker_server.database import Database
from broker_server.database.queries import Transaction
from broker_server.merging.merge import make_edits
from edge_sdk import InputError
from edge_sdk.protocol import (
    MAX_EDIT_BYTES,
    Amendment,
    Configuration,
    Entry,
    Place,
    catalogue_of,
    changes,
    decode_edit,
    descriptions,
    next_stamp,
)


class Catalogue:
    """As of the moment when it was made."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self.entries = catalogue_of(map(decode_edit, transaction.edits_of_no_batch()))

    def amend(self, amendments: Iterable[Amendment]) -> None:
        fleet = self._transaction.fleet
        place = Place(fleet.renames, next_stamp(fleet.described))
        make_edits(self._transaction, list(descriptions(amendments, place)))


def describe(database: Database, space: str, amendments: Collection[Amendment]) -> list[Amendment]:
    """Gives what has changed."""
    with database.writing() as transaction:
        if absent := {one.label for one in amendments} - transaction.classes(space).keys():
            raise InputError(
                f"The server has no class '{min(absent)}'; `broker-server classes` lists them."
            )
        catalogue = Catalogue(transaction)
        needed = changes(catalogue.entries, amendments)
        # What is said of one class goes out whole, since a device may have brought other details.
        catalogue.amend(amendments if len(amendments) == 1 else needed)
    return needed


def configure(database: Database, given: Mapping[str, Any]) -> Configuration:
    """Change these settings, and give all."""
    with database.writing() if given else database.reading() as transaction:
        old = transaction.configuration
        new = replace(old, **given, stamp=next_stamp(old.stamp))
        if len(transaction.identity.sealed(new).encode()) > MAX_EDIT_BYTES:
            raise InputError(f"The names may take {MAX_EDIT_BYTES // 1000} KB. Use `all` instead.")
        if given:  # Even if it seems to be so already: devices may hold what the database has lost.
            make_edits(transaction, [new])
    return new


def entries_of(database: Database) -> dict[str, Entry]:
    with database.reading() as transaction:
        return Catalogue(transaction).entries
