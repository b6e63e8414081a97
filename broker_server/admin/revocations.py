"""Carries the operator's word on each device between homes, the database and the devices.

Each is also an edit, which devices hand back to a server that is restored from an older backup.
Of two words on a device the later one counts, so anybody may repeat all that they know.
"""

import logging
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from broker_server.access import Access, Enrolment
from broker_server.broker.guests import take_no_new_guests
from broker_server.database import Database
from broker_server.database.identity_file import FILE_NAME, read_identity
from broker_server.database.queries import Transaction
from broker_server.database.rows import Verdict
from broker_server.home import ServerHome
from broker_server.merging.merge import make_edits
from edge_sdk import EdgeError
from edge_sdk.base import read_record
from edge_sdk.protocol import Ruling, is_name

ORIGIN_FILE = "origin.json"
_LOOK_EVERY_S = 1.0
_STOP_TIMEOUT_S = 5.0
_FIRST_ENROLMENT = Verdict(0, revoked=False)

log = logging.getLogger(__name__)


def revoked_among(names: Collection[str], access: Access, transaction: Transaction) -> set[str]:
    """Also those whose secret in this home has been replaced, until the home has caught up."""
    theirs, revoked = transaction.verdicts(names), set()
    for name in names:
        own = access.find(name)
        if (own and own.revoked) or (name in theirs and _overrules(theirs[name], own)):
            revoked.add(name)
    return revoked


def give_revocations(enrolments: Iterable[Enrolment], database: Database) -> None:
    """Tell the database of these revocations, and of the enrolments that were not a first one."""
    ours = {one.name: _verdict(one) for one in enrolments if not one.damaged}
    if _news(ours, _verdicts_in(database)):
        with database.writing() as transaction:
            news = _news(ours, transaction.verdicts())
            transaction.save_verdicts(news)
            make_edits(transaction, [Ruling(name, *news[name]) for name in sorted(news)])


def take_revocations(home: ServerHome, database: Database) -> None:
    """Write what only the database knows into this home's files, which its broker goes by."""
    access, theirs = Access(home.access), _verdicts_in(database)
    if not any(_overrules(theirs[name], access.find(name)) for name in theirs):
        return
    with home.changing("access"):
        take_no_new_guests(home, database)
        for name, verdict in theirs.items():
            if _overrules(verdict, access.find(name)):
                if verdict.revoked:
                    access.revoke(name, stamp=verdict.stamp)
                else:  # Its secret is in the home that enrolled it.
                    access.forget(name)
        tell_mosquitto(home)


def enrolment_stamps(database: Database) -> dict[str, int]:
    """By name, the stamp with which an enrolment outlasts what other homes have said."""
    return {name: one.stamp + 1 for name, one in _verdicts_in(database).items()}


def revoke_everywhere(home: ServerHome, database: Database, name: str) -> None:
    access = Access(home.access)
    with home.changing("access"):
        last = _verdicts_in(database).get(name)  # Another home's clock may be ahead of this one's.
        stamp = max(access.next_stamp(name), last.stamp if last else 0)
        take_no_new_guests(home, database)
        enrolment = access.revoke(name, stamp=stamp)
        try:
            give_revocations([enrolment], database)
        finally:  # Either of the two shuts the device out, so neither waits for the other.
            tell_mosquitto(home)


def tell_mosquitto(home: ServerHome) -> None:
    """Hold the home's access lock."""
    from broker_server.broker.mosquitto import update_passwords  # It imports the worker.

    if update_passwords(home) is False:
        log.warning("If Mosquitto is running, reload it (SIGHUP), so that it reads the passwords.")


@contextmanager
def following_revocations(home: ServerHome, database: Database) -> Iterator[None]:
    """Bring the home and the database in step now, and then whenever either changes."""
    give_revocations(_said_in_origin(home), database)
    seen = _exchange(home, database, None)
    stop = threading.Event()

    def follow(seen: object) -> None:
        complaint = None
        while not stop.wait(_LOOK_EVERY_S):
            try:
                seen, complaint = _exchange(home, database, seen), None
            except (EdgeError, OSError) as error:
                if str(error) != complaint:
                    log.warning("Revocations are held up. %s", error)
                complaint = str(error)

    thread = threading.Thread(target=follow, args=(seen,), name="revocations", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_STOP_TIMEOUT_S)


def _said_in_origin(home: ServerHome) -> list[Enrolment]:
    """If this home is a backup, and the one that it was taken from is still there: its files."""
    with suppress(EdgeError, OSError):
        if record := read_record(home.path / ORIGIN_FILE):
            origin = ServerHome(Path(record.get("home", str)))
            ours, theirs = (read_identity(one.path / FILE_NAME) for one in (home, origin))
            if ours and theirs and set(ours.identity.keys) & set(theirs.identity.keys):
                return Access(origin.access).all()
    return []


def _exchange(home: ServerHome, database: Database, seen: object) -> object:
    now = _verdicts_in(database), home.access.exists() and home.access.stat().st_mtime_ns
    if now != seen:
        give_revocations(Access(home.access).all(), database)
        take_revocations(home, database)
    return now


def _verdicts_in(database: Database) -> dict[str, Verdict]:
    with database.reading() as transaction:
        return {name: one for name, one in transaction.verdicts().items() if is_name(name)}


def _verdict(enrolment: Enrolment) -> Verdict:
    return Verdict(enrolment.stamp, enrolment.revoked)


def _news(ours: Mapping[str, Verdict], theirs: Mapping[str, Verdict]) -> dict[str, Verdict]:
    return {name: own for name, own in ours.items() if own > theirs.get(name, _FIRST_ENROLMENT)}


def _overrules(verdict: Verdict, own: Enrolment | None) -> bool:
    return verdict > _verdict(own) and not own.damaged if own else verdict.revoked
