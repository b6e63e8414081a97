"""The options that several commands share."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from edge_sdk.base.files import irregular_kind
from edge_sdk.cli.console import note
from edge_sdk.cli.console.homes import HomeKind, NoHomeError, command_name

if TYPE_CHECKING:
    from edge_sdk.device import Device

Command = TypeVar("Command", bound=Callable[..., Any])

DEVICE_HOMES = HomeKind(
    "device home",
    "EDGE_SDK_HOME",
    {"device.db", "fleet.json", "device.lock", "encoders.lock"},
    "`edge-sdk learn`, `join` and `unpack` make a new one.",
)
_MAKE_A_HOME = {"learn", "join", "unpack", "switch-encoder"}
# These read, unless one of the named options is given, which asks for a home.
_MAKE_A_HOME_WITH = {
    "predict": {"encoder"},
    "embed": {"encoder"},
    "watch": {"encoder", "show"},
    "configure": {"share_spread", "keep_pictures", "picture_cap_mb", "classifier"},
}


class RegularFile(click.Path):
    """Refuses a pipe or a device, which would be read for ever, or replaced by an output."""

    def __init__(self, *, exists: bool = False) -> None:
        super().__init__(exists=exists, dir_okay=False, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = super().convert(value, param, ctx)
        with suppress(OSError):  # Whoever opens it explains that.
            if kind := irregular_kind(Path(value).stat().st_mode):
                self.fail(f"{click.format_filename(value)!r} is {kind}, not a file.", param, ctx)
        return path


FILE = RegularFile()


def home_path(text: str) -> Path:
    if not text:  # As from an unset shell variable; Path("") would be the working folder.
        raise click.BadParameter("it is empty.")
    return Path(text)


unchecked_home_option = click.option(
    "--home",
    type=home_path,
    metavar="DIR",
    help="The device's folder.  [default: $EDGE_SDK_HOME, or the platform's data folder]",
)


def home_option(command: Callable[..., None]) -> Callable[..., None]:
    """Add --home. Where there is no home, only a command that is meant to make one goes on."""

    @wraps(command)
    def run(home: Path | None, **rest: Any) -> None:
        context, name = click.get_current_context(), command_name()
        asked = any(
            context.get_parameter_source(option) is ParameterSource.COMMANDLINE
            for option in _MAKE_A_HOME_WITH.get(name, ())
        )
        try:
            DEVICE_HOMES.check(home, may_make=name in _MAKE_A_HOME or asked)
        except NoHomeError as error:
            if name != "doctor":
                raise
            from tempfile import TemporaryDirectory

            note(f"Warning: {error}\nThe install is checked with a temporary home in its place.")
            home = Path(context.with_resource(TemporaryDirectory(prefix="edge-sdk-stand-in-")))
        command(home=home, **rest)

    return unchecked_home_option(run)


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
    pairs: dict[str, str] = {}
    for key, value in (text.split("=", 1) for text in values):
        if pairs.setdefault(key, value) != value:
            raise click.BadParameter(f"{key} is given more than once, with different values.")
    return pairs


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
    from edge_sdk.base.heap import take_charge
    from edge_sdk.device import Device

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
