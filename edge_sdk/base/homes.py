"""Making the folder in which a program keeps its state."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from edge_sdk.base.files import keep_private
from edge_sdk.errors import StorageError


def make_home(path: str | os.PathLike[str] | None, role: str, private: Iterable[str]) -> Path:
    """A new home is closed to other users: it holds pictures or credentials.

    A folder that exists may have other uses, so only what matches `private` is closed in it.
    """
    if not path:
        from platformdirs import user_data_path

        path = user_data_path("edge-fewshot", appauthor=False) / role
    folder = Path(path).expanduser().absolute()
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
