"""`broker-server lessons`, `suspend`, `resume` and `withdraw`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from broker_server.cli.classes import most_of
from broker_server.cli.options import (
    OpenHome,
    SheetFlag,
    SinceOption,
    UntilOption,
    open_database,
    report,
)
from edge_sdk import InputError
from edge_sdk.base import clean_label, moment
from edge_sdk.cli.console import (
    From,
    JsonFlag,
    UsageError,
    YesFlag,
    command,
    confirm,
    counted,
    note,
    refuse_both,
    say,
    say_records,
    say_table,
    show_time,
    warn,
)
from edge_sdk.protocol import check_name, lesson_of, read_classes_id, read_lesson_id

if TYPE_CHECKING:
    from broker_server.admin.lessons import Lesson
    from broker_server.database import Database

_Ids = Annotated[list[str] | None, Argument(metavar="[LESSON...]")]


@dataclass(frozen=True)
class _Choice:
    device: Annotated[str | None, Option(metavar="NAME", help="Taught on this device.")] = None
    label: Annotated[str | None, Option("--class", metavar="LABEL", help="Of this class.")] = None
    since: SinceOption = None
    until: UntilOption = None
    state: Annotated[
        Literal["active", "suspended", "waiting", "withdrawn"] | None,
        Option(help="In this state. Those that wait for approval are suspended too."),
    ] = None

    def lessons(self, database: "Database", knowledge: bytes | None = None) -> list["Lesson"]:
        from broker_server.admin.lessons import check_names, list_lessons
        from broker_server.database.history.lessons import Filters

        since, until = (
            None if text is None else int(moment(text).timestamp() * 1000)
            for text in (self.since, self.until)
        )
        device = None if self.device is None else check_name(self.device, "device's name")
        label = None if self.label is None else clean_label(self.label)
        filters = Filters(device, label, since, until, self.state in ("suspended", "waiting"))
        if not (found := list_lessons(database, filters, knowledge=knowledge)):
            check_names(database, filters)
        return [one for one in found if self.state in (None, one.state, _state(one))]


_Chosen = Annotated[_Choice, From(_Choice)]


@command()
def lessons(
    *,
    choice: _Chosen,
    knowledge: Annotated[
        str | None, Option(metavar="ID", help="Those that an answer with this id rested on.")
    ] = None,
    home: OpenHome,
    as_csv: SheetFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """List who taught what and when, the oldest first.

    A time is by the teaching device's clock. Where that was wrong, it is when the lesson reached
    the server, and is marked so.

    \b
    Examples:
      broker-server lessons --device till-1 --since yesterday
      broker-server lessons --knowledge 7c01e5b9a2d4f360
    """
    from broker_server.admin.lessons import Lesson

    refuse_both(as_csv=as_csv, as_json=as_json)
    classes = None if knowledge is None else read_classes_id(knowledge)
    found = choice.lessons(open_database(home), classes)
    if as_csv or as_json:
        say_records(Lesson, found, as_csv=as_csv)
    elif found:
        header = "lesson", "device", "class", "count", "taught", "clock", "state", "by", "note"
        say_table(header, map(_cells, found))
    else:
        note("No lessons.")


@command()
def suspend(ids: _Ids = None, *, choice: _Chosen, yes: YesFlag = False, home: OpenHome) -> None:
    """Take lessons off every device, their teachers too.

    Nothing is deleted, and `resume` puts them back. Give their ids, or the filters of `lessons`.

    \b
    Examples:
      broker-server suspend 3f9c2a71b04e88d5
      broker-server suspend --device till-1 --since '2026-03-14 06:00'
    """
    _switch(home, ids, choice, yes=yes, out=True)


@command()
def resume(ids: _Ids = None, *, choice: _Chosen, yes: YesFlag = False, home: OpenHome) -> None:
    """Put suspended lessons back, or approve those that wait.

    Give their ids, or the filters of `lessons`. Filters approve only with --state waiting.

    \b
    Examples:
      broker-server resume 3f9c2a71b04e88d5
      broker-server resume --state waiting
    """
    _switch(home, ids, choice, yes=yes, out=False)


@command()
def withdraw(ids: _Ids = None, *, choice: _Chosen, yes: YesFlag = False, home: OpenHome) -> None:
    """Erase lessons from every device, with their pictures.

    This cannot be undone, whereas `suspend` can. Give their ids, or the filters of `lessons`.

    \b
    Example:
      broker-server withdraw 3f9c2a71b04e88d5
    """
    from broker_server.admin.edits import spared_examples, withdraw_lessons

    database = open_database(home)
    spared = spared_examples(database, list(map(read_lesson_id, ids or ())))
    chosen = _choose(database, ids, choice, out=True, spared=[batch for batch, _ in spared])
    found = [one for one in chosen.values() if one and one.state != "withdrawn"]
    if not (found or spared):
        say("No such lesson is left to withdraw.")
        return
    labels = Counter[str]()
    for (_, label), count in spared.items():
        labels[label] += count
    confirm(f"This withdraws {_amount(found, labels)}, from every device, for good.", yes=yes)
    examples, frames = withdraw_lessons(database, chosen), _frames(found)
    more = f" and {counted(frames, 'frame')}" * bool(frames)
    report(home, f"Withdrew {counted(examples, 'example')}{more}.", map(bytes.hex, chosen))


def _switch(
    home: OpenHome, ids: list[str] | None, choice: _Choice, *, yes: bool, out: bool
) -> None:
    from broker_server.admin.lessons import set_suspended
    from broker_server.admin.reports import outdated_devices

    database, before = (
        open_database(home),
        ("active", "waiting") if out else ("suspended", "waiting"),
    )
    chosen = _choose(database, ids, choice, out=out)
    found = {id_: one for id_, one in chosen.items() if one and _state(one) in before}
    if not found:
        states = sorted({_state(one) for one in chosen.values() if one})
        say(f"No such lesson is {before[0]}" + f", only {' or '.join(states)}" * bool(states) + ".")
        return
    amount = _amount(list(found.values()), Counter())
    confirm(f"This {'suspends' if out else 'resumes'} {amount}, on every device.", yes=yes)
    set_suspended(database, found, suspended=out)
    report(home, f"{'Suspended' if out else 'Resumed'} {amount}.", map(bytes.hex, found))
    if out and not ids:  # The same filters may pick others later, or some that were out before.
        note(f"To undo just this: broker-server resume {' '.join(map(bytes.hex, found))}")
    if out and (names := outdated_devices(home, database)):
        warn(
            f"Version 0.1.0 cannot follow a suspension, and runs on {counted(len(names), 'device')}"
            f", such as {names[0]}. Upgrade those, or use `withdraw`."
        )


def _choose(
    database: "Database",
    texts: list[str] | None,
    choice: _Choice,
    *,
    out: bool,
    spared: Sequence[bytes] = (),
) -> dict[bytes, "Lesson | None"]:
    """By their ids, with the frames that go along. One that only `spared` has is None."""
    from broker_server.admin.lessons import frames_following, named_lessons

    if bool(texts) == (choice != _Choice()):
        raise UsageError("Give either LESSON... or filters, such as --device and --since.")
    chosen: dict[bytes, Lesson | None] = {
        bytes.fromhex(one.id): one
        for one in (() if texts else choice.lessons(database))
        if out or not one.waiting or choice.state == "waiting"
    }
    for id_ in map(read_lesson_id, texts or ()):
        chosen[id_] = next(iter(named_lessons(database, [id_])), None)
        if not (chosen[id_] or id_ in {*spared, *map(lesson_of, spared)}):
            raise InputError(
                f"The server has no lesson {id_.hex()}. `broker-server lessons` lists them."
            )
    frames = frames_following(database, chosen, out=out)
    return chosen | {bytes.fromhex(one.id): one for one in frames}


def _amount(found: Sequence["Lesson"], labels: Counter[str]) -> str:
    """`labels` has further examples, by class."""
    for one in found:
        labels.update({} if one.label is None else {one.label: one.count})
    parts = [f"{counted(labels.total(), 'example')} of {_named(labels)}"] * bool(labels)
    parts += [counted(_frames(found), "frame")] * bool(_frames(found))
    if not found:
        return " and ".join(parts)
    devices = Counter(one.device or "a pack" for one in found)
    return f"{' and '.join(parts)}, in {counted(len(found), 'lesson')} from {_named(devices)}"


def _named(counts: Counter[str]) -> str:
    return next(iter(counts)) if len(counts) == 1 else most_of(counts)


def _frames(found: Sequence["Lesson"]) -> int:
    return sum(one.count for one in found if one.label is None)


def _state(lesson: "Lesson") -> str:
    return "waiting" if lesson.waiting else lesson.state


def _cells(one: "Lesson") -> tuple[object, ...]:
    label = "(frames)" if one.label is None else one.label
    when = show_time(one.taught_at) if one.taught_at else "", one.clock or ""
    return (
        one.id,
        one.device or "",
        label,
        one.count,
        *when,
        _state(one),
        one.by or "",
        one.note or "",
    )
