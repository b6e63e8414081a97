"""A private PostgreSQL and Mosquitto on loopback, from the system's packages."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

_START_S = 60


def find_program(name: str) -> str | None:
    """Debian keeps both servers off an ordinary user's PATH."""
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, versions)]
    return shutil.which(name, path=os.pathsep.join(folders))


def free_port() -> int:
    """One below those that the system hands out, so that no connection takes it meanwhile."""
    while True:
        port = 20_000 + secrets.randbelow(12_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    """A new cluster with PostgreSQL's default settings but for these, deleted on `close`."""

    def __init__(self, *settings: str) -> None:
        self._settings = [f"--{one}" for one in settings]
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="edge-fewshot-postgres-"))
        self.password = secrets.token_hex(8)
        self._running: dict[str, Any] = {"cwd": self._folder}
        (self._folder / "password").write_text(self.password)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            self._running["user"] = "nobody"
            shutil.chown(self._folder, "nobody")
        options = ["--username=fleet", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        command = [_program("initdb"), "data", "--encoding=UTF8", "--locale=C", *options]
        subprocess.run(command, check=True, capture_output=True, **self._running)
        self.start()

    def start(self) -> None:
        command = [_program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port)]
        self.process = subprocess.Popen(
            [*command, "-k", "", *self._settings], stderr=subprocess.DEVNULL, **self._running
        )
        _wait_for(self.process, self._accepts)

    def crash(self) -> None:
        """Stop without a checkpoint, so that the next start has to replay the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def url(self, name: str) -> str:
        return f"postgresql://fleet:{self.password}@127.0.0.1:{self.port}/{name}"

    def run(self, statement: str) -> None:
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, options: str = "") -> str:
        name = f"fleet_{secrets.token_hex(4)}"
        self.run(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def close(self) -> None:
        self.crash()
        shutil.rmtree(self._folder)

    def _accepts(self) -> bool:
        import psycopg

        try:
            self.run("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True


def start_mosquitto(configuration: Path, port: int) -> psutil.Popen:
    command = [_program("mosquitto"), "-c", str(configuration)]
    process = psutil.Popen(command, stderr=subprocess.DEVNULL)
    _wait_for(process, lambda: is_listening(port))
    return process


def _program(name: str) -> str:
    if program := find_program(name):
        return program
    raise SystemExit(f"This needs {name}. On Debian: apt-get install mosquitto postgresql")


def _wait_for(process: "subprocess.Popen[bytes] | psutil.Popen", ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _START_S
    while not ready():
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            raise RuntimeError(f"{process.args!r} did not start.")
        time.sleep(0.02)
