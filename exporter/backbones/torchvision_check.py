"""Keeps a torchvision that does not match torch from breaking what has no need of it."""

import importlib
import sys
from functools import cache

from exporter.errors import cause_of


@cache
def hide_broken_torchvision() -> str | None:
    """Say why torchvision cannot be imported, if so, and make it and timm look uninstalled.

    transformers imports both wherever it finds them, and works well when it does not.
    """
    try:
        importlib.import_module("torchvision")
    except Exception as error:  # A mismatch with torch raises RuntimeError.
        for name in ("torchvision", "timm"):
            sys.modules[name] = None  # type: ignore[assignment]
        return cause_of(error)
    return None
