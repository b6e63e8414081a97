"""Making the folder in which a program keeps its state."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from edge_sdk.base.files import keep_private
from edge_sdk.errors import StorageError


def user_folder(kind: Literal["data", "cache"]) -> Path | None:
    """Ours among this user's. In many containers, a user has none."""
    import platformdirs

    with suppress(RuntimeError, OSError):
        folder: Path = getattr(platformdirs, f"user_{kind}_path")("edge-fewshot", appauthor=False)
        return folder if folder.is_absolute() else None
    return None


def home_path(path: str | os.PathLike[str]) -> Path:
    try:
        return Path(path).expanduser().absolute()
    except RuntimeError:
        raise StorageError(f"Cannot use {path} as a home: that user has no home folder.") from None


def make_home(path: str | os.PathLike[str] | None, role: str, private: Iterable[str]) -> Path:
    """A new home is closed to other users: it holds pictures or credentials.

    A folder that exists may have other uses, so only what matches `private` is closed in it.
    """
    if not path:
        if not (data := user_folder("data")):
            raise StorageError("This user has no home folder, so name a home, or set $HOME.")
        path = data / role
    folder = home_path(path)
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        problem = "it is a file" if folder.is_file() else error.strerror
        raise StorageError(f"Cannot use {folder} as a home: {problem}.") from error
    with suppress(OSError):
        for pattern in private:
            for entry in folder.glob(pattern):
                keep_private(entry)
    return folder
