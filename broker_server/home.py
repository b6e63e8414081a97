"""The folder that holds a server's whole state."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import count
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from edge_sdk import FormatError, InputError
from edge_sdk.base import LOCK_TIMEOUT_S, locking, make_home, read_record, write_file, write_record
from edge_sdk.mqtt import FleetUrl, is_loopback

DEFAULT_URL = "mqtt://127.0.0.1:1883"
ANYONE = ("*",)
_PRIVATE = (
    "access",
    "history.jsonl",
    "http-token",
    "identity.json",
    "merge.db*",
    "plan.msgpack",
    "refusals.json",
    "rounds",
    "server.damaged",
    "server.json",
    "spare",
)

Role = Literal["worker", "command", "dashboard"]

log = logging.getLogger(__name__)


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
    dashboard_url: str = ""
    """Where the worker that started last serves it."""
    guests: tuple[str, ...] | None = None
    """The names that need no credentials on loopback, or `ANYONE`. See broker/guests.py."""
    quota_mb: float = 0.0
    """0 unless `run` was given one."""

    @property
    def tunnelled(self) -> bool:
        """A public address in front of a loopback one brings strangers in from loopback."""
        return bool(self.public_url) and not is_loopback(self.device_url().host)

    @property
    def on_loopback(self) -> bool:
        """Whether devices join a broker that could let them in without credentials."""
        return is_loopback(self.device_url().host) and not self.mosquitto_password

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
        home = cls(make_home(path or os.environ.get("BROKER_SERVER_HOME"), "server", _PRIVATE))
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
    def history(self) -> Path:
        return self.path / "history.jsonl"

    @property
    def refusals(self) -> Path:
        return self.path / "refusals.json"

    @property
    def tickets(self) -> Path:
        return self.path / "tickets"

    @property
    def settings_file(self) -> Path:
        return self.path / "server.json"

    def spare_of(self, file: Path) -> Path:
        """Where a small file that nothing else could give back is kept a second time."""
        return self.path / "spare" / file.name

    def lock(self, name: str, *, timeout_s: float = LOCK_TIMEOUT_S) -> FileLock:
        return FileLock(self._lock_file(name), timeout=timeout_s)

    def changing(
        self, what: Literal["access", "database", "settings"]
    ) -> AbstractContextManager[None]:
        """Take turns with other commands. Raises `BusyError` if one takes too long."""
        return locking(self._lock_file(what), f"changing the {what} of {self.path}")

    def worker_slot(self) -> AbstractContextManager[int]:
        """Count as a running server, under the lowest number that no other one has."""
        return self.slot("worker")

    @contextmanager
    def slot(self, role: Role) -> Iterator[int]:
        for number in count():
            slot = self.lock(f"{role}-{number}", timeout_s=0)
            with suppress(Timeout):
                slot.acquire()
                break
        try:
            yield number
        finally:
            slot.release()

    def has_running(self, role: Role) -> bool:
        try:
            for file in (self.path / "locks").glob(f"{role}-*.lock"):
                with self.lock(file.stem, timeout_s=0):
                    pass
        except Timeout:
            return True
        return False

    def settings(self) -> Settings:
        """A damaged file is put back from its spare."""
        try:
            return _read_settings(self.settings_file) or Settings()
        except FormatError:
            return self.remember()

    def remember(self, **changes: Any) -> Settings:
        with self.changing("settings"):
            try:
                before = _read_settings(self.settings_file) or Settings()
            except FormatError as error:
                before = self._spare_settings(error)
            settings = replace(before, **changes)
            for file in (self.settings_file, self.spare_of(self.settings_file)):
                write_record(file, **asdict(settings))
        return settings

    def _spare_settings(self, damage: FormatError) -> Settings:
        with suppress(FormatError):
            if settings := _read_settings(self.spare_of(self.settings_file)):
                # It may be an edit by hand with one slip in it.
                aside = self.settings_file.with_suffix(".damaged")
                write_file(aside, self.settings_file.read_bytes())
                log.warning("%s It is kept as %s, and put back from its spare.", damage, aside.name)
                return settings
        raise FormatError(
            f"{damage}\nIt holds no class and no device's secret. Mend it, or delete it and then "
            "give `broker-server run` its --database, --fleet and --public-url again, after "
            "`broker-server mosquitto` if you use that."
        ) from damage

    def _lock_file(self, name: str) -> Path:
        (self.path / "locks").mkdir(exist_ok=True)
        return self.path / "locks" / f"{name}.lock"


def _read_settings(file: Path) -> Settings | None:
    record = read_record(file)
    if record is None:
        return None
    texts: dict[str, Any] = {
        one.name: record.get(one.name, str, one.default)
        for one in fields(Settings)
        if isinstance(one.default, str)
    }
    return Settings(
        **texts,
        guests=tuple(record.items("guests", str)) if "guests" in record else None,
        quota_mb=record.number("quota_mb", 0, math.inf, default=0.0),
    )
