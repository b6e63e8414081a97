"""Carries the operator's files through a shared database, to workers that have another home.

The files remain the originals, so a lost or restored database is put right from any home.
"""

from collections.abc import Iterable
from functools import partial

from broker_server.access import Access, Enrolment
from broker_server.database import Database
from broker_server.database.queries import Transaction
from broker_server.rollout import Plans
from edge_sdk.protocol.plan import Plan

_PIECE_BYTES = 2**20


def share_plan(plans: Plans, access: Access, database: Database) -> None:
    """Give the home and the database the later of their two plans, with its encoders."""
    if not database.shared:
        return
    with database.reading() as transaction:
        theirs = transaction.fleet.plan
        if theirs == plans.read():
            return
        if theirs and _serial(theirs) >= _serial(plans.read()):
            plans.receive(theirs, transaction.file_pieces)
            return
    with plans.lock(), database.writing() as transaction:
        if (ours := plans.read()) and _serial(ours) > _serial(transaction.fleet.plan):
            _publish(plans, ours, transaction)
    if theirs is None:  # A new database.
        share_revocations(access, database)


def share_revocations(access: Access, database: Database) -> None:
    """This lets nobody back in, since a revocation may have been made in another home."""
    if database.shared:
        share_enrolments([one for one in access.all() if one.revoked], database)


def share_enrolments(enrolments: Iterable[Enrolment], database: Database) -> None:
    """After the operator has enrolled or revoked these devices."""
    if database.shared and (revoked := {one.name: one.revoked for one in enrolments}):
        with database.writing() as transaction:
            transaction.set_revoked(revoked)


def _serial(body: bytes | None) -> int:
    return Plan.decode(body).serial if body else -1


def _publish(plans: Plans, body: bytes, transaction: Transaction) -> None:
    needed, held = Plan.decode(body).files, transaction.files()
    transaction.delete_files(held - needed)
    for sha256 in needed - held:
        with plans.file(sha256).open("rb") as file:
            transaction.add_file(sha256, iter(partial(file.read, _PIECE_BYTES), b""))
    transaction.fleet.plan = body
    transaction.save_fleet()
