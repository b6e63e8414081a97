"""`broker-server mosquitto`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from broker_server.cli.listening import choose_listeners, choose_topics, listening_options
from broker_server.cli.options import pass_home
from edge_sdk.cli.console import say
from edge_sdk.cli.options import FILE
from edge_sdk.mqtt.tls import TlsFiles

if TYPE_CHECKING:
    from broker_server.home import ServerHome


@click.command()
@click.option(
    "--output",
    "-o",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write to.",
)
@listening_options
@click.option("--ca-file", type=FILE, help="Demand client certificates from this CA.")
@pass_home
def mosquitto(
    home: "ServerHome",
    output: Path,
    listen: str | None,
    listen_websockets: str | None,
    fleet: str | None,
    cert_file: Path | None,
    key_file: Path | None,
    allow_plaintext: bool,
    ca_file: Path | None,
) -> None:
    """Write a Mosquitto configuration, with passwords and access rules.

    From then on `enroll` and `revoke` keep the passwords current, and `run --broker` logs in
    without credentials in its URL.

    \b
    Example:
      broker-server mosquitto --output mosquitto/
    """
    from broker_server.broker.mosquitto import write_configuration

    if ca_file and not cert_file:
        raise click.UsageError("Client certificates need TLS: add --cert-file and --key-file.")
    tls, topics = TlsFiles(ca_file, cert_file, key_file), choose_topics(home, fleet)
    listeners = choose_listeners(listen, listen_websockets, tls, allow_plaintext)
    with home.changing("access"):
        file = write_configuration(home, output, listeners, topics, tls)
    say(f"Wrote {file}. Start the broker, then the server:")
    say(f"  mosquitto -c {file}")
    say(f"  broker-server run --broker {listeners[0].url(topics)}")
