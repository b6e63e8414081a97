"""The addresses and the fleet's name, which `run` and `mosquitto` take alike."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from edge_sdk.cli.options import FILE
from edge_sdk.mqtt.tls import TlsFiles
from edge_sdk.mqtt.url import FleetUrl
from edge_sdk.protocol.topics import Topics

if TYPE_CHECKING:
    from broker_server.broker.embedded import Listener
    from broker_server.home import ServerHome


def listening_options(command: Callable[..., None]) -> Callable[..., None]:
    options: list[Any] = [
        click.option("--listen", metavar="HOST:PORT", help="For MQTT.  [default: 127.0.0.1:1883]"),
        click.option("--listen-websockets", metavar="HOST:PORT", help="For MQTT over WebSockets."),
        click.option("--fleet", metavar="NAME", help="The fleet's name.  [default: as last time]"),
        click.option("--cert-file", type=FILE, help="A PEM certificate, which switches TLS on."),
        click.option("--key-file", type=FILE, help="That certificate's key."),
        click.option("--allow-plaintext", is_flag=True, help="Listen off loopback without TLS."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def choose_topics(home: "ServerHome", fleet: str | None, in_url: Topics | None = None) -> Topics:
    """Those of the URL if it names any, or else last time's."""
    topics = in_url if in_url and in_url != Topics() else FleetUrl.parse(home.settings().url).topics
    return replace(topics, fleet=fleet or topics.fleet)


def choose_listeners(
    listen: str | None, websockets: str | None, tls: TlsFiles, allow_plaintext: bool
) -> list["Listener"]:
    from broker_server.broker.embedded import Listener, check_exposure

    if tls:
        tls.server_context()
    listeners = []
    if listen or not websockets:
        default = f"127.0.0.1:{8883 if tls else 1883}"
        listeners.append(Listener.parse(listen or default, tls=bool(tls)))
    if websockets:
        listeners.append(Listener.parse(websockets, tls=bool(tls), websockets=True))
    check_exposure(listeners, allow_plaintext=allow_plaintext)
    return listeners
