"""Joins a broker that somebody else runs."""

import secrets
from dataclasses import replace

from broker_server.access import SERVER_USER
from broker_server.broker.login import Login
from broker_server.broker.mosquitto import WORKER_USERS
from broker_server.home import ServerHome
from edge_sdk import InputError
from edge_sdk.mqtt import FleetUrl, TlsFiles


class ExternalBroker:
    """Uses the URL's credentials or, lacking any, those of `broker-server mosquitto`."""

    def __init__(
        self, home: ServerHome, url: FleetUrl, tls: TlsFiles, *, slot: int, shared: bool
    ) -> None:
        password = home.settings().mosquitto_password
        if password and not url.username:
            # That Mosquitto allows one connection a user, so each worker needs its own.
            if slot >= len(WORKER_USERS):
                raise InputError(
                    f"{len(WORKER_USERS)} workers use this home's Mosquitto accounts already. "
                    "Give further ones credentials of their own in --broker."
                )
            url = replace(url, username=WORKER_USERS[slot], password=password)
        if tls and not url.uses_tls:
            raise InputError(f"Certificates need an mqtts:// or wss:// URL, not {url.scheme}://.")
        context = tls.client_context() if url.uses_tls else None
        self._login = Login(url, f"{SERVER_USER}-{secrets.token_hex(6)}", context, shared)

    def login(self) -> Login:
        return self._login
