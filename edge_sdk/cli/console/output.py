"""Writing to stdout and stderr when they may fail, as a pipe does once `head` has seen enough.

A failed write never stops a command in the middle of its work. The line is dropped, and a command
that has nothing to do but print asks `require_reader` whether to go on.
"""

import errno
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass

import typer

from edge_sdk.errors import EdgeError

_HANDOVER_PATIENCE_S = 2.0
_LOOK_EVERY_MS = 1


@dataclass
class _Stdout:
    failure: OSError | None = None
    patience_s: float = 0.0
    """How much longer to wait, in all, for a pipe's reader to take each line."""


_stdout = _Stdout()


def echo(text: str | bytes, *, err: bool = False) -> None:
    """Print a line above any progress bar, or bytes as they are."""
    bars = sys.modules.get("tqdm")
    try:
        with bars.tqdm.external_write_mode() if bars and shows_bars() else nullcontext():
            typer.echo(text, err=err, nl=isinstance(text, str))
        if not err and _stdout.patience_s > 0:
            _await_reader()
    except OSError as error:
        if not err:
            _stdout.failure = error


def shows_bars() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def require_reader() -> None:
    """Raise what kept a result from stdout. typer ends quietly on a `BrokenPipeError`."""
    if _stdout.failure:
        raise _stdout.failure


@contextmanager
def outlasting_readers() -> Iterator[None]:
    """Around a whole command. A reader may leave, but results lost to a full disk are an error."""
    _stdout.failure = None
    try:
        yield
    finally:
        _discard_unwritable()
    if (failure := _stdout.failure) and not isinstance(failure, BrokenPipeError):
        raise EdgeError(f"The work is done, but its output is lost: {failure.strerror}.")


@contextmanager
def handing_over(loss: str) -> Iterator[None]:
    """For secrets that cannot be printed a second time. Raises `EdgeError(loss)` if one is lost."""
    if sys.stdout is None:
        raise EdgeError("Standard output is closed, so the results would be lost.")
    keep_stdout_private()
    _stdout.patience_s = _HANDOVER_PATIENCE_S
    try:
        yield
    finally:
        _stdout.patience_s = 0.0
    if _stdout.failure:
        raise EdgeError(f"Not every line could be delivered: {_stdout.failure.strerror}. {loss}")


def keep_stdout_private() -> None:
    """Call it before printing a secret: the file that a shell makes for `>` is open to all."""
    if sys.platform == "win32" or sys.stdout is None:
        return
    try:
        file = sys.stdout.fileno()
    except ValueError:  # It is no file of the system's.
        return
    mode = os.fstat(file).st_mode
    if stat.S_ISREG(mode) and mode & stat.S_IRWXO:
        try:
            os.fchmod(file, mode & stat.S_IRWXU)
        except OSError as error:
            echo(
                "Warning: secrets go to a file that every user may read, and that this user cannot "
                f"close to them: {error.strerror}. Run `chmod 600` on it.",
                err=True,
            )


def _await_reader() -> None:
    """A write to a pipe succeeds even if its reader is about to leave without a look."""
    if sys.platform != "linux":
        return
    import fcntl
    import select
    import termios

    try:
        pipe = sys.stdout.fileno()
    except ValueError:  # It is no file of the system's.
        return
    if not stat.S_ISFIFO(os.fstat(pipe).st_mode):
        return
    departure, deadline = select.poll(), time.monotonic() + _stdout.patience_s
    departure.register(pipe, select.POLLERR)
    gone = False
    while any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4))) and time.monotonic() < deadline:
        if gone:
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))
        gone = bool(departure.poll(_LOOK_EVERY_MS))
    _stdout.patience_s = deadline - time.monotonic()


def _discard_unwritable() -> None:
    """Or Python would try those lines again as it exits, and change the exit status to 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), stream.fileno())
