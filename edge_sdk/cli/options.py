"""The options that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from edge_sdk.device import Device

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, path_type=Path)


def home_path(text: str) -> Path:
    if not text:  # As from an unset shell variable; Path("") would be the working folder.
        raise click.BadParameter("it is empty.")
    return Path(text)


home_option = click.option(
    "--home",
    type=home_path,
    metavar="DIR",
    help="The device's folder.  [default: $EDGE_SDK_HOME, or the platform's data folder]",
)


class _Region(click.ParamType):  # type: ignore[type-arg]
    name = "X,Y,W,H"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            x, y, width, height = map(int, value.replace(",", " ").split())
        except ValueError:
            self.fail(f"{value!r} is not four whole numbers, such as 100,50,640,480.", param, ctx)
        if min(width, height) < 1:
            self.fail("the width and the height must be above 0.", param, ctx)
        return x, y, width, height


region_option = click.option(
    "--region", type=_Region(), help="Look only at this rectangle of each upright image, in pixels."
)
threshold_option = click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    metavar="T",
    help="Say unknown under this score, from 0 (never) to 1.  [default: 0.5]",
)
labels_option = click.option(
    "--class",
    "labels",
    multiple=True,
    metavar="LABEL",
    help="Choose only among these classes; repeatable.",
)


def _pairs(_ctx: click.Context, _param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if any("=" not in value for value in values):
        raise click.BadParameter("write each as KEY=VALUE.")
    return dict(value.split("=", 1) for value in values)


provider_options_option = click.option(
    "--provider-option",
    "provider_options",
    multiple=True,
    callback=_pairs,
    metavar="KEY=VALUE",
    help="An option for the provider; repeatable.",
)
_encoder_option = click.option(
    "--encoder", type=FILE, help="A new home's encoder.  [default: DINOv2-small]"
)
_RUNTIME_OPTIONS = (
    click.option(
        "--provider",
        default="auto",
        show_default=True,
        metavar="NAME",
        help="auto, gpu, npu, or a name such as cpu or cuda.",
    ),
    provider_options_option,
    click.option(
        "--threads", type=click.IntRange(min=1), metavar="N", help="Threads for the encoder."
    ),
)


def open_device(home: Path | None, **runtime: Any) -> "Device":
    """Open the device for the rest of the command."""
    from edge_sdk.device import Device
    from edge_sdk.heap import take_charge

    take_charge()
    return click.get_current_context().with_resource(Device.open(home, **runtime))


def pass_device(command: Callable[..., None]) -> Callable[..., None]:
    """Add --home, and pass the open `device`."""

    @wraps(command)
    def run(home: Path | None, **rest: Any) -> None:
        command(device=open_device(home), **rest)

    return home_option(run)


def pass_running_device(command: Callable[..., None]) -> Callable[..., None]:
    """As `pass_device`, with the options of a command that runs the encoder."""
    return _pass_device_with(command, _encoder_option, *_RUNTIME_OPTIONS)


def pass_switching_device(command: Callable[..., None]) -> Callable[..., None]:
    """As `pass_running_device`, for a command that names the encoder itself."""
    return _pass_device_with(command, *_RUNTIME_OPTIONS)


def _pass_device_with(command: Callable[..., None], *options: Any) -> Callable[..., None]:
    @wraps(command)
    def run(home: Path | None, **rest: Any) -> None:
        names = rest.keys() & {"encoder", "provider", "provider_options", "threads"}
        runtime = {name: rest.pop(name) for name in names}
        command(device=open_device(home, **runtime), **rest)

    for option in reversed((home_option, *options)):
        run = option(run)
    return run
