"""The folder that holds a device's whole state."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edge_sdk.errors import StorageError
from edge_sdk.files import keep_private

_PRIVATE = ("device.db*", "fleet.json", "rounds")


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def create(cls, path: str | os.PathLike[str] | None) -> "Home":
        """Find or make the home; by default in $EDGE_SDK_HOME or the platform's data folder."""
        return cls(make_home(path or os.environ.get("EDGE_SDK_HOME"), "device", _PRIVATE))

    def was_used(self) -> bool:
        """Whether it holds anything that comes only after its database."""
        return self.membership.exists() or bool(self.encoder_files())

    def encoder_files(self) -> list[Path]:
        return sorted(self.encoders.glob("[0-9a-f]" * 64 + ".onnx"))

    @property
    def database(self) -> Path:
        return self.path / "device.db"

    @property
    def encoders(self) -> Path:
        return self.path / "encoders"

    @property
    def cache(self) -> Path:
        return self.path / "cache"

    @property
    def membership(self) -> Path:
        return self.path / "fleet.json"

    @property
    def certificates(self) -> Path:
        return self.path / "tls"

    @property
    def sync_lock(self) -> Path:
        return self.path / "sync.lock"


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
