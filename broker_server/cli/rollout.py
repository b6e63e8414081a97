"""`broker-server rollout`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from broker_server.cli.options import AnyHome, OpenHome, open_database, record, report
from edge_sdk import InputError
from edge_sdk.cli.console import (
    FILE,
    Commands,
    JsonFlag,
    UsageError,
    keep,
    note,
    progress_bars,
    say,
    say_fields,
    say_json,
    say_table,
    size_option,
)

if TYPE_CHECKING:
    from broker_server.admin.obstacles import Obstacle
    from broker_server.home import ServerHome
    from edge_sdk.protocol import Space

_OBSTACLES_SHOWN = 20
_WHAT_NEXT = (
    "Devices follow at their next sync. `broker-server rollout status` shows what has yet to "
    "follow, and what to do about it."
)

_Force = Annotated[bool, Option("--force", help="Go on although teaching would be lost.")]


rollout = Commands(
    """Move the fleet to another encoder, with its classes.

    \b
    Example:
      broker-server rollout stage new.onnx new-int8.onnx
      broker-server rollout status
      broker-server rollout activate
    """
)


@rollout.command()
def stage(
    files: Annotated[list[Path] | None, Argument(metavar="[FILE...]", click_type=FILE)] = None,
    *,
    size: Annotated[
        int | None, size_option("In place of FILE, the default encoder at this size.")
    ] = None,
    home: AnyHome,
) -> None:
    """Hand devices an encoder, in one or more copies.

    Each device fetches the copy that suits it and re-embeds its pictures, while it goes on
    predicting as before. Staging the fleet's present encoder hands it to new devices. With
    --size, a device that has the default encoder's checkpoint makes its copy itself.

    \b
    Examples:
      broker-server rollout stage --size 224
      broker-server rollout stage new.onnx new-int8.onnx
    """
    from broker_server.admin.mirror import changing_plan

    if bool(files) == (size is not None):
        raise UsageError("Give either FILE or --size.")
    copies = _default_copies(home, size) if size is not None else files or []
    with changing_plan(home, open_database(home)) as plans:
        plan, space = plans.stage(copies)
    if space == plan.active:
        report(home, f"The fleet works in space {_describe(space)}. New devices get its encoder.")
    elif space != plan.staged:
        report(home, f"Repaired the encoder of the previous space, {_describe(space)}.")
    else:
        record(home, staged := f"Staged space {_describe(space)}.")
        say(f"{staged} `broker-server rollout status` shows the progress.")


def _default_copies(home: "ServerHome", size: int) -> list[Path]:
    from edge_sdk.encoder import PRECISIONS, fetch_default

    folder = Path(keep(TemporaryDirectory(prefix=".default-", dir=home.path)))
    with progress_bars() as progress:
        for precision in PRECISIONS:
            fetch_default(folder / precision, size=size, precision=precision, progress=progress)
    return [folder / precision for precision in PRECISIONS]


@rollout.command()
def status(home: OpenHome, as_json: JsonFlag = False) -> None:
    """Show the roll-out's progress, and what holds it up.

    \b
    Example:
      broker-server rollout status --json
    """
    from broker_server.admin.mirror import gather
    from broker_server.admin.reports import describe_rollout
    from broker_server.plan.encoder_files import describe_damage
    from broker_server.plan.plans import Plans

    database = open_database(home)
    gather(home, database)
    (now, verdict), damaged = describe_rollout(home, database), Plans(home).damaged_files()
    if as_json:
        say_json({**asdict(now), "damaged_files": list(map(str, damaged))})
        return
    if now.active is None:
        say(verdict.headline)
        return
    ready = f"{now.devices_ready:,} of {now.devices:,}"
    say_fields(
        {
            "active": now.active,
            "staged": now.staged,
            "previous": now.previous,
            "devices ready" if now.staged else "devices in the active space": ready,
        }
    )
    for file in damaged:
        say(describe_damage(file))
    for name, trouble in now.troubles.items():
        say(f"{name}: {trouble}")
    if now.coverage:
        say("")
        header = ("active", "staged") if now.staged else ("previous", "active")
        say_table(
            ("class", *(f"examples {word}" for word in header)),
            ((one.label, one.count, one.covered) for one in now.coverage),
        )
    say("")
    for line in (verdict.headline, *(f"  {one}" for one in verdict.obstacles), *verdict.advice):
        say(line)


@rollout.command()
def activate(*, force: _Force = False, home: OpenHome) -> None:
    """Switch the fleet to the staged encoder.

    This refuses while any teaching would be lost, or a device could not follow, and says whose.
    With --force, such examples are missing until they are re-embedded, taught again or unpacked.

    \b
    Example:
      broker-server rollout activate
    """
    from broker_server.admin.mirror import changing_plan, gather
    from broker_server.admin.reports import spaces_stayed_in
    from broker_server.admin.verdict import judge

    database = open_database(home)
    gather(home, database)
    with changing_plan(home, database) as plans:
        plan = plans.current()
        if plan is None:
            raise InputError("Nothing is staged. Run `broker-server rollout stage FILE` first.")
        stayed_in = spaces_stayed_in(home, database) if force else []
        if plan.staged is None:
            if stayed_in:
                plans.forsake(stayed_in)
                record(
                    home,
                    said := f"Devices that stayed in space {', '.join(stayed_in)} will follow.",
                )
                note(said)
            say(f"Nothing is staged; the fleet works in space {_describe(plan.active)}.")
            return
        verdict = judge(home, database, plan, plans.files)
        if verdict.damage and not force:
            raise InputError(verdict.damage[0])
        _weigh(verdict.obstacles, "Activating", verdict.advice, force=force)
        plans.activate(plan.staged, [plan.active.id, *stayed_in] if force else [])
    report(home, f"The fleet now works in space {_describe(plan.staged)}.")
    note(_WHAT_NEXT)


@rollout.command()
def rollback(*, force: _Force = False, home: OpenHome) -> None:
    """Call off the staged encoder, or return to the previous one.

    Devices then re-embed what they were taught since the activation. Returning refuses while any
    of that would be lost, or a device could not follow, and says whose.

    \b
    Example:
      broker-server rollout rollback
    """
    from broker_server.admin.mirror import changing_plan, gather
    from broker_server.admin.obstacles import find_obstacles
    from broker_server.admin.reports import spaces_stayed_in
    from broker_server.admin.verdict import FORCING, remedies

    database = open_database(home)
    gather(home, database)
    with changing_plan(home, database) as plans:
        before, forsaking = plans.current(), []
        if before and before.previous and not before.staged:
            files = (plans.files.path(copy.file.sha256) for copy in before.previous.copies)
            way = (
                "To have devices prepare first, stage the previous encoder with "
                f"`broker-server rollout stage {next(files, 'FILE')}`, and then `activate` it."
            )
            obstacles = find_obstacles(home, database, before, plans.files)
            _weigh(obstacles, "Rolling back", [way, *remedies(obstacles), FORCING], force=force)
            forsaking = [before.active.id, *spaces_stayed_in(home, database)] if force else []
        plan = plans.roll_back(forsaking)
    called_off = "The staged encoder is called off. " if before and before.staged else ""
    report(home, f"{called_off}The fleet works in space {_describe(plan.active)}.")
    if not called_off:
        note(_WHAT_NEXT)


def _weigh(
    obstacles: Sequence["Obstacle"], doing: str, advice: Sequence[str], *, force: bool
) -> None:
    if not obstacles:
        return
    if not force:
        refusal = f"{doing} would lose teaching or strand devices, so nothing was changed."
        raise InputError("\n".join([refusal, _list(obstacles), *advice]))
    note(f"{doing} in spite of this:\n{_list(obstacles)}")


def _describe(space: "Space") -> str:
    copies = ", ".join(
        f"{c.target or c.precision} {c.file.size / 1e6:,.1f} MB" for c in space.copies
    )
    return f"{space.id} ({copies})" if copies else space.id


def _list(obstacles: Sequence["Obstacle"]) -> str:
    lines = [f"  {one}" for one in obstacles[:_OBSTACLES_SHOWN]]
    if more := obstacles[_OBSTACLES_SHOWN:]:
        lines.append(f"  and {len(more):,} more, which `rollout status --json` lists.")
    return "\n".join(lines)
