"""`broker-server mosquitto`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from broker_server.cli.listening import ListeningOptions, choose_listeners, choose_topics
from broker_server.cli.options import AnyHome, record
from edge_sdk.cli.console import FILE, FOLDER, UsageError, command, say
from edge_sdk.mqtt import TlsFiles


@command()
def mosquitto(
    *,
    output: Annotated[
        Path, Option("--output", "-o", click_type=FOLDER, help="The folder to write to.")
    ],
    listening: ListeningOptions,
    ca_file: Annotated[
        Path | None, Option(click_type=FILE, help="Demand client certificates from this CA.")
    ] = None,
    home: AnyHome,
) -> None:
    """Write Mosquitto's configuration, passwords and rules.

    From then on `enroll` and `revoke` keep the passwords current, and `run --broker` logs in
    without credentials in its URL.

    \b
    Example:
      broker-server mosquitto --output mosquitto/
    """
    from broker_server.broker.mosquitto import write_configuration

    if ca_file and not listening.cert_file:
        raise UsageError("Client certificates need TLS: add --cert-file and --key-file.")
    tls = TlsFiles(ca_file, listening.cert_file, listening.key_file)
    topics = choose_topics(home, listening.fleet)
    listeners = choose_listeners(listening, tls)
    with home.changing("access"):
        file = write_configuration(home, output, listeners, topics, tls)
    record(home, f"Wrote {file}.")
    say(f"Wrote {file}. Start the broker, then the server:")
    say(f"  mosquitto -c {file}")
    say(f"  broker-server run --broker {listeners[0].url(topics)}")
