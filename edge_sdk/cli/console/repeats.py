"""Refuses a command line that gives one option two values, of which typer would keep the last."""

from collections.abc import Sequence
from copy import copy

from typer.core import TyperOption

from edge_sdk.cli.console.vendored import Context


def refuse_repeats(context: Context, words: Sequence[str]) -> None:
    """Raise `UsageError`. It quotes no value, since one may hold a password."""
    twin = copy(context.command)  # Its options are repeatable, so it collects all their values.
    twin.params = [copy(one) for one in twin.params]
    for one in twin.params:
        one.multiple = True
    given, _, _ = twin.make_parser(context).parse_args([*words])
    for option in context.command.params:
        values = given.get(option.name or "") or ()
        if not isinstance(option, TyperOption) or option.multiple or len(set(values)) < 2:
            continue
        if option.secondary_opts:
            context.fail(f"Give {option.opts[0]} or {option.secondary_opts[0]}, not both.")
        first, *others = (
            option.handle_parse_result(context, {option.name or "": value}, [])[0]
            for value in values
        )
        if any(other != first for other in others):
            context.fail(
                f"{option.opts[0]} is given more than once, with different values. "
                "Give it once, or run the command once for each."
            )
