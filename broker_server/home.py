"""The folder that holds a server's whole state."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from edge_sdk.errors import InputError
from edge_sdk.home import make_home
from edge_sdk.protocol.url import FleetUrl, is_loopback
from edge_sdk.records import read_record, write_record

DEFAULT_URL = "mqtt://127.0.0.1:1883"
_LOCK_TIMEOUT_S = 60


@dataclass(frozen=True)
class Settings:
    """What `run` and other commands leave for each other."""

    url: str = DEFAULT_URL
    """Where the broker was at the last start."""
    public_url: str = ""
    """Where devices reach it, if that is elsewhere."""
    database: str = field(default="", repr=False)
    mosquitto_folder: str = ""
    mosquitto_password: str = field(default="", repr=False)

    @property
    def tunnelled(self) -> bool:
        """A public address in front of a loopback one brings strangers in from loopback."""
        return bool(self.public_url) and not is_loopback(self.device_url().host)

    def device_url(self) -> FleetUrl:
        url = FleetUrl.parse(self.url)
        return (
            replace(FleetUrl.parse(self.public_url), topics=url.topics) if self.public_url else url
        )


@dataclass(frozen=True)
class ServerHome:
    path: Path

    @classmethod
    def create(cls, path: str | os.PathLike[str] | None) -> "ServerHome":
        home = cls(make_home(path or os.environ.get("BROKER_SERVER_HOME"), "server"))
        with suppress(FileNotFoundError):
            if os.name == "posix" and home.settings_file.stat().st_uid != os.geteuid():
                raise InputError(
                    f"{home.path} belongs to another user, whose server could not read the files "
                    "that this would write there. Run the command as that user."
                )
        return home

    @property
    def database(self) -> Path:
        return self.path / "merge.db"

    @property
    def access(self) -> Path:
        return self.path / "access"

    @property
    def encoders(self) -> Path:
        return self.path / "encoders"

    @property
    def plan(self) -> Path:
        return self.path / "plan.msgpack"

    @property
    def settings_file(self) -> Path:
        return self.path / "server.json"

    def lock(self, name: str, *, timeout_s: float = _LOCK_TIMEOUT_S) -> FileLock:
        (self.path / "locks").mkdir(exist_ok=True)
        return FileLock(self.path / "locks" / f"{name}.lock", timeout=timeout_s)

    @contextmanager
    def worker_slot(self) -> Iterator[int]:
        """Count as a running server, under the lowest number that no other one has."""
        for number in count():
            slot = self.lock(f"worker-{number}", timeout_s=0)
            with suppress(Timeout):
                slot.acquire()
                break
        try:
            yield number
        finally:
            slot.release()

    def has_workers(self) -> bool:
        try:
            for file in (self.path / "locks").glob("worker-*.lock"):
                with self.lock(file.stem, timeout_s=0):
                    pass
        except Timeout:
            return True
        return False

    def settings(self) -> Settings:
        record = read_record(self.settings_file)
        if record is None:
            return Settings()
        return Settings(*(record.get(one.name, str, str(one.default)) for one in fields(Settings)))

    def remember(self, **changes: str) -> Settings:
        with self.lock("settings"):
            settings = replace(self.settings(), **changes)
            write_record(self.settings_file, **asdict(settings))
        return settings
