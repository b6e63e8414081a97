"""`edge-sdk learn`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_sdk.cli.console import counted, json_option, note, progress_bars, say, say_json
from edge_sdk.cli.fleet import share_briefly
from edge_sdk.cli.options import pass_running_device, region_option
from edge_sdk.errors import ImageError, InputError
from edge_sdk.results import Learned

if TYPE_CHECKING:
    from edge_sdk.device import Device
    from edge_sdk.images import Region


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--class", "label", metavar="LABEL", help="The class that all the images show.")
@click.option("--variant", metavar="NAME", help='One look of the class, such as "bagged".')
@region_option
@pass_running_device
@json_option
def learn(
    device: "Device",
    paths: tuple[str, ...],
    label: str | None,
    variant: str | None,
    region: "Region | None",
    as_json: bool,
) -> None:
    """Teach a class from images, or folders of them.

    Without --class, each subfolder of PATH is a class. A joined device then tries to sync for a
    few seconds; if it cannot, the class works here and stays queued for the fleet.

    \b
    Examples:
      edge-sdk learn --class cat images/
      edge-sdk learn products/
    """
    classes = _by_subfolder(paths) if label is None else {label: paths}
    total, before, taught = sum(map(len, classes.values())), 0, 0
    with progress_bars() as bars:

        def progress(task: str, done: int, of: int) -> None:
            if task == "Learning" and label is None:
                done, of = before + done, total
            bars(task, done, of)

        for name, images in classes.items():
            try:
                learned = device.learn(
                    name, images, variant=variant, region=region, progress=progress
                )
            except ImageError as error:
                if len(classes) == 1:
                    raise
                note(str(error))
            else:
                _report(learned, as_json)
                taught += 1
            before += len(images)
    if not taught:
        raise ImageError("No class had a usable image.")
    share_briefly(device, as_json)


def _by_subfolder(paths: Sequence[str]) -> Mapping[str, Sequence[str | Path]]:
    from edge_sdk.folders import class_folders

    classes: dict[str, list[Path]] = {}
    for path in map(Path, paths):
        try:
            if path.is_file():
                raise InputError(f"{path} is a file, not a folder of classes.")
            for label, images in class_folders(path).items():
                classes.setdefault(label, []).extend(images)
        except InputError as error:
            raise InputError(f"{error}\nTo teach one class, name it with --class LABEL.") from error
    return classes


def _report(learned: Learned, as_json: bool) -> None:
    duplicates = sum(skipped.duplicate for skipped in learned.skipped)
    for skipped in learned.skipped:
        if not skipped.duplicate:
            note(f"Skipped {skipped.source}: {skipped.reason}")
    for warning in learned.warnings:
        note(f"Warning: {warning}")
    if as_json:
        say_json(asdict(learned))
    else:
        known = f" ({duplicates:,} taught before)" if duplicates else ""
        say(f"Learned {learned.label} from {counted(len(learned.example_ids), 'image')}{known}.")
