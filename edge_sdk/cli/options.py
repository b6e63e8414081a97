"""The options that several of a device's commands share."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import BadParameter, Option

from edge_sdk.base.text import values
from edge_sdk.cli.console import (
    FILE,
    From,
    HomeKind,
    NoHomeError,
    ParameterSource,
    UsageError,
    above_zero,
    command_name,
    current_context,
    home_path,
    keep,
    note,
    size_option,
)
from edge_sdk.errors import InputError
from edge_sdk.results import Settings

if TYPE_CHECKING:
    from edge_sdk.device import Device
    from edge_sdk.images.loading import Region

_T = TypeVar("_T")

DEVICE_HOMES = HomeKind(
    "device home",
    "EDGE_SDK_HOME",
    {"device.db", "fleet.json", "device.lock", "encoders.lock"},
    "`edge-sdk learn`, `join` and `unpack` make a new one.",
)
_MAKE_A_HOME = {"learn", "join", "unpack", "switch-encoder", "serve"}
# These read, unless one of the named options is given, which asks for a home.
_MAKE_A_HOME_WITH = {
    "predict": {"encoder"},
    "embed": {"encoder"},
    "find": {"encoder"},
    "inspect": {"encoder"},
    "watch": {"encoder", "show"},
    "configure": {setting.name for setting in fields(Settings)} | {"patch_encoder"},
}


def parsing(parse: Callable[[Any], _T], *hint: str) -> Callable[[Any], _T]:
    """As a parser for typer, whose complaint is a wrong call."""

    def parser(text: Any) -> _T:
        try:
            return parse(text)
        except InputError as error:
            raise BadParameter(str(error), param_hint=hint or None) from None

    return parser


def _false_rejects(text: str) -> float:
    from edge_sdk.device.inspecting import LEAST_FALSE_REJECTS as LEAST, MOST_FALSE_REJECTS as MOST

    if not LEAST <= (value := parsing(values.share)(text)) <= MOST:
        raise BadParameter(f"{text!r} is not a share from {LEAST:.2%} to {MOST:.0%}.")
    return value


UncheckedHome = Annotated[
    Path | None,
    Option(
        parser=home_path,
        metavar="DIR",
        help="The device's folder.  [default: $EDGE_SDK_HOME, or the platform's data folder]",
    ),
]
RegionOption = Annotated[
    "Region | None",
    Option(
        parser=parsing(values.region),
        metavar="X,Y,W,H",
        help="Look only at this rectangle of each upright image, in pixels.",
    ),
]
ThresholdOption = Annotated[
    float | None,
    Option(
        min=0,
        max=1,
        metavar="T",
        help="Say unknown under this score, from 0 to 1. Alone, 0 always names a class."
        "  [default: the home's, or 0.5]",
    ),
]
MinProbabilityOption = Annotated[
    float | None,
    Option(
        min=0,
        max=1,
        metavar="P",
        help="Say unsure under this probability.  [default: the home's, or 0.5]",
    ),
]
FailAboveOption = Annotated[
    float | None,
    Option(
        "--threshold",
        click_type=above_zero(2),
        metavar="T",
        help="Fail above this score.  [default: from the good pictures]",
    ),
]
FalseRejectsOption = Annotated[
    float | None,
    Option(
        parser=_false_rejects,
        metavar="SHARE",
        help="The share of good items that may fail, as 2% or 0.02.  [default: 5%]",
    ),
]
LabelsOption = Annotated[
    list[str] | None,
    Option("--class", metavar="LABEL", help="Choose only among these classes; repeatable."),
]
MinConfidenceOption = Annotated[
    float | None,
    Option(
        min=0.05,
        max=1,
        metavar="C",
        help="Leave out objects under this confidence.  [default: 0.3]",
    ),
]
TilesOption = Annotated[
    int | None,
    Option(
        min=1,
        max=4,
        metavar="N",
        help="Cut the shorter side into N tiles, for small objects.  [default: as the boxes need]",
    ),
]


def _zones(
    zone: Annotated[
        list[str] | None,
        Option(metavar="NAME=X,Y,W,H", help="Answer for this named rectangle; repeatable."),
    ] = None,
) -> dict[str, "Region"]:
    return parsing(values.zones, "--zone")(zone or ())


ZonesOption = Annotated[dict[str, "Region"], From(_zones)]


def refuse_with(flag: str, **others: object) -> None:
    """Raise `UsageError` if any of these options, by their flags' names, was given."""
    for name, value in others.items():
        if value is not None and value != {}:
            raise UsageError(f"--{name.rstrip('_').replace('_', '-')} does not go {flag}.")


def _provider_options(
    provider_option: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="An option for the provider; repeatable."),
    ] = None,
) -> dict[str, str]:
    pairs: dict[str, str] = {}
    flag = ["--provider-option"]
    for key, equals, value in (text.partition("=") for text in provider_option or ()):
        if not equals:
            raise BadParameter("write each as KEY=VALUE.", param_hint=flag)
        if pairs.setdefault(key, value) != value:
            raise BadParameter(
                f"{key} is given more than once, with different values.", param_hint=flag
            )
    return pairs


ProviderOptions = Annotated[dict[str, str], From(_provider_options)]


@dataclass(frozen=True, kw_only=True)
class _Runtime:
    provider: Annotated[
        str, Option(metavar="NAME", help="auto, gpu, npu, or a name such as cpu or cuda.")
    ] = "auto"
    provider_options: ProviderOptions
    threads: Annotated[int | None, Option(min=1, metavar="N", help="Threads for the encoder.")] = (
        None
    )


_RuntimeOptions = Annotated[_Runtime, From(_Runtime)]


def _checked(home: UncheckedHome = None) -> Path | None:
    """Where there is no home, only a command that is meant to make one goes on."""
    name = command_name()
    sources = map(current_context().get_parameter_source, _MAKE_A_HOME_WITH.get(name, ()))
    asked = ParameterSource.COMMANDLINE in sources
    try:
        DEVICE_HOMES.check(home, may_make=name in _MAKE_A_HOME or asked)
    except NoHomeError as error:
        if name != "doctor":
            raise
        from tempfile import TemporaryDirectory

        note(f"Warning: {error}\nThe install is checked with a temporary home in its place.")
        return Path(keep(TemporaryDirectory(prefix="edge-sdk-stand-in-")))
    return home


def _open(home: Path | None, **runtime: Any) -> "Device":
    home = _checked(home)
    from edge_sdk.base.heap import take_charge
    from edge_sdk.device import Device

    take_charge()
    return keep(Device.open(home, **runtime))


def _device(home: UncheckedHome = None) -> "Device":
    return _open(home)


def _switching_device(*, home: UncheckedHome = None, runtime: _RuntimeOptions) -> "Device":
    return _open(home, **vars(runtime))


_EncoderOption = Annotated[
    Path | None, Option(click_type=FILE, help="A new home's encoder.  [default: DINOv2-small]")
]


def _running_device(
    *, home: UncheckedHome = None, encoder: _EncoderOption = None, runtime: _RuntimeOptions
) -> "Device":
    return _open(home, encoder=encoder, **vars(runtime))


def _learning_device(
    *,
    home: UncheckedHome = None,
    encoder: _EncoderOption = None,
    size: Annotated[
        int | None,
        size_option("For a new home, the side of what the default encoder sees, if not 168."),
    ] = None,
    runtime: _RuntimeOptions,
) -> "Device":
    return _open(home, encoder=encoder, size=size, **vars(runtime))


CheckedHome = Annotated[Path | None, From(_checked)]
OpenDevice = Annotated["Device", From(_device)]
"""The device in --home, which stays open for the rest of the command."""
RunningDevice = Annotated["Device", From(_running_device)]
"""The same, with the options of a command that runs the encoder."""
LearningDevice = Annotated["Device", From(_learning_device)]
SwitchingDevice = Annotated["Device", From(_switching_device)]
"""The same, for a command that names the encoder itself."""
