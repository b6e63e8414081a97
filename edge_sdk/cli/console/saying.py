"""How every command of the project reports: results on stdout, all else on stderr."""

import logging
import os
import signal
import sys
import threading
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout
from datetime import datetime
from typing import Annotated, Any, TypeVar

import typer

from edge_sdk.base.json_files import dumps
from edge_sdk.base.labels import printable
from edge_sdk.base.progress import Progress
from edge_sdk.cli.console.advice import with_flags
from edge_sdk.cli.console.output import echo, shows_bars
from edge_sdk.cli.console.vendored import Failure, current_context
from edge_sdk.errors import EdgeError, Notice

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
YesFlag = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]

_Resource = TypeVar("_Resource")


def keep(resource: AbstractContextManager[_Resource]) -> _Resource:
    """Enter it for the rest of the command."""
    return current_context().with_resource(resource)


def log_plainly() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])


def log_as_a_service(*packages: str) -> None:
    """Also log what these packages do. Lines get their time, unless systemd's journal adds it."""
    for package in packages:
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
        if isinstance(record.args, tuple):
            args = (with_flags(a) if isinstance(a, Notice | EdgeError) else a for a in record.args)
            record = logging.makeLogRecord({**vars(record), "args": tuple(args)})
        return prefix + printable_lines(super().format(record))


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def say(line: str) -> None:
    """Print a result."""
    echo(printable(line))


def note(remark: str | Exception) -> None:
    """Print what is no result."""
    echo(printable_lines(with_flags(remark)), err=True)


def warn(warning: str | Exception) -> None:
    note(f"Warning: {with_flags(warning)}")


def say_json(record: Mapping[str, Any]) -> None:
    echo(dumps(record))


def say_fields(fields: Mapping[str, object]) -> None:
    """Print names and values in two columns, leaving out the values that are None."""
    room = max(map(len, fields))
    for name, value in fields.items():
        if value is not None:
            shown = ("yes" if value else "no") if isinstance(value, bool) else with_flags(value)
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
    plural = noun + ("es" if noun.endswith(("s", "ch", "x")) else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def show_time(moment: datetime | None) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S") if moment else "never"


def confirm(consequence: str, *, yes: bool) -> None:
    """Say what is about to happen and, unless `yes`, ask."""
    note(consequence)
    try:
        with redirect_stdout(sys.stderr):  # typer leaks a space from the prompt.
            agreed = yes or typer.confirm("Go on?", err=True)
    except typer.Abort:
        agreed = False
    if not agreed:
        raise Failure("Nothing was changed. To go on without being asked, add --yes.")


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
