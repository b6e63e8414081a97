"""Refuses a command line that gives one option two values, of which click would keep the last."""

from collections.abc import Iterator, Sequence

import click


def refuse_repeats(
    command: click.Command, name: str | None, words: Sequence[str], parent: click.Context
) -> None:
    """Raise `click.UsageError`. It quotes no value, since one may hold a password."""
    context = click.Context(command, parent, name)
    if isinstance(command, click.Group):
        if words and (inner := command.get_command(context, words[0])):
            refuse_repeats(inner, words[0], words[1:], context)
        return
    options = [one for one in command.params if isinstance(one, click.Option)]
    for option, values, negated in _gather(options, words):
        if values and negated:
            flags = f"{option.opts[0]} or {option.secondary_opts[0]}"
            raise click.UsageError(f"Give {flags}, not both.", context)
        if len(values) > 1 and not (option.is_flag or option.multiple):
            first, *others = (option.type(value, option, context) for value in values)
            if any(other != first for other in others):
                raise click.UsageError(
                    f"{option.opts[0]} is given more than once, with different values. "
                    "Give it once, or run the command once for each.",
                    context,
                )


def _gather(
    options: Sequence[click.Option], words: Sequence[str]
) -> Iterator[tuple[click.Option, Sequence[object], bool]]:
    """Each option with all of its values, and whether its negation is given.

    They come from parsing the words with repeatable twins of the options.
    """
    twins: list[click.Parameter] = []
    for place, option in enumerate(options):
        flag = option.is_flag or None
        twins.append(click.Option([*option.opts, f"on{place}"], multiple=True, is_flag=flag))
        if option.secondary_opts:
            twins.append(click.Option([*option.secondary_opts, f"off{place}"], is_flag=True))
    parsed = click.Command(None, params=twins).make_context(None, [*words], resilient_parsing=True)
    for place, option in enumerate(options):
        yield option, parsed.params[f"on{place}"] or (), bool(parsed.params.get(f"off{place}"))
