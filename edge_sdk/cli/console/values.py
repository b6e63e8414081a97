"""The kinds of value that options of all three programs take."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option, format_filename
from typer.models import TyperPath

from edge_sdk.base.files import irregular_kind
from edge_sdk.cli.console.vendored import FloatRange


class RegularFile(TyperPath):
    """Refuses a pipe or a device, which would be read for ever, or replaced by an output."""

    def __init__(self, *, exists: bool = False) -> None:
        super().__init__(exists=exists, dir_okay=False)

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        super().convert(value, param, ctx)
        with suppress(OSError):  # Whoever opens it explains that.
            if kind := irregular_kind(Path(value).stat().st_mode):
                self.fail(f"{format_filename(value)!r} is {kind}, not a file.", param, ctx)
        return Path(value)


FILE = RegularFile()
EXISTING_FILE = RegularFile(exists=True)
FOLDER = TyperPath(file_okay=False)
EXISTING_FOLDER = TyperPath(exists=True, file_okay=False)
KeyFileOption = Annotated[Path | None, Option(click_type=FILE, help="That certificate's key.")]


def size_option(help: str) -> Any:
    """The library checks the value, and says what is possible."""
    return Option(metavar="PX", help=f"{help} A multiple of 14 from 112 to 448.")


def above_zero(most: float | None = None) -> FloatRange:
    return FloatRange(0, most, min_open=True)


def home_path(text: str) -> Path:
    if not text:  # As from an unset shell variable; Path("") would be the working folder.
        raise BadParameter("it is empty.")
    return Path(text)


def cut_option(help: str) -> Any:
    """For a cut that is stored. Its value is a number, or "auto" to store none."""
    return Option(parser=_cut, metavar="0..1|auto", help=help)


def _cut(text: str) -> float | str:
    with suppress(ValueError):
        if 0 <= (cut := float(text)) <= 1:
            return cut
    if text.strip().lower() != "auto":
        raise BadParameter(f"{text!r} is neither a number from 0 to 1, nor auto.")
    return "auto"
