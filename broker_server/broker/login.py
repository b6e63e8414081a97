"""How the server connects to its broker, whoever runs that."""

import ssl
from dataclasses import dataclass
from typing import Protocol

from edge_sdk.mqtt import FleetUrl


@dataclass(frozen=True)
class Login:
    url: FleetUrl
    client_id: str
    tls: ssl.SSLContext | None = None
    shared: bool = False
    """Share the requests among workers, with an MQTT shared subscription."""


class Broker(Protocol):
    def login(self) -> Login:
        """How to connect now. An embedded broker that has died is started again."""
