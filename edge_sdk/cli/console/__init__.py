"""How every command of the project reports: results on stdout, all else on stderr."""

import io
import json
import logging
import os
import signal
import sys
import threading
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from importlib import import_module
from typing import Any

import click

from edge_sdk.base.labels import printable
from edge_sdk.base.progress import Progress
from edge_sdk.cli.console.output import echo, outlasting_readers, shows_bars
from edge_sdk.cli.console.repeats import refuse_repeats
from edge_sdk.errors import EdgeError

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")


class Program(click.Group):
    """A command group that turns an expected failure into a short message and exit 1.

    `modules` says in which module of `package` each command is, to be imported when it is called.
    """

    def __init__(
        self, *args: Any, package: str = "", modules: Mapping[str, str] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.context_settings.update(help_option_names=["-h", "--help"], max_content_width=100)
        self._package = package
        self._modules = modules or {}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self._modules, *super().list_commands(ctx)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._modules:
            return super().get_command(ctx, cmd_name)
        module = import_module(f"{self._package}.{self._modules[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, words = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            refuse_repeats(command, name, words, ctx)
        return name, command, words

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # A label may not fit the console's code page.
            sys.stdout.reconfigure(errors="backslashreplace")
        handler = logging.StreamHandler()
        handler.setFormatter(_PlainFormatter())
        logging.basicConfig(level=logging.WARNING, handlers=[handler])
        try:
            with outlasting_readers():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader, such as `head`, has seen enough.
        except MemoryError as error:
            raise click.ClickException("This machine's memory ran out.") from error
        except (EdgeError, OSError) as error:
            raise click.ClickException(_printable_lines(str(error))) from error


def log_as_a_service(package: str) -> None:
    """Also log what the package does. Lines get their time, unless systemd's journal adds it."""
    logging.getLogger(package).setLevel(logging.INFO)
    for handler in logging.getLogger().handlers:
        if isinstance(handler.formatter, _PlainFormatter):
            handler.formatter.timed = "JOURNAL_STREAM" not in os.environ


class _PlainFormatter(logging.Formatter):
    timed = False

    def format(self, record: logging.LogRecord) -> str:
        prefix = f"{record.levelname.capitalize()}: " if record.levelno > logging.INFO else ""
        if self.timed:
            prefix = f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {prefix}"
        return prefix + _printable_lines(super().format(record))


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def say(line: str) -> None:
    """Print a result."""
    echo(printable(line))


def note(line: str) -> None:
    """Print a remark that is no result."""
    echo(_printable_lines(line), err=True)


def say_json(record: Mapping[str, Any]) -> None:
    echo(json.dumps(record, allow_nan=False, default=datetime.isoformat))


def say_fields(fields: Mapping[str, object]) -> None:
    """Print names and values in two columns, leaving out the values that are None."""
    room = max(map(len, fields))
    for name, value in fields.items():
        if value is not None:
            shown = ("yes" if value else "no") if isinstance(value, bool) else value
            say(f"{name:{room}}  {shown}")


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell + " " * (room - _width(cell)) for cell, room in zip(line, widths, strict=True)
        )
        echo("  ".join(cells).rstrip())


def _width(text: str) -> int:
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else not unicodedata.combining(char)
        for char in text
    )


def counted(number: int, noun: str) -> str:
    """Spell "1 class" and "2 classes"."""
    plural = noun + ("es" if noun.endswith(("s", "ch")) else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def show_time(moment: datetime | None) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S") if moment else "never"


def confirm(consequence: str, *, yes: bool) -> None:
    """Say what is about to happen and, unless `yes`, ask."""
    note(consequence)
    try:
        agreed = yes or click.confirm("Go on?", err=True)
    except click.Abort:
        agreed = False
    if not agreed:
        raise click.ClickException("Nothing was changed. To go on without being asked, add --yes.")


def at_a_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def stop_signal() -> threading.Event:
    """An event that Ctrl-C or a service manager's SIGTERM sets."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


@contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C and SIGTERM both raise `KeyboardInterrupt` in the block, so that it can tidy up."""
    with ExitStack() as undo:
        for number in (signal.SIGINT, signal.SIGTERM):
            undo.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Draw a bar for each task that lasts over half a second, when stderr is a terminal."""
    bars: dict[str, Any] = {}

    def report(task: str, done: int, total: int) -> None:
        if not shows_bars():
            return
        if task not in bars:
            from tqdm import tqdm

            bars[task] = tqdm(
                desc=printable(task),
                total=total,
                initial=done,
                unit="",
                unit_scale=total > 100_000,
                delay=0.5,
                leave=False,
            )
        bars[task].total = total
        bars[task].update(done - bars[task].n)
        if done >= total:
            bars.pop(task).close()

    try:
        yield report
    finally:
        for bar in bars.values():
            bar.close()
