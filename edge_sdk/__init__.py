"""Learn classes from a few images on a device, and share them with a fleet."""

from importlib import import_module
from typing import TYPE_CHECKING

from edge_sdk.errors import (
    EdgeError,
    EncoderError,
    FormatError,
    ImageError,
    InputError,
    Notice,
    StorageError,
    SyncError,
)
from edge_sdk.results import (
    Candidate,
    ClassInfo,
    Example,
    Learned,
    Neighbour,
    Prediction,
    Settings,
    Skipped,
    Status,
    Transfer,
)

if TYPE_CHECKING:
    from edge_sdk.device import Device
    from edge_sdk.images.loading import from_bgr

__all__ = [
    "Candidate",
    "ClassInfo",
    "Device",
    "EdgeError",
    "EncoderError",
    "Example",
    "FormatError",
    "ImageError",
    "InputError",
    "Learned",
    "Neighbour",
    "Notice",
    "Prediction",
    "Settings",
    "Skipped",
    "Status",
    "StorageError",
    "SyncError",
    "Transfer",
    "from_bgr",
]

# Loaded on first use, so that `--help` and the server do not pay for Pillow and the rest.
_LAZY = {"Device": "edge_sdk.device", "from_bgr": "edge_sdk.images.loading"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)
