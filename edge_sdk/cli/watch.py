"""`edge-sdk watch`."""

import logging
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from edge_sdk.base.labels import clean_label
from edge_sdk.cli.console import (
    FILE,
    FOLDER,
    KeyFileOption,
    UsageError,
    above_zero,
    command,
    counted,
    interruptible,
    note,
    progress_bars,
    require_reader,
    say_json,
    with_flags,
)
from edge_sdk.cli.options import (
    FalseRejectsOption,
    LabelsOption,
    MinConfidenceOption,
    MinProbabilityOption,
    RegionOption,
    RunningDevice,
    ThresholdOption,
    TilesOption,
    ZonesOption,
    refuse_with,
)
from edge_sdk.errors import EdgeError, InputError, SyncError
from edge_sdk.mqtt.tls import TlsFiles
from edge_sdk.mqtt.url import FleetUrl

if TYPE_CHECKING:
    from edge_sdk.camera import Camera
    from edge_sdk.camera.events import Event, Report
    from edge_sdk.camera.window import Window
    from edge_sdk.device import Device
    from edge_sdk.images.loading import Region

_TAUGHT_FRAMES, _TEACHING_S = 5, 2.0
_SNAPSHOTS_CAP_MB = 500
_FLUSH_S, _LAST_FLUSH_S = 10.0, 1.0


@command()
def watch(
    source: Annotated[str, Argument(envvar="EDGE_SDK_SOURCE")],
    *,
    threshold: ThresholdOption = None,
    min_probability: MinProbabilityOption = None,
    labels: LabelsOption = None,
    region: RegionOption = None,
    zones: ZonesOption,
    find: Annotated[
        bool, Option("--find", help="Find objects, and report when their counts change.")
    ] = False,
    min_confidence: MinConfidenceOption = None,
    tiles: TilesOption = None,
    inspect: Annotated[
        bool,
        Option(
            "--inspect",
            help="Give one verdict whenever an item has come to rest. It fails above --threshold.",
        ),
    ] = False,
    false_rejects: FalseRejectsOption = None,
    show: Annotated[
        bool, Option("--show", help="Show the answer in a window, where you can teach.")
    ] = False,
    name: Annotated[
        str | None,
        Option(metavar="TEXT", help="The source's name in each message.  [default: its address]"),
    ] = None,
    snapshots: Annotated[
        Path | None,
        Option(click_type=FOLDER, metavar="DIR", help="Keep the frame of each message there."),
    ] = None,
    snapshots_cap_mb: Annotated[
        float | None,
        Option(
            click_type=above_zero(1e9),
            metavar="MB",
            help=f"The oldest go when they take more.  [default: {_SNAPSHOTS_CAP_MB}]",
        ),
    ] = None,
    publish: Annotated[
        str | None,
        Option(
            metavar="URL",
            envvar="EDGE_SDK_PUBLISH",
            show_envvar=False,
            help="Also send each change to mqtt://user:password@host/some/topic. Add ?retain=1 "
            "for a retained state, or ?discovery=1 for Home Assistant.",
        ),
    ] = None,
    ca_file: Annotated[
        Path | None,
        Option(click_type=FILE, help="For --publish: a private CA's certificate to trust."),
    ] = None,
    cert_file: Annotated[
        Path | None, Option(click_type=FILE, help="For --publish: a client certificate.")
    ] = None,
    key_file: KeyFileOption = None,
    device: RunningDevice,
) -> None:
    """Say what a camera sees, in JSON, whenever that changes.

    SOURCE is a camera's index, a video file or an RTSP address. A file is read to its end; a live
    source is watched until stopped, through any outage. A joined device syncs meanwhile.
    The last message says that it has stopped.

    $EDGE_SDK_SOURCE and $EDGE_SDK_PUBLISH keep passwords out of the list of processes.

    \b
    Examples:
      edge-sdk watch 0 --show
      edge-sdk watch clip.mp4 --region 100,50,640,480
      edge-sdk watch 0 --find
      edge-sdk watch 0 --inspect --class bottle
      edge-sdk watch rtsp://camera.local/live --publish mqtt://hub.local/line-3/seen
    """
    from edge_sdk.camera import Camera
    from edge_sdk.camera.camera import moment_of
    from edge_sdk.camera.events import Event, FrameFolder
    from edge_sdk.camera.feeds import open_feed
    from edge_sdk.camera.sources import Source

    tls = TlsFiles(ca_file, cert_file, key_file)
    if tls and publish is None:
        raise UsageError("Certificates are for --publish, which is not given.")
    if find:
        refuse_with("with --find", zone=zones, inspect=inspect or None)
    else:
        refuse_with("without --find", min_confidence=min_confidence, tiles=tiles)
    if inspect:
        refuse_with("with --inspect", min_probability=min_probability)
    else:
        refuse_with("without --inspect", false_rejects=false_rejects)
    if zones:
        refuse_with("with --zone", region=region)
    if snapshots is None:
        refuse_with("without --snapshots", snapshots_cap_mb=snapshots_cap_mb)
    name = None if name is None else clean_label(name, "source's name")
    logging.getLogger("edge_sdk").setLevel(logging.INFO)
    with _until_stopped(device), ExitStack() as stack:
        chosen, status = Source.parse(source), device.status()
        origin = status.name or platform.node(), name or chosen.name
        cap_bytes = round(1e6 * (snapshots_cap_mb or _SNAPSHOTS_CAP_MB))
        frames = FrameFolder(snapshots, cap_bytes) if snapshots else None
        listeners: list[Callable[[Event], None]] = [_say_event]
        if publish is not None:  # It goes first, since nobody may be reading stdout any more.
            listeners.insert(0, stack.enter_context(_publishing(publish, tls, status.fleet)))
        window = stack.enter_context(closing(_window(chosen.name, region, zones))) if show else None
        with progress_bars() as progress:
            device.warm_up(find=find, inspect=inspect, progress=progress)
        if status.fleet:
            device.start_sync()
        elif not status.classes and not show:
            note("No class has been taught yet, so all is unknown. `edge-sdk learn` teaches one.")
        feed = open_feed(chosen, play=show)
        camera = stack.enter_context(Camera(feed, region))

        def changes() -> "Iterator[Report]":
            if inspect:
                return camera.inspect(
                    device,
                    labels=labels,
                    threshold=threshold,
                    false_rejects=false_rejects,
                    zones=zones or None,
                )
            cuts: dict[str, Any] = {"threshold": threshold, "min_probability": min_probability}
            if not find:
                return camera.watch(device, labels=labels, zones=zones or None, **cuts)
            return camera.find(
                device,
                labels=labels,
                min_confidence=min_confidence,
                tiles=tiles,
                on_look=window.show_objects if window else None,
                **cuts,
            )

        def report() -> None:
            for change in changes():
                event, frame = Event(change, *origin), moment_of(camera).frame_bgr
                if frames and frame is not None and change.connected:
                    event = replace(event, snapshot=frames.keep(event, frame))
                for listener in listeners:
                    listener(event)
                if window:
                    window.show(change)

        try:
            if window:
                window.run(feed, report, lambda label: _teach(device, camera, label))
            else:
                report()
        finally:
            last = [Event(one, *origin, stopped=True) for one in moment_of(camera).losses()]
            told = listeners.copy()
            listeners.clear()  # The window's thread may not have ended.
            for listener, event in product(told, last):
                listener(event)


def _say_event(event: "Event") -> None:
    say_json(event.record())
    require_reader()


@contextmanager
def _until_stopped(device: "Device") -> Iterator[None]:
    """Ctrl-C and SIGTERM interrupt whatever the block waits for, and are no failure."""
    from edge_sdk.camera.feeds import any_feed_lingers

    with interruptible():
        try:
            yield
        except KeyboardInterrupt:
            if any_feed_lingers():  # All is saved and sent, so do not wait for its timeout.
                device.close()
                os._exit(0)


@contextmanager
def _publishing(url: str, tls: TlsFiles, fleet: str | None) -> Iterator[Callable[["Event"], None]]:
    from edge_sdk.camera.messages import Destination
    from edge_sdk.camera.publishing import Publisher

    destination = Destination.parse(url)
    endpoint = destination.broker.endpoint
    if fleet and (joined := FleetUrl.parse(fleet)).endpoint == endpoint:
        if joined.username and joined.username == destination.broker.username:
            raise InputError(
                f"The credentials of {joined.username} are for syncing, and the fleet's broker "
                "discards whatever else they send. Publish to another broker, or as another user."
            )
        note(
            f"Warning: {endpoint} is the fleet's broker. Unless you have added an access rule for "
            f"{destination.topic}, it discards the changes without a word."
        )
    publisher = Publisher(destination, tls)
    publisher.start()
    with closing(publisher):
        try:
            yield publisher.send
        except KeyboardInterrupt:
            if unsent := publisher.flush(_LAST_FLUSH_S):
                note(f"Warning: {counted(unsent, 'change')} did not reach {endpoint}.")
            raise
        if unsent := publisher.flush(_FLUSH_S):
            raise SyncError(f"{counted(unsent, 'change')} did not reach {endpoint}.")


def _window(title: str, region: "Region | None", zones: dict[str, "Region"]) -> "Window":
    try:
        import tkinter  # noqa: F401
    except ImportError as error:
        raise EdgeError(
            f"--show needs Python's Tk, which does not load: {error}. "
            "On Debian or Ubuntu, run: apt install python3-tk"
        ) from error
    from edge_sdk.camera.window import Window

    return Window(title, region, zones)


def _teach(device: "Device", camera: "Camera", text: str) -> str:
    learned = device.learn(clean_label(text), camera.pick(_TAUGHT_FRAMES, duration_s=_TEACHING_S))
    outcome = f"Learned {learned.label} from {counted(len(learned.example_ids), 'frame')}."
    said = " ".join([outcome, *map(with_flags, learned.warnings)])
    note(said)
    return said
