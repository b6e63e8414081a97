"""`edge-sdk review`."""

from dataclasses import asdict
from itertools import groupby
from typing import Annotated

from typer import Option

from edge_sdk.cli.console import JsonFlag, command, note, say, say_json, with_flags
from edge_sdk.cli.options import RunningDevice

_SHOWN = 10
_HEADINGS = {
    "mislabelled": "Examples that may be mislabelled",
    "apart": "Lessons that are unlike their class",
    "confused": "Classes that are confused",
    "few-photos": "Classes that want more photos",
    "similar-photos": "Classes that want more photos",
    "typo": "Labels that may be typos",
}


@command()
def review(
    *,
    photos: Annotated[
        int,
        Option(min=0, max=100_000, metavar="N", help="How many more photos you would take."),
    ] = 100,
    everything: Annotated[
        bool, Option("--all", help=f"Show more than the first {_SHOWN} of each kind.")
    ] = False,
    device: RunningDevice,
    as_json: JsonFlag = False,
) -> None:
    """Say what to mend or photograph next, most useful first.

    It finds examples that look mislabelled, classes that are confused, classes with too few or too
    similar photos, and labels that look like typos. With --json, it lists them all.

    \b
    Example:
      edge-sdk review
    """
    from edge_sdk.tools.review import review

    found = review(device, photos)
    if as_json:
        for one in found:
            say_json(asdict(one))
        return
    if not found:
        note("Nothing to mend." if device.classes() else "No class has been taught yet.")
    sources = {one.id: one.source for one in device.examples()}
    for heading, group in groupby(found, lambda one: _HEADINGS[one.kind]):
        say(f"{heading}:")
        shown = (some := list(group))[: None if everything else _SHOWN]
        for one in shown:
            say(f"  {with_flags(one.advice)}")
            if one.kind == "mislabelled" and (source := sources.get(one.example_ids[0])):
                say(f"    {source}")
            for id_ in one.example_ids if one.kind == "apart" else ():
                say(f"    {id_}  {sources.get(id_) or ''}".rstrip())
        if rest := len(some) - len(shown):
            say(f"  and {rest:,} more, which --all shows.")
