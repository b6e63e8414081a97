"""Where a device's home keeps each of its files."""

import os
from dataclasses import dataclass
from pathlib import Path

from edge_sdk.base.homes import make_home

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

    def encoder_files(self, role: str = "") -> list[Path]:
        return sorted((self.encoders / role).glob("[0-9a-f]" * 64 + ".onnx"))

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
    def zones(self) -> Path:
        return self.path / "zones.json"

    @property
    def tickets(self) -> Path:
        return self.path / "tickets"

    @property
    def sync_lock(self) -> Path:
        return self.path / "sync.lock"
