"""Runs the embedded broker in a child process.

Its own process keeps its sockets from pushing paho's descriptors past what `select` can watch.
"""

import json
import logging
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from broker_server.access import SERVER_USER, new_secret
from broker_server.broker.login import Login
from broker_server.broker.tally import Refused
from broker_server.home import ServerHome
from edge_sdk import EdgeError, InputError
from edge_sdk.base import host_and_port
from edge_sdk.mqtt import FleetUrl, TlsFiles, is_loopback
from edge_sdk.protocol import Topics

_LAST_REPORT_S = 5.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listener:
    host: str
    port: int
    tls: bool = False
    websockets: bool = False

    @classmethod
    def parse(cls, text: str, *, tls: bool = False, websockets: bool = False) -> "Listener":
        return cls(*host_and_port(text, "127.0.0.1:1883 or 0.0.0.0:8883"), tls, websockets)

    def url(self, topics: Topics) -> FleetUrl:
        scheme = ("ws" if self.websockets else "mqtt") + ("s" if self.tls else "")
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        return FleetUrl(scheme, host, self.port, topics=topics)


def check_exposure(listeners: list[Listener], *, allow_plaintext: bool) -> None:
    for listener in listeners:
        if not (is_loopback(listener.host) or listener.tls or allow_plaintext):
            raise InputError(
                f"Off loopback, on {listener.host}, passwords would cross the network unencrypted. "
                "Give --cert-file and --key-file for TLS, or accept that with --allow-plaintext."
            )


class EmbeddedBroker:
    def __init__(
        self,
        home: ServerHome,
        listeners: list[Listener],
        topics: Topics,
        tls: TlsFiles,
        *,
        require_credentials: bool,
        on_refusals: Callable[[list[Refused]], None] = lambda _: None,
    ) -> None:
        self.listeners = listeners
        """With their real ports, once the broker has started."""
        self.allows_anonymous = not require_credentials and all(
            is_loopback(listener.host) for listener in listeners
        )
        self._home = home
        self._topics = topics
        self._tls = tls
        self._secret = new_secret()
        self._child: subprocess.Popen[str] | None = None
        self._own_port = 0
        self._on_refusals = on_refusals
        self._listening: threading.Thread | None = None

    def login(self) -> Login:
        if self._child is None or self._child.poll() is not None:
            if self._child:
                log.warning("The embedded broker has died; starting it again.")
            self._start()
        url = FleetUrl("mqtt", "127.0.0.1", self._own_port, SERVER_USER, self._secret, self._topics)
        return Login(url, SERVER_USER)

    def close(self) -> None:
        if self._child:
            with self._child as child:
                child.kill()
                if self._listening:
                    self._listening.join(_LAST_REPORT_S)
            self._child = None

    def _start(self) -> None:
        self.close()
        # The server has a plain port of its own, as a certificate seldom lists the loopback.
        listeners = [*self.listeners, Listener("127.0.0.1", 0)]
        settings = {
            "listeners": [asdict(listener) for listener in listeners],
            "home": self._home.path,
            **asdict(self._topics),
            "allow_anonymous": self.allows_anonymous,
            "secret": self._secret,
            "cert_file": self._tls.cert_file and self._tls.cert_file.absolute(),
            "key_file": self._tls.key_file and self._tls.key_file.absolute(),
        }
        child = self._child = subprocess.Popen(
            [sys.executable, "-m", "broker_server.broker.child"],
            cwd=Path(__file__).parents[2],  # -m imports from there first.
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        assert child.stdin and child.stdout
        child.stdin.write(json.dumps(settings, default=str) + "\n")
        child.stdin.flush()
        answer = json.loads(child.stdout.readline() or '{"error": "The broker did not start."}')
        if "error" in answer:
            self.close()
            raise EdgeError(answer["error"])
        *ports, self._own_port = answer["ports"]
        self.listeners = [
            replace(one, port=port) for one, port in zip(self.listeners, ports, strict=True)
        ]
        self._listening = threading.Thread(
            target=self._hear, args=[child.stdout], name="refusals", daemon=True
        )
        self._listening.start()

    def _hear(self, lines: Iterable[str]) -> None:
        with suppress(ValueError):  # The child was killed in mid-line.
            for line in lines:
                self._on_refusals(list(map(Refused._make, json.loads(line))))
