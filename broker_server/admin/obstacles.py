"""What a fleet would lose by moving to another space, and whose it is."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from broker_server.access import Access
from broker_server.database import Database
from broker_server.database.holdings import Giver, inventory, senders
from broker_server.database.survey import Contact, Survey
from broker_server.home import ServerHome
from broker_server.plan.plans import Plans
from edge_sdk import FormatError
from edge_sdk.protocol import Loss, Lot, Outlook, Plan, by_name

# A connected device sends a lesson at once, and speaks at least every five minutes.
_IN_TOUCH_S = 600


@dataclass(frozen=True)
class Obstacle:
    device: str | None
    """None for what came to the server by pack."""
    problem: str

    def __str__(self) -> str:
        return f"{self.device or 'a pack'}: {self.problem}"


@dataclass(frozen=True)
class _Move:
    target: str
    staged: bool
    has_file: bool
    """The server can hand out the target's encoder."""
    teachers: Collection[str]
    """Those who have taught in the target, and so have had its encoder."""
    gains: Counter[str]
    """What only the target holds."""


def find_obstacles(home: ServerHome, database: Database, plan: Plan) -> list[Obstacle]:
    """To activating the staged space or, if there is none, to returning to the previous one."""
    target = plan.after(plan.active.id)
    if target is None:
        return []
    with database.reading() as transaction:
        here, there = inventory(transaction, plan.active.id), inventory(transaction, target.id)
        sent, sent_there = senders(transaction, plan.active.id), senders(transaction, target.id)
        contacts = Survey(transaction).contacts()
    move = _Move(
        target.id,
        staged=plan.staged is not None,
        has_file=any(Plans(home).files.is_whole(copy.file.sha256) for copy in target.copies),
        teachers={one.device for group in sent_there.values() for one in group if one.taught},
        gains=by_name(there.beyond(here)),
    )
    revoked = {one.name for one in Access(home.access).all() if one.revoked}
    taught = Counter[str]()
    for lot in here.lots:
        taught.update(
            {one.device: lot.examples for one in sent.get(lot.batch or b"", ()) if one.taught}
        )
    able = {one.name for one in contacts if _will_catch_up(one, move, taught[one.name])} - revoked
    found = list(_not_ready(here.beyond(there), sent, revoked, able))
    for contact in contacts:
        if contact.name not in revoked:
            found += (Obstacle(contact.name, problem) for problem in _problems(contact, move))
    return sorted(found, key=lambda one: one.device or "")


def outlook_of(contact: Contact) -> Outlook | None:
    """None for a device that gives none, as one of an earlier release."""
    with suppress(FormatError):
        return Outlook.decode(contact.outlook or b"")
    return None


def trouble_of(contact: Contact) -> str | None:
    """What a device says that it cannot do, would lose, or has had to leave behind."""
    outlook, said = outlook_of(contact) or Outlook(), [contact.trouble]
    if outlook.staying:
        said.append(_staying(outlook))
    elif outlook.at_risk and contact.ready:
        said.append(f"It would lose {outlook.at_risk}, of which it has no pictures.")
    if outlook.left_behind:
        said.append(f"It has left behind {outlook.left_behind}, and keeps their old vectors.")
    return " ".join(filter(None, said)) or None


def _staying(outlook: Outlook) -> str:
    return f"It stays in space {outlook.staying}, since following would lose {outlook.at_risk}."


def _will_catch_up(contact: Contact, move: _Move, taught: int) -> bool:
    """Nothing is prepared for a rollback, so a teacher that has all that it takes must do."""
    outlook = outlook_of(contact)
    if move.staged or outlook is None or outlook.at_risk or not _is_in_touch(contact):
        return False
    if outlook.examples < taught:  # It has been wiped, or restored from an earlier copy.
        return False
    return move.has_file or move.target not in outlook.lacks


def _is_in_touch(contact: Contact) -> bool:
    return time.time() - contact.last_seen <= _IN_TOUCH_S


def _not_ready(
    lots: Sequence[Lot],
    sent: Mapping[bytes, set[Giver]],
    revoked: Collection[str],
    able: Collection[str],
) -> Iterator[Obstacle]:
    """A batch is put down to its teachers, or else to those who handed it on."""
    owned = defaultdict[Giver | None, list[Lot]](list)
    for lot in lots:
        group = sent.get(lot.batch or b"", set())
        teachers = [one for one in group if one.taught]
        if not any(one.device in able for one in teachers):
            senders: Sequence[Giver | None] = teachers or [*group]
            for sender in senders or [None]:
                owned[sender].append(lot)
    for sender, theirs in owned.items():
        loss = Loss.of(by_name(theirs))
        if sender is None:
            yield Obstacle(None, f"Not ready: {loss}.")
        else:
            source = "" if sender.taught else ", which it had from a pack"
            gone = " It is revoked, so it will not catch up." if sender.device in revoked else ""
            yield Obstacle(sender.device, f"Not ready: {loss}{source}.{gone}")


def _problems(contact: Contact, move: _Move) -> Iterator[str]:
    """Those that the server's own examples do not show."""
    outlook = outlook_of(contact)
    if move.target == ((outlook and outlook.staying) or contact.space):
        return
    if outlook and outlook.staying:
        yield _staying(outlook)
        return
    unprepared = move.staged and contact.ready != move.target
    if unprepared and contact.trouble:
        yield f"It could not follow. {contact.trouble}"
    elif not (move.staged or move.has_file):
        if outlook and move.target in outlook.lacks:
            yield "It could not follow: it lacks the encoder, and so does the server."
        elif not outlook and contact.name not in move.teachers:
            yield "It runs an earlier release and may lack the encoder, as the server does."
    if outlook and (unshared := outlook.unshared.less(move.gains)):
        yield f"It would lose {unshared}, which the server lacks and no picture can bring back."
    if unprepared or not _is_in_touch(contact):
        if outlook is None:
            yield "It has not synced lately, and its release does not say if it keeps pictures."
        elif outlook.pictureless:
            yield "It keeps no pictures and has not synced lately, so it may have lessons queued."
