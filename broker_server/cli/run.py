"""`broker-server run`."""

import gc
import logging
import os
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from broker_server.cli.listening import ListeningOptions, choose_listeners, choose_topics
from broker_server.cli.options import (
    DATABASE_VARIABLE,
    AnyHome,
    PublicUrlOption,
    open_database,
    remember_public_url,
)
from broker_server.merging.limits import BROADCAST_RATE, DEFAULT_QUOTA_MB, EMBEDDED_BROADCAST_RATE
from edge_sdk import EdgeError
from edge_sdk.cli.console import (
    FILE,
    UsageError,
    above_zero,
    command,
    keep,
    log_as_a_service,
    say,
    stop_signal,
)
from edge_sdk.mqtt import FleetUrl, TlsFiles
from edge_sdk.protocol import Topics

if TYPE_CHECKING:
    from broker_server.broker.embedded import EmbeddedBroker, Listener
    from broker_server.broker.refusals import Refusals
    from broker_server.database import Database
    from broker_server.home import ServerHome
    from broker_server.vitals import Vitals

_OBJECTS_BETWEEN_COLLECTIONS = 50_000

log = logging.getLogger(__name__)


@command()
def run(
    *,
    listening: ListeningOptions,
    require_credentials: Annotated[
        bool, Option("--require-credentials", help="Demand them on loopback too. It is remembered.")
    ] = False,
    allow_anonymous: Annotated[
        bool,
        Option(
            "--allow-anonymous",
            help="Let any program on this machine join again, "
            "as a revoked device could by a new name.",
        ),
    ] = False,
    public_url: PublicUrlOption = None,
    broker: Annotated[
        str | None,
        Option(
            metavar="URL",
            envvar="BROKER_SERVER_BROKER",
            help="Join this broker, instead of starting one. "
            "--cert-file is then a client certificate.",
        ),
    ] = None,
    ca_file: Annotated[
        Path | None, Option(click_type=FILE, help="With --broker: the certificate of a private CA.")
    ] = None,
    database: Annotated[
        str | None,
        Option(
            metavar="URL",
            envvar=DATABASE_VARIABLE,
            help="A postgresql:// or sqlite:// URL. It is remembered.  "
            "[default: SQLite, in the home]",
        ),
    ] = None,
    http: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Serve the dashboard, /healthz and /metrics there."),
    ] = None,
    quota_mb: Annotated[
        float | None,
        Option(
            click_type=above_zero(1e9),
            metavar="MB",
            help="What one device may store here. It is remembered.  "
            f"[default: {DEFAULT_QUOTA_MB:g}]",
        ),
    ] = None,
    broadcast_rate: Annotated[
        float | None,
        Option(
            min=1,
            max=1e9,
            metavar="N",
            help="Deliveries a second, of 5 KB each, that announcements may cost the broker.  "
            f"[default: {EMBEDDED_BROADCAST_RATE:g}, or {BROADCAST_RATE:g} with --broker]",
        ),
    ] = None,
    home: AnyHome,
) -> None:
    """Serve the fleet until stopped.

    With no options this starts a broker on loopback, which any program on this machine may join
    until a device is revoked. Off loopback it demands TLS, and credentials from `enroll`. A home
    that has demanded credentials goes on doing so.

    \b
    Examples:
      broker-server run
      broker-server run --listen 0.0.0.0:8883 --cert-file cert.pem --key-file key.pem
      broker-server run --http 127.0.0.1:8080
      broker-server run --broker mqtt://127.0.0.1:1883 --database postgresql:///fleet
    """
    from broker_server.access import Access
    from broker_server.admin.moving import serving
    from broker_server.admin.revocations import following_revocations
    from broker_server.broker.external import ExternalBroker
    from broker_server.broker.guests import settle_guests
    from broker_server.broker.refusals import Refusals
    from broker_server.database import Database
    from broker_server.home import ANYONE
    from broker_server.plan.plans import Plans
    from broker_server.rounds.coordinator import Coordinator
    from broker_server.server import Server
    from broker_server.vitals import Vitals
    from broker_server.worker import Worker

    admission = listening.allow_plaintext or require_credentials or allow_anonymous
    if broker and (listening.listen or listening.listen_websockets or admission):
        raise UsageError("With --broker, that broker's own settings decide who may connect.")
    if ca_file and not broker:
        raise UsageError("--ca-file goes with --broker.")
    log_as_a_service("broker_server", "edge_sdk.web")
    stop, tls = stop_signal(), TlsFiles(ca_file, listening.cert_file, listening.key_file)
    Database.wait_for(home, database or os.environ.get(DATABASE_VARIABLE), stop)
    merge_database, access = open_database(home, database), Access(home.access)
    slot = keep(serving(home, merge_database))
    keep(following_revocations(home, merge_database))
    vitals = Vitals()
    source: EmbeddedBroker | ExternalBroker
    if broker:
        url = FleetUrl.parse(broker, is_typed=True)
        url = replace(url, topics=choose_topics(home, listening.fleet, url.topics))
        source = ExternalBroker(home, url, tls, slot=slot, shared=merge_database.shared)
        closed = bool(source.login().url.username)
    else:
        listeners = choose_listeners(listening, tls)
        topics = choose_topics(home, listening.fleet)
        refusals = Refusals(home, merge_database, vitals)
        source = keep(
            closing(_embedded(home, listeners, topics, tls, require_credentials, refusals))
        )
        closed = not source.allows_anonymous
    if closed and allow_anonymous:
        raise UsageError("--allow-anonymous is for loopback, without --require-credentials.")
    remember_public_url(home, public_url)
    settle_guests(
        home, merge_database, allowed=allow_anonymous if closed or allow_anonymous else None
    )
    settings = home.remember(quota_mb=quota_mb) if quota_mb else home.settings()
    page = keep(_dashboard(home, merge_database, vitals, http)) if http else None

    def on_ready() -> None:
        if isinstance(source, ExternalBroker):
            urls, hint = [replace(url, username=None, password=None)], ""
        else:
            urls = [listener.url(topics) for listener in source.listeners]
            is_open = settings.guests == ANYONE and not settings.tunnelled
            is_open &= not all(listener.websockets for listener in source.listeners)
            hint = "" if is_open else "; new devices need `broker-server enroll`"
        home.remember(url=str(urls[0]))
        log.info("Worker %d of %s merges into %s.", slot + 1, home.path, merge_database.name)
        say(f"broker-server is ready on {' and '.join(map(str, urls))}{hint}")
        if page:
            log.info("The dashboard is at %s (`broker-server dashboard` signs you in).", page)

    worker = Worker(
        merge_database,
        Plans(home, merge_database),
        access,
        rounds=Coordinator.of(home),
        quota_mb=settings.quota_mb or DEFAULT_QUOTA_MB,
        broadcast_rate=broadcast_rate or (BROADCAST_RATE if broker else EMBEDDED_BROADCAST_RATE),
    )
    # A group of requests makes so many objects that collecting would take a tenth of the time.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    Server(worker, source, vitals).run(stop, on_ready)
    log.info("Stopped.")


def _dashboard(
    home: "ServerHome", database: "Database", vitals: "Vitals", address: str
) -> AbstractContextManager[str]:
    from broker_server.broker.embedded import Listener
    from broker_server.dashboard import serve_dashboard

    at = Listener.parse(address)
    return serve_dashboard(home, database, vitals, host=at.host, port=at.port)


def _embedded(
    home: "ServerHome",
    listeners: list["Listener"],
    topics: Topics,
    tls: TlsFiles,
    strict: bool,
    refusals: "Refusals",
) -> "EmbeddedBroker":
    from filelock import Timeout

    from broker_server.broker.embedded import EmbeddedBroker

    try:
        keep(home.lock("embedded", timeout_s=0))
    except Timeout:
        raise EdgeError(f"A server is running in {home.path} already.") from None
    return EmbeddedBroker(
        home, listeners, topics, tls, require_credentials=strict, on_refusals=refusals.note
    )
