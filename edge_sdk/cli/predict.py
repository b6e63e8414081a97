"""`edge-sdk predict` and `embed`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, Option

from edge_sdk import shapes
from edge_sdk.cli.console import (
    JsonFlag,
    command,
    counted,
    note,
    progress_bars,
    require_reader,
    say,
    say_details,
    say_json,
    warn,
)
from edge_sdk.cli.options import (
    LabelsOption,
    MinProbabilityOption,
    RegionOption,
    RunningDevice,
    ThresholdOption,
    ZonesOption,
    refuse_with,
)
from edge_sdk.errors import ImageError
from edge_sdk.results import Prediction

if TYPE_CHECKING:
    from edge_sdk.device import Device

_OFFERED = 3
_LESSONS_SHOWN = 10
_Answer = TypeVar("_Answer")
_Paths = Annotated[list[str], Argument(metavar="PATH...")]


@command()
def predict(
    paths: _Paths,
    *,
    threshold: ThresholdOption = None,
    min_probability: MinProbabilityOption = None,
    labels: LabelsOption = None,
    explain: Annotated[
        bool,
        Option(
            "--explain",
            help="Show the lessons behind the class, and this device's nearest examples.",
        ),
    ] = False,
    region: RegionOption = None,
    zones: ZonesOption,
    device: RunningDevice,
    as_json: JsonFlag = False,
) -> None:
    """Name the class of each image, or say unknown or unsure.

    \b
    Examples:
      edge-sdk predict photo.jpg
      edge-sdk predict --json --threshold 0 photos/
      edge-sdk predict --zone left=0,0,320,480 --zone right=320,0,320,480 tray.jpg
    """

    @cache
    def sources() -> dict[str, str | None]:
        return {one.id: one.source for one in device.examples()}

    def ask(path: str) -> Iterable[tuple[str | None, Prediction]]:
        options: dict[str, Any] = {"threshold": threshold, "min_probability": min_probability}
        options |= {"labels": labels, "explain": explain}
        if zones:
            return device.predict_zones(path, zones, **options).items()
        return [(None, device.predict(path, region=region, **options))]

    if zones:
        refuse_with("with --zone", region=region)
    for path, results in answers(device, paths, "Predicting", ask):
        for zone, result in results:
            if as_json:
                say_json(shapes.predicted(path, result, explain=explain, zone=zone))
                continue
            say(f"{path}: {f'{zone}: ' if zone else ''}{_describe(result)}")
            if explain:
                _say_lessons(result)
            for near in result.neighbours:
                source = sources().get(near.id) or ""
                say(f"  {near.id}  {near.label}  distance {near.distance:.2f}  {source}".rstrip())


@command()
def embed(
    paths: _Paths, *, region: RegionOption = None, device: RunningDevice, as_json: JsonFlag = False
) -> None:
    """Print each image's vector.

    \b
    Example:
      edge-sdk embed --json photos/ > vectors.jsonl
    """
    for path, vector in answers(device, paths, "Embedding", partial(device.embed, region=region)):
        if as_json:
            say_json(shapes.embedded(path, vector))
        else:
            say(f"{path}: {' '.join(f'{number:.6g}' for number in vector.tolist())}")


def answers(
    device: "Device",
    paths: Sequence[str],
    task: str,
    ask: Callable[[str], _Answer],
    **needs: bool,
) -> Iterator[tuple[str, _Answer]]:
    """A broken image is reported, and the others still get their answer. None at all is exit 1.

    `needs` are the flags of `Device.warm_up`.
    """
    from edge_sdk.device import readiness_of
    from edge_sdk.device.asking import ask_each, list_images

    images, warnings = list_images(paths)
    for warning in filter(None, [*warnings, readiness_of(device).silence()]):
        warn(warning)
    with progress_bars() as progress:
        device.warm_up(**needs, progress=progress)
        for path, outcome in ask_each(images, partial(_unless_for_watch, ask), task, progress):
            if isinstance(outcome, ImageError):
                note(f"Skipped {outcome}")
            else:
                yield path, outcome
            require_reader()


def _unless_for_watch(ask: Callable[[str], _Answer], path: str) -> _Answer:
    """Says what a video, a camera or an address is for. An address may hold a password."""
    try:
        return ask(path)
    except ImageError:
        from edge_sdk.camera.sources import is_address, is_source

        if is_address(path):
            problem = "An address: not a file. Download an image first; a stream is for"
        elif is_source(path):
            problem = f"{path}: not an image. A video or a camera is for"
        else:
            raise
        raise ImageError(f"{problem} `edge-sdk watch`.") from None


def _say_lessons(result: Prediction) -> None:
    say(f"  knowledge {result.knowledge}")
    for one in result.lessons[:_LESSONS_SHOWN]:
        name = f"lesson {one.lesson}" if one.lesson else "too many lessons to list"
        examples = f"{counted(one.count, 'example')} of {result.candidates[0].label}"
        say(f"  {name}  {examples}{f'  from {one.device}' if one.device else ''}")
    if rest := result.lessons[_LESSONS_SHOWN:]:
        say(f"  and {counted(len(rest), 'smaller lesson')}, which --json lists")


def _describe(result: Prediction) -> str:
    if not result.candidates:
        return "unknown (no class has been taught yet)"
    if result.reason == "unsure":
        offers = (f"{one.label} {one.probability:.0%}" for one in result.candidates[:_OFFERED])
        return f"unsure ({', '.join(offers)})"
    if result.label is None:
        return f"unknown (score {result.score:.2f} for {result.candidates[0].label})"
    remarks = f"score {result.score:.2f}", "retired" * result.retired, say_details(result.details)
    return f"{result.label} ({', '.join(filter(None, remarks))})"
