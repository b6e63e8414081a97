"""The addresses and the fleet's name, which `run` and `mosquitto` take alike."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edge_sdk.cli.console import FILE, From, KeyFileOption
from edge_sdk.mqtt import FleetUrl, TlsFiles
from edge_sdk.protocol import Topics

if TYPE_CHECKING:
    from broker_server.broker.embedded import Listener
    from broker_server.home import ServerHome


@dataclass(frozen=True)
class Listening:
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="For MQTT.  [default: 127.0.0.1:1883]")
    ] = None
    listen_websockets: Annotated[
        str | None, Option(metavar="HOST:PORT", help="For MQTT over WebSockets.")
    ] = None
    fleet: Annotated[
        str | None, Option(metavar="NAME", help="The fleet's name.  [default: as last time]")
    ] = None
    cert_file: Annotated[
        Path | None, Option(click_type=FILE, help="A PEM certificate, which switches TLS on.")
    ] = None
    key_file: KeyFileOption = None
    allow_plaintext: Annotated[
        bool, Option("--allow-plaintext", help="Listen off loopback without TLS.")
    ] = False


ListeningOptions = Annotated[Listening, From(Listening)]


def choose_topics(home: "ServerHome", fleet: str | None, in_url: Topics | None = None) -> Topics:
    """Those of the URL if it names any, or else last time's."""
    topics = in_url if in_url and in_url != Topics() else FleetUrl.parse(home.settings().url).topics
    return replace(topics, fleet=fleet or topics.fleet)


def choose_listeners(listening: Listening, tls: TlsFiles) -> list["Listener"]:
    from broker_server.broker.embedded import Listener, check_exposure

    if tls:
        tls.server_context()
    listen, websockets, listeners = listening.listen, listening.listen_websockets, []
    if listen or not websockets:
        default = f"127.0.0.1:{8883 if tls else 1883}"
        listeners.append(Listener.parse(listen or default, tls=bool(tls)))
    if websockets:
        listeners.append(Listener.parse(websockets, tls=bool(tls), websockets=True))
    check_exposure(listeners, allow_plaintext=listening.allow_plaintext)
    return listeners
