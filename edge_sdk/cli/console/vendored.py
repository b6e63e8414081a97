"""What we need of the click inside typer, which typer does not export.

No other module imports typer's private names. typer prints only these two errors without a
traceback, and its annotations cannot say "above 0" or list choices that are computed.
"""

from typer._click import ClickException as Failure, Command, Context
from typer._click.core import ParameterSource
from typer._click.exceptions import UsageError
from typer._click.globals import get_current_context as current_context
from typer._click.types import FloatRange
from typer._types import TyperChoice as Choice

__all__ = [
    "Choice",
    "Command",
    "Context",
    "Failure",
    "FloatRange",
    "ParameterSource",
    "UsageError",
    "current_context",
]
