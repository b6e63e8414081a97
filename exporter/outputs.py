"""The rule that no result replaces the file that it was made from."""

from pathlib import Path

from edge_sdk import InputError


def protect_source(source: Path | None, *outputs: Path) -> None:
    """Raise `InputError` if one of `outputs` is `source`, under whatever name."""
    if source and any(output.exists() and output.samefile(source) for output in outputs):
        raise InputError(f"This would overwrite {source}. Give the output another name.")
