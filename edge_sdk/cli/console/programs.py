"""typer as the project uses it: plain text, lazy commands, and failures as one short message."""

import io
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from edge_sdk.cli.console.advice import with_flags
from edge_sdk.cli.console.groups import with_groups_spelled_out
from edge_sdk.cli.console.output import outlasting_readers
from edge_sdk.cli.console.repeats import refuse_repeats
from edge_sdk.cli.console.saying import log_plainly, note, printable_lines, say
from edge_sdk.cli.console.vendored import Command, Context, Failure
from edge_sdk.errors import EdgeError

_TYPE_WORDS = {"str": "text", "int": "integer", "int range": "integer range"}


class _Command(TyperCommand):
    """Its help says `PATH...` and `--name TEXT`, as the docs do, not `{paths}...` and `<str>`."""

    def __init__(self, name: str | None, **settings: Any) -> None:
        super().__init__(name, **settings)
        for one in self.params:
            if choices := getattr(one.type, "choices", None):
                word = f"[{'|'.join(map(str, choices))}]"
            elif isinstance(one, TyperArgument):
                word = str(one.name).upper()
            else:
                word = _TYPE_WORDS.get(one.type.name, one.type.name).upper()
            one.metavar = one.metavar or word + "..." * (one.nargs != 1)
            if isinstance(one, TyperArgument):
                one.hidden = True  # The command's own text explains it.

    def collect_usage_pieces(self, ctx: Context) -> list[str]:
        return [piece.strip("{}") for piece in super().collect_usage_pieces(ctx)]

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            refuse_repeats(ctx, args)
        rest = super().parse_args(ctx, args)
        for one in self.params:  # NaN lies outside no range.
            if isinstance(value := ctx.params.get(one.name or ""), float) and math.isnan(value):
                raise Failure(f"{one.opts[0]} needs a number, not nan.")
        return rest


class _Group(TyperGroup):
    def list_commands(self, ctx: Context) -> list[str]:
        return sorted(self.commands)

    def invoke(self, ctx: Context) -> Any:
        with nullcontext() if ctx.parent else _reporting_plainly():
            return super().invoke(ctx)


class Commands(typer.Typer):
    """A typer app that never uses rich, and whose commands may take groups of options."""

    def __init__(
        self, help: str | None = None, *, cls: type[TyperGroup] = _Group, completion: bool = False
    ) -> None:
        super().__init__(
            cls=cls,
            help=help,
            no_args_is_help=True,
            add_completion=completion,
            rich_markup_mode=None,
            pretty_exceptions_enable=False,
            context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
        )

    def command(self, name: str | None = None, **settings: Any) -> Callable[[Any], Any]:
        register = super().command(name, cls=_Command, **settings)
        return lambda function: register(with_groups_spelled_out(function))


def command(
    *, help: str | None = None, hidden: bool = False
) -> Callable[[Callable[..., None]], Commands]:
    """Make a function a command: one of a `program`, or a script of its own."""

    def make(function: Callable[..., None]) -> Commands:
        app = Commands()
        app.command(help=help, hidden=hidden)(function)
        return app

    return make


def program(package: str, modules: Mapping[str, str], *, help: str) -> Commands:
    """`modules` says in which module of `package` each command is, to import when it is called."""

    class Lazy(_Group):
        def __init__(self, **settings: Any) -> None:
            settings["commands"] = dict.fromkeys(modules)  # For typer's "Did you mean".
            super().__init__(**settings)

        def list_commands(self, ctx: Context) -> list[str]:
            return list(modules)

        def get_command(self, ctx: Context, cmd_name: str) -> Command | None:
            if cmd_name not in modules:
                return None
            module = import_module(f"{package}.{modules[cmd_name]}")
            return typer.main.get_command(getattr(module, cmd_name.replace("-", "_")))

    app = Commands(help, cls=Lazy, completion=True)
    app.callback()(_program_options)
    return app


def _say_version(context: typer.Context, asked: bool) -> None:
    if asked and not context.resilient_parsing:
        from importlib.metadata import version

        say(f"{context.info_name}, version {version('edge-fewshot')}")
        context.exit()


def _program_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_say_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    pass


@contextmanager
def _reporting_plainly() -> Iterator[None]:
    """Around a whole program. An expected failure becomes a short message and exit 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label may not fit the console's code page.
        sys.stdout.reconfigure(errors="backslashreplace")
    log_plainly()
    try:
        with outlasting_readers():
            yield
    except BrokenPipeError:
        raise  # typer ends quietly when the reader, such as `head`, has seen enough.
    except KeyboardInterrupt as interrupt:  # typer would exit 130 without a word.
        note("")
        raise typer.Abort from interrupt
    except MemoryError as error:
        raise Failure("This machine's memory ran out.") from error
    except (EdgeError, OSError) as error:
        raise Failure(printable_lines(with_flags(error))) from error
