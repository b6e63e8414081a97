"""Lists the fleet's lessons, and takes them out or puts them back."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Literal

from broker_server.database import Database
from broker_server.database.history.lessons import Batches, Filters, Size
from broker_server.database.queries import Transaction
from broker_server.database.rows import BatchRow, Clock
from broker_server.database.survey import Survey
from broker_server.merging.merge import edits_by_batch, make_edits
from edge_sdk import InputError
from edge_sdk.protocol import Contribution, Suspension, lesson_of, next_stamp

State = Literal["active", "suspended", "withdrawn"]


@dataclass(frozen=True)
class Lesson:
    id: str
    device: str | None
    """None if it has only been handed on."""
    label: str | None
    """None for the frames of `learn --boxes`."""
    count: int
    taught_at: datetime | None
    clock: Clock | None
    """Whose that time is. The server's says when the lesson arrived."""
    by: str | None
    note: str | None
    state: State
    waiting: bool
    """It arrived suspended, and the operator has yet to decide."""


def list_lessons(
    database: Database,
    filters: Filters,
    *,
    knowledge: bytes | None = None,
    latest: int | None = None,
) -> list[Lesson]:
    """The oldest first. With `knowledge`, those that it held, with the class and count of then."""
    with database.reading() as transaction:
        batches = Batches(transaction)
        if knowledge is None:
            return _described(batches, batches.matching(filters, latest))
        if (held := batches.counted_in(knowledge)) is None:
            raise InputError(
                "The fleet has never had that knowledge, as far as this database goes back. A "
                "device has its own while it holds lessons that are unshared, or came in a pack."
            )
        rows = batches.matching(filters._replace(label=None))
        chosen = (one for one in rows if one.id in held)
        rows = [one for one in chosen if filters.label in (None, held[one.id].label)]
        return _described(batches, rows, held)


def check_names(database: Database, filters: Filters) -> None:
    """A slip of the finger must not pass for "nothing to undo"."""
    device, label = filters.device, filters.label
    with database.reading() as transaction:
        batches, survey = Batches(transaction), Survey(transaction)
        if device and not (survey.contacts(device) or batches.matching(Filters(device), 1)):
            raise InputError(
                f"The server has heard from no device '{device}'. "
                "`broker-server devices` lists them."
            )
        if label and not transaction.batches_of([label]):
            raise InputError(
                f"No lesson is of a class '{label}'. `broker-server lessons` lists them all."
            )


def named_lessons(database: Database, ids: Collection[bytes]) -> list[Lesson]:
    """Those of these that the server has a contribution or a sketch of."""
    with database.reading() as transaction:
        return _described(batches := Batches(transaction), rows_of(batches, ids))


def frames_following(database: Database, ids: Collection[bytes], *, out: bool) -> list[Lesson]:
    """Frames go out with the last of the lessons that their boxes taught, and return with any."""
    with database.reading() as transaction:
        batches = Batches(transaction)
        named = rows_of(batches, ids)
        calls = {(row.device, row.stamp): row for row in named if not row.of_frames}
        chosen, found = {row.id for row in named}, list[BatchRow]()
        for row in calls.values():
            rest = [one for one in batches.taught_with(row) if one.id not in chosen]
            if frames := [one for one in rest if one.of_frames]:
                others = _described(batches, [one for one in rest if not one.of_frames])
                found += frames * (not out or all(one.state != "active" for one in others))
        return _described(batches, found)


def set_suspended(database: Database, ids: Collection[bytes], *, suspended: bool) -> None:
    with database.writing() as transaction:
        chosen = sorted(row.id for row in rows_of(Batches(transaction), ids))
        earlier = edits_by_batch(transaction, chosen)
        last = Suspension.latest(edit for some in earlier.values() for edit in some)
        stamp = next_stamp(max((one.stamp for one in last.values()), default=0))
        edits = {batch: Suspension(batch, stamp, not suspended) for batch in chosen}
        make_edits(transaction, _weighed(transaction, edits) if suspended else [*edits.values()])


def rows_of(batches: Batches, ids: Collection[bytes]) -> list[BatchRow]:
    """An id is a lesson's, or one batch's."""
    wanted = set(ids)
    rows = batches.of_lessons(set(map(lesson_of, wanted)))
    return [row for row in rows if row.lesson in wanted or row.id in wanted]


def _weighed(transaction: Transaction, edits: Mapping[bytes, Suspension]) -> list[Suspension]:
    """Each with what it takes from its class."""
    weighed = dict(edits)
    for row in transaction.contributions_of(edits):
        if row.counted and row.examples > weighed[row.batch].count:
            label = Contribution.decode(row.body).batch.label
            weighed[row.batch] = replace(edits[row.batch], label=label, count=row.examples)
    return list(weighed.values())


def _described(
    batches: Batches, rows: Sequence[BatchRow], sizes: Mapping[bytes, Size] | None = None
) -> list[Lesson]:
    now, out = batches.sizes(rows), batches.suspended([row.id for row in rows])
    groups = defaultdict[bytes, list[BatchRow]](list)
    for row in sorted(rows, key=lambda row: (row.taught_at or 0, row.id)):
        groups[row.lesson].append(row)
    lessons = []
    for first, *_ in groups.values():
        ids = [row.id for row in groups[first.lesson]]
        waiting = [out[id_] for id_ in ids if now[id_].number and id_ in out]
        state: State = "suspended" if waiting else "active" if _total(now, ids) else "withdrawn"
        what = (sizes or now)[first.id].label, _total(sizes or now, ids)
        said = first.taught_by or None, first.note or None
        when = _time(first.taught_at), first.clock
        lessons.append(
            Lesson(first.lesson.hex(), first.device, *what, *when, *said, state, any(waiting))
        )
    return lessons


def _total(sizes: Mapping[bytes, Size], batches: Iterable[bytes]) -> int:
    return sum(sizes[batch].number for batch in batches)


def _time(ms: int | None) -> datetime | None:
    return None if ms is None else datetime.fromtimestamp(ms / 1000, timezone.utc)
