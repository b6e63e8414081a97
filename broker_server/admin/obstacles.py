"""What a fleet would lose by moving to another space, and whose it is."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from broker_server.access import Access
from broker_server.database import Database
from broker_server.database.holdings import Giver, inventory, senders
from broker_server.database.queries import Transaction
from broker_server.database.survey import Contact, Survey
from broker_server.home import ServerHome
from broker_server.plan.encoder_files import EncoderFiles
from edge_sdk import FormatError
from edge_sdk.protocol import Inventory, Loss, Lot, Outlook, Plan, Space, by_name

# A connected device sends a lesson at once, and speaks at least every five minutes.
_IN_TOUCH_S = 600

_WAIT = "Let it sync, which a connected device does by itself."
_PICTURES = (
    "Waiting will not help where no pictures were kept. On the device, run "
    "`edge-sdk configure --keep-pictures`, and teach the same images again."
)
_REVOKED = (
    "Waiting will not help, since it is revoked. Teach the same images on another device, or "
    "enroll it again and let it sync. To give up for good all that it alone taught, use "
    "`broker-server revoke NAME --withdraw`."
)
_WIPED = "Waiting will not help, since it no longer holds them. Teach the same images again."
_PACK = (
    "Waiting will not help with what came by pack. Switch its teacher to the other encoder, pack "
    "there, and give that to `broker-server unpack FILE`."
)
_ENCODER = (
    "Mend what the device reports, or give a copy of the encoder that suits it to "
    "`broker-server rollout stage FILE`."
)
_STAYING = (
    "It stays behind rather than lose those examples. Teach it the same images with pictures "
    "kept, or unpack a pack there that was made with the fleet's encoder."
)
_UNSHARED = (
    "Waiting will not help. Teach it the same images with pictures kept, or unpack a pack there "
    "that was made with the other encoder."
)


@dataclass(frozen=True)
class Obstacle:
    device: str | None
    """None for what came to the server by pack."""
    problem: str
    remedy: str

    @property
    def owner(self) -> str:
        return self.device or "a pack"

    def __str__(self) -> str:
        return f"{self.owner}: {self.problem}"


@dataclass(frozen=True)
class _Move:
    target: str
    staged: bool
    has_file: bool
    """The target is the previous space, and the server can hand out its encoder."""
    teachers: Collection[str]
    """Those who have taught in the target, and so have had its encoder."""
    gains: Counter[str]
    """What only the target holds."""


@dataclass(frozen=True)
class _Crossing:
    """What some spaces hold and a target lacks, and who could bring it over."""

    move: _Move
    lacking: list[Lot]
    sent: Mapping[bytes, set[Giver]]
    taught: Counter[str]
    contacts: dict[str, Contact]
    """Without the revoked."""
    revoked: Collection[str]

    def remedy(self, giver: Giver | None) -> str:
        if giver is None or not giver.taught:
            return _PACK
        if giver.device in self.revoked:
            return _REVOKED
        contact = self.contacts.get(giver.device, Contact(giver.device))
        outlook = outlook_of(contact)
        if outlook and outlook.examples < self.taught[giver.device]:
            return _WIPED
        if outlook and outlook.staying:
            return _STAYING
        if self.move.target in (contact.ready, contact.space):  # It has embedded all that it can.
            return _PICTURES
        if outlook and (outlook.at_risk or outlook.pictureless):
            return _PICTURES
        return _ENCODER if contact.trouble else _WAIT


def find_obstacles(
    home: ServerHome, database: Database, plan: Plan, files: EncoderFiles
) -> list[Obstacle]:
    """To activating the staged space or, if there is none, to returning to the previous one."""
    target = plan.after(plan.active.id)
    if target is None:
        return []
    with database.reading() as transaction:
        crossing = _survey(home, transaction, plan, files, target, lambda _: [plan.active.id])
    contacts, move = crossing.contacts.values(), crossing.move
    able = {one.name for one in contacts if _will_catch_up(one, move, crossing.taught[one.name])}
    found = list(_lacking(crossing, "Not ready", able))
    for contact in contacts:
        found += (Obstacle(contact.name, *problem) for problem in _problems(contact, move))
    return sorted(found, key=lambda one: one.device or "")


def find_leftovers(
    home: ServerHome, database: Database, plan: Plan, files: EncoderFiles
) -> list[Obstacle]:
    """The examples and the devices that have not followed the fleet to its active space."""

    def left(contacts: Collection[Contact]) -> Collection[str]:
        # A rollback drops its space from the plan, but its devices still name it.
        spaces = {plan.previous and plan.previous.id, *plan.forsaken, *map(space_of, contacts)}
        return [one for one in transaction.spaces() if one in spaces and one != plan.active.id]

    with database.reading() as transaction:
        crossing = _survey(home, transaction, plan, files, plan.active, left)
    found = list(_lacking(crossing, "Missing", able=()))
    for name, contact in crossing.contacts.items():
        outlook = outlook_of(contact) or Outlook()
        if outlook.staying:
            found.append(Obstacle(name, _staying(outlook), _STAYING))
        elif contact.space and contact.space != plan.active.id:
            problem = f"It last worked in space {contact.space}. {contact.trouble or ''}"
            found.append(Obstacle(name, problem.strip(), _ENCODER if contact.trouble else _WAIT))
        elif outlook.left_behind:
            found.append(Obstacle(name, _left_behind(outlook), _UNSHARED))
    return sorted(found, key=lambda one: one.device or "")


def space_of(contact: Contact) -> str | None:
    """The one that it answers in. A device that stays behind asks for the fleet's all the same."""
    return staying_in(contact) or contact.space


def staying_in(contact: Contact) -> str | None:
    return outlook.staying if (outlook := outlook_of(contact)) else None


def has_caught_up(space: str | None, ready: str | None, plan: Plan) -> bool:
    """Whether a device has prepared for the staged space or, without one, works in the active."""
    return plan.staged.id in (space, ready) if plan.staged else space == plan.active.id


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
        said.append(_left_behind(outlook))
    return " ".join(filter(None, said)) or None


def _survey(
    home: ServerHome,
    transaction: Transaction,
    plan: Plan,
    files: EncoderFiles,
    target: Space,
    choose_sources: Callable[[Collection[Contact]], Collection[str]],
) -> _Crossing:
    revoked = {one.name for one in Access(home.access).all() if one.revoked}
    contacts = {one.name: one for one in Survey(transaction).contacts() if one.name not in revoked}
    sources = choose_sources(contacts.values())
    here = Inventory.of(*(inventory(transaction, space).lots for space in sources))
    there = inventory(transaction, target.id)
    sent = defaultdict[bytes, set[Giver]](set)
    for space in sources:
        for batch, group in senders(transaction, space).items():
            sent[batch] |= group
    sent_there = senders(transaction, target.id)
    move = _Move(
        target.id,
        staged=plan.staged is not None,
        has_file=target == plan.previous
        and any(files.is_whole(copy.file.sha256) for copy in target.copies),
        teachers={one.device for group in sent_there.values() for one in group if one.taught},
        gains=by_name(there.beyond(here)),
    )
    taught = Counter[str]()
    for lot in here.lots:
        taught.update(
            {one.device: lot.examples for one in sent.get(lot.batch or b"", ()) if one.taught}
        )
    return _Crossing(move, here.beyond(there), sent, taught, contacts, revoked)


def _left_behind(outlook: Outlook) -> str:
    return f"It has left behind {outlook.left_behind}, and keeps their old vectors."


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


def _lacking(crossing: _Crossing, word: str, able: Collection[str]) -> Iterator[Obstacle]:
    """A batch is put down to its teachers, or else to those who handed it on."""
    owned = defaultdict[Giver | None, list[Lot]](list)
    for lot in crossing.lacking:
        group = crossing.sent.get(lot.batch or b"", set())
        teachers = [one for one in group if one.taught]
        if not any(one.device in able for one in teachers):
            senders: Sequence[Giver | None] = teachers or [*group]
            for sender in senders or [None]:
                owned[sender].append(lot)
    for sender, theirs in owned.items():
        problem = f"{word}: {Loss.of(by_name(theirs))}"
        if sender and not sender.taught:
            problem += ", which it had from a pack"
        if sender and sender.device in crossing.revoked:
            problem += ". It is revoked, so it will not catch up"
        yield Obstacle(sender.device if sender else None, f"{problem}.", crossing.remedy(sender))


def _problems(contact: Contact, move: _Move) -> Iterator[tuple[str, str]]:
    """Those that the server's own examples do not show, each with its remedy."""
    outlook = outlook_of(contact)
    if move.target == space_of(contact):
        return
    if outlook and outlook.staying:
        yield _staying(outlook), _STAYING
        return
    unprepared = move.staged and contact.ready != move.target
    if unprepared and contact.trouble:
        yield f"It could not follow. {contact.trouble}", _ENCODER
    elif not (move.staged or move.has_file):
        if outlook and move.target in outlook.lacks:
            yield "It could not follow: it lacks the encoder, and so does the server.", _ENCODER
        elif not outlook and contact.name not in move.teachers:
            yield (
                "It runs an earlier release and may lack the encoder, as the server does.",
                _ENCODER,
            )
    if outlook and (unshared := outlook.unshared.less(move.gains)):
        yield (
            f"It would lose {unshared}, which the server lacks and no picture can bring back.",
            _UNSHARED,
        )
    if unprepared or not _is_in_touch(contact):
        if outlook is None:
            yield (
                "It has not synced lately, and its release does not say if it keeps pictures.",
                _WAIT,
            )
        elif outlook.pictureless:
            yield (
                "It keeps no pictures and has not synced lately, so it may have lessons queued.",
                _WAIT,
            )
