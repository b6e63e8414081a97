"""`broker-server enroll`, `devices` and `revoke`."""

import os
from collections import Counter
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from broker_server.cli.options import (
    DATABASE_VARIABLE,
    AnyHome,
    OpenHome,
    PublicUrlOption,
    open_database,
    record,
    remember_public_url,
    report,
)
from edge_sdk import InputError, StorageError
from edge_sdk.cli.console import (
    JsonFlag,
    YesFlag,
    command,
    confirm,
    counted,
    handing_over,
    keep,
    note,
    progress_bars,
    say,
    say_json,
    say_table,
    show_time,
)
from edge_sdk.protocol import check_name

if TYPE_CHECKING:
    from broker_server.access import Access
    from broker_server.admin.edits import Teachings
    from broker_server.database import Database
    from broker_server.home import ServerHome

_NAMES_SHOWN = 5


_SECRETS_LOST = (
    "The devices are enrolled, and a secret cannot be shown twice. "
    "Enroll again each one whose URL you lack."
)


@command()
def enroll(
    names: Annotated[list[str], Argument(metavar="NAME...")],
    *,
    public_url: PublicUrlOption = None,
    yes: YesFlag = False,
    home: AnyHome,
) -> None:
    """Give devices their secrets, and print a join URL for each.

    The server keeps only a secret's hash, so it cannot print a URL twice. For a name that is
    enrolled already it asks first: the new secret shuts out whichever device has the old one.

    \b
    Examples:
      broker-server enroll till-1 | ssh till-1 edge-sdk join -
      broker-server enroll $(cat names.txt) > urls.txt
    """
    from broker_server.access import Access
    from broker_server.admin.revocations import enrolment_stamps, give_revocations, tell_mosquitto
    from broker_server.home import ANYONE

    keep(handing_over(_SECRETS_LOST))
    _check_names(names)
    access = Access(home.access)
    known, database = any(map(access.find, names)), None
    # The database may have a word on any name, but a new one need not wait for the database.
    if (
        known
        or home.database.exists()
        or home.settings().database
        or DATABASE_VARIABLE in os.environ
    ):
        with nullcontext() if known else suppress(StorageError):
            database = _open_with_revocations(home)
    if live := _enrolled(access, names):
        more = f" and {len(live) - _NAMES_SHOWN:,} more" if len(live) > _NAMES_SHOWN else ""
        confirm(
            f"Enrolled already: {', '.join(live[:_NAMES_SHOWN])}{more}. A new secret shuts "
            "a device out until it joins with its new URL.",
            yes=yes,
        )
    is_new = not (home.settings_file.exists() or home.access.exists())
    remember_public_url(home, public_url)
    url = home.settings().device_url()
    if not home.settings_file.exists():
        note(f"No server has run in {home.path} yet; if not at {url}, give --public-url.")
    if is_new:
        home.remember(guests=ANYONE)
    urls = []
    try:
        with home.changing("access"), progress_bars() as progress:
            if not yes and (taken := set(_enrolled(access, names)) - set(live)):
                raise InputError(
                    f"Another command has just enrolled {min(taken)}, so this enrolled nobody."
                )
            stamps = enrolment_stamps(database) if database else {}
            for name in names:
                secret = access.enroll(name, stamp=stamps.get(name, 0))
                urls.append(replace(url, username=name, password=secret))
                progress("Enrolling", len(urls), len(names))
            tell_mosquitto(home)
            if database:
                give_revocations(filter(None, map(access.find, names)), database)
    finally:  # A secret that was stored but never shown would be lost.
        if done := names[: len(urls)]:
            record(
                home, f"Enrolled {done[0] if not done[1:] else counted(len(done), 'device')}.", done
            )
        for enrolled in urls:
            say(enrolled.with_password())


@command()
def devices(
    *,
    taught: Annotated[
        bool, Option("--taught", help="List who taught what: a row for each device and class.")
    ] = False,
    home: OpenHome,
    as_json: JsonFlag = False,
) -> None:
    """List the fleet's devices, and what each has taught.

    \b
    Example:
      broker-server devices --taught
    """
    from broker_server.admin.reports import list_devices

    listed = list_devices(home, _open_with_revocations(home))
    if taught:
        rows = [(one.name, label, count) for one in listed for label, count in one.taught.items()]
        if as_json:
            for name, label, count in rows:
                say_json({"name": name, "label": label, "count": count})
        else:
            say_table(("device", "class", "examples"), rows)
    elif as_json:
        for one in listed:
            say_json(vars(one))
    else:
        say_table(
            ("device", "access", "last seen", "space", "classes", "examples", "frames", "note"),
            (
                (
                    one.name,
                    one.access,
                    show_time(one.last_seen),
                    one.space or "",
                    len(one.taught),
                    sum(one.taught.values()),
                    one.frames,
                    one.warning or "",
                )
                for one in listed
            ),
        )


@command()
def revoke(
    name: str,
    *,
    withdraw: Annotated[
        bool, Option("--withdraw", help="Also withdraw what it alone taught.")
    ] = False,
    yes: YesFlag = False,
    home: OpenHome,
) -> None:
    """Shut a device out, and cut its connection.

    \b
    Example:
      broker-server revoke till-1 --withdraw
    """
    from broker_server.admin.edits import teachings_of, withdraw_device
    from broker_server.admin.reports import describe_device
    from broker_server.admin.revocations import revoke_everywhere
    from edge_sdk.protocol import is_keyed

    database = _open_with_revocations(home)
    device = describe_device(home, database, name)
    if device is None:
        raise InputError(f"There is no device {name!r}. `broker-server devices` lists them.")
    if withdraw:
        teachings = teachings_of(database, name)
        fate = f"withdraws for good the {_amount(teachings)} that it alone taught"
        if not all(is_keyed(edit.batch) for edit in teachings.alone):
            fate += ", or alone handed on while it ran version 0.1.0"
    else:
        examples = counted(sum(device.taught.values()), "example")
        fate = f"keeps its {examples} of {counted(len(device.taught), 'class')}"
    confirm(f"This shuts {name} out until it is enrolled again, and {fate}.", yes=yes)
    revoke_everywhere(home, database, name)
    if not withdraw:
        report(home, f"Revoked {name}.", [name])
        return
    teachings = withdraw_device(database, name)
    report(home, f"Revoked {name} and withdrew {_amount(teachings)}.", [name])
    if lessons := sorted(lesson.hex() for lesson in teachings.other_lessons):
        note(
            "What it only handed on, or another device taught too, stays. To withdraw that "
            f"from every device, run\n  broker-server withdraw {' '.join(lessons)}"
        )


def _amount(teachings: "Teachings") -> str:
    frames = sum(len(edit.ids) for edit in teachings.frames)
    return counted(teachings.count, "example") + (f" and {counted(frames, 'frame')}" * bool(frames))


def _check_names(names: list[str]) -> None:
    for name, times in Counter(check_name(name, "device's name") for name in names).items():
        if times > 1:
            raise InputError(f"{name} is given {times:,} times. Each device needs its own name.")


def _enrolled(access: "Access", names: list[str]) -> list[str]:
    return [one.name for one in filter(None, map(access.find, names)) if not one.revoked]


def _open_with_revocations(home: "ServerHome") -> "Database":
    from broker_server.admin.revocations import take_revocations

    database = open_database(home)
    take_revocations(home, database)
    return database
