"""Carries the operator's files through a shared database, to workers that have another home.

The files remain the originals, so a lost or restored database is put right from any home.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from broker_server.access import Access
from broker_server.admin.revocations import give_revocations, take_revocations
from broker_server.database import Database
from broker_server.database.queries import Transaction
from broker_server.home import ServerHome
from broker_server.plan.plan_file import PlanLostError, serial_of
from broker_server.plan.plans import Plans
from edge_sdk import InputError
from edge_sdk.protocol import Plan

_PIECE_BYTES = 2**20


def share_plan(plans: Plans, access: Access, database: Database) -> None:
    """Give the home and the database the later of their two plans, with its encoders."""
    if not database.shared:
        return
    with database.reading() as transaction:
        theirs, ours = transaction.fleet.plan, _own(plans)
        if theirs == ours and not plans.files.newly_damaged():
            return
        if theirs and serial_of(theirs) >= serial_of(ours):
            plans.receive(theirs, transaction.file_pieces)
            return
    with plans.lock(), database.writing() as transaction:
        if (ours := _own(plans)) and serial_of(ours) > serial_of(transaction.fleet.plan):
            _publish(plans, ours, transaction)
    if theirs is None:  # A new database.
        give_revocations(access.all(), database)


@contextmanager
def changing_plan(home: ServerHome, database: Database) -> Iterator[Plans]:
    """The block sees the latest plan, and what it makes of that becomes the fleet's, or raises."""
    plans = Plans(home, database)
    with plans.lock():
        share_plan(plans, Access(home.access), database)
        before = _own(plans)
        yield plans
        if not database.shared or (ours := _own(plans)) is None or ours == before:
            return
        with database.writing() as transaction:
            theirs = transaction.fleet.plan
            if theirs is None or theirs == before:
                _publish(plans, ours, transaction)
                return
        with database.reading() as transaction:
            plans.receive(transaction.fleet.plan or theirs, transaction.file_pieces)
    raise InputError(
        "The plan was changed from another home at the same moment, so this changed nothing. "
        "See `broker-server rollout status`, and try again."
    )


def gather(home: ServerHome, database: Database) -> None:
    """Give the home all that only the database holds, so that it could do without its copies."""
    if database.shared:
        plans = Plans(home)
        with database.reading() as transaction:
            if transaction.fleet.plan:
                plans.receive(transaction.fleet.plan, transaction.file_pieces)
    take_revocations(home, database)


def _own(plans: Plans) -> bytes | None:
    with suppress(PlanLostError):
        return plans.read()
    return None


def _publish(plans: Plans, body: bytes, transaction: Transaction) -> None:
    """A file that is damaged here is left out, and one that is damaged there is replaced."""
    needed, held = Plan.decode(body).files, transaction.files()
    good = {sha256 for sha256 in needed & held if _hash_in(transaction, sha256) == sha256}
    transaction.delete_files(held - good)
    for sha256 in filter(plans.files.is_whole, needed - good):
        with plans.files.path(sha256).open("rb") as file:
            transaction.add_file(sha256, iter(partial(file.read, _PIECE_BYTES), b""))
    transaction.fleet.plan = body
    transaction.save_fleet()


def _hash_in(transaction: Transaction, sha256: bytes) -> bytes:
    digest = hashlib.sha256()
    for piece in transaction.file_pieces(sha256):
        digest.update(piece)
    return digest.digest()
