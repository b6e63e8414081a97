"""The exporter's own failure."""

from edge_sdk import EdgeError


class ExportError(EdgeError):
    """A network could not be loaded, traced or shown to work. Nothing was written."""


def cause_of(error: BaseException) -> str:
    """The first line of the innermost error, since torch wraps it in pages of advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
