"""`edge-sdk join`, `leave` and `sync`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, prompt

from edge_sdk import shapes
from edge_sdk.base.deadlines import patiently
from edge_sdk.base.text.reading import piped_text
from edge_sdk.cli.console import (
    FILE,
    JsonFlag,
    KeyFileOption,
    above_zero,
    at_a_terminal,
    command,
    counted,
    log_as_a_service,
    note,
    progress_bars,
    say,
    say_json,
    stop_signal,
    warn,
    with_flags,
)
from edge_sdk.cli.options import OpenDevice, RunningDevice
from edge_sdk.errors import SyncError
from edge_sdk.mqtt.url import MAX_URL_LENGTH
from edge_sdk.results import Status

if TYPE_CHECKING:
    from edge_sdk.device import Device

_BRIEF_SYNC_S = 3.0


def share_briefly(device: "Device", as_json: bool) -> None:
    """After a change on a joined device: send it if that is quick, and say how it stands."""
    before = device.status()
    if before.fleet is None:
        return
    tell = note if as_json else say
    try:
        device.sync(timeout_s=_BRIEF_SYNC_S)
    except SyncError as error:
        if device.status().queued:
            tell("The change works here, and is queued for the fleet.")
        note(error)
    else:
        after = device.status()
        tell(f"Shared with the fleet in {after.bytes_sent - before.bytes_sent:,} bytes.")
        if after.suspended > before.suspended:
            note("The fleet has suspended lessons of this device, or waits to approve them.")


@command()
def join(
    url: str,
    *,
    name: Annotated[
        str | None, Option(help="This device's name.  [default: the URL's user, or a random one]")
    ] = None,
    ca_file: Annotated[
        Path | None, Option(click_type=FILE, help="The certificate of a private CA to trust.")
    ] = None,
    cert_file: Annotated[
        Path | None, Option(click_type=FILE, help="A client certificate, if the broker wants one.")
    ] = None,
    key_file: KeyFileOption = None,
    bring_classes: Annotated[
        bool,
        Option(
            "--bring-classes",
            help="For a home from another fleet: teach this one what the device was taught.",
        ),
    ] = False,
    start_afresh: Annotated[
        bool,
        Option(
            "--start-afresh",
            help="Delete the device's classes, examples and pictures, and take this fleet's.",
        ),
    ] = False,
    device: RunningDevice,
    as_json: JsonFlag = False,
) -> None:
    """Join a fleet, and sync if it can be reached.

    URL is what `broker-server enroll` printed. "-" reads it from standard input, which keeps the
    password out of the shell's history and the list of processes.

    If the fleet says no, nothing changes. Only a home without a fleet can join while offline.

    \b
    Examples:
      edge-sdk join mqtt://127.0.0.1:1883
      edge-sdk join --ca-file ca.pem - < url.txt
    """
    if url == "-" and at_a_terminal():
        url = prompt("The fleet's URL", hide_input=True, err=True)
    elif url == "-":
        url = piped_text(4 * MAX_URL_LENGTH)
    device.join(
        url,
        name=name,
        ca_file=ca_file,
        cert_file=cert_file,
        key_file=key_file,
        bring_classes=bring_classes,
        start_afresh=start_afresh,
        verify=True,
    )
    in_step = True
    try:
        with progress_bars() as progress:
            try:
                device.sync(timeout_s=_BRIEF_SYNC_S, progress=progress)
            except SyncError:
                if device.status().last_error:
                    raise
                # Nothing is amiss so far: the link is slow, or there is much to fetch.
                device.sync(progress=progress)
    except SyncError as error:
        in_step = False
        warn(f"the first sync did not finish. {with_flags(error)}")
    status = device.status()
    if status.fleet is None:
        raise SyncError("Another command has left the fleet again.")
    _warn(status)
    if as_json:
        say_json(shapes.joined(status))
    else:
        known = f"knowing {counted(status.classes, 'class')}" if in_step else "not yet in step"
        say(f"Joined {status.fleet} as {status.name}, {known}.")


@command()
def leave(device: OpenDevice) -> None:
    """Stop sharing, and delete the credentials.

    The device keeps its classes, and the fleet keeps what the device has sent.

    \b
    Example:
      edge-sdk leave
    """
    device.leave()
    say("This device now stands alone.")
    if queued := device.status().queued:
        note(f"Not sent: {counted(queued, 'change')}. Joining again sends them.")


@command()
def sync(
    *,
    follow: Annotated[
        bool, Option("--follow", help="Keep in step until stopped, through any outage.")
    ] = False,
    timeout: Annotated[
        float | None,
        Option(
            click_type=above_zero(1e9),
            metavar="S",
            help="Give up after this many seconds.  [default: after 20 without progress]",
        ),
    ] = None,
    device: RunningDevice,
    as_json: JsonFlag = False,
) -> None:
    """Exchange classes with the fleet.

    Exits 0 only when the server has acknowledged everything and the merged set is current.

    \b
    Examples:
      edge-sdk sync
      edge-sdk sync --follow
    """
    before = device.status()
    if follow:
        log_as_a_service("edge_sdk")
        stop = stop_signal()
        device.start_sync()
        if patiently(stop.wait, timeout):
            return
        timeout = _BRIEF_SYNC_S  # Its time is up, and the exit status must say how things stand.
    with progress_bars() as progress:
        device.sync(timeout_s=timeout, progress=progress)
    after = device.status()
    _warn(after)
    record = shapes.synced(before, after)
    if as_json:
        say_json(record)
    else:
        traffic = f"{record['bytes_sent']:,} bytes sent, {record['bytes_received']:,} received"
        say(f"Synced {counted(after.classes, 'class')}: {traffic}.")


def _warn(status: Status) -> None:
    if status.warning:
        warn(status.warning)
