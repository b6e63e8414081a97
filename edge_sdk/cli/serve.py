"""`edge-sdk serve` and `link`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_sdk.base.deadlines import patiently
from edge_sdk.base.extras import require_extra
from edge_sdk.base.text.values import host_and_port
from edge_sdk.cli.console import (
    FILE,
    KeyFileOption,
    command,
    keep_stdout_private,
    log_as_a_service,
    note,
    say,
    stop_signal,
    warn,
)
from edge_sdk.cli.options import CheckedHome, LearningDevice
from edge_sdk.mqtt.tls import TlsFiles
from edge_sdk.mqtt.url import is_loopback


@command()
def serve(
    *,
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Where to listen. 0.0.0.0 lets other machines in.")
    ] = "127.0.0.1:8765",
    source: Annotated[
        str | None,
        Option(
            metavar="CAMERA",
            envvar="EDGE_SDK_SOURCE",
            show_envvar=False,
            help="This device's camera, for the page: an index, an address or a video file.",
        ),
    ] = None,
    open_page: Annotated[bool, Option("--open", help="Open the page in a browser.")] = False,
    cert_file: Annotated[
        Path | None, Option(click_type=FILE, help="A PEM certificate, which switches TLS on.")
    ] = None,
    key_file: KeyFileOption = None,
    device: LearningDevice,
) -> None:
    """Serve the HTTP API and the teaching page.

    A joined device syncs meanwhile. Programs send the token in $EDGE_SDK_HTTP_TOKEN, or else in
    the home's file http-token. The one in $EDGE_SDK_HTTP_ASK_TOKEN or http-ask-token cannot teach.

    \b
    Examples:
      edge-sdk serve --open
      edge-sdk serve --source 0 --listen 0.0.0.0:8765 --cert-file cert.pem --key-file key.pem
    """
    require_extra("web", "flask", "waitress")
    from edge_sdk.camera.sources import Source
    from edge_sdk.device import parts_of
    from edge_sdk.web.serving import serving, sign_in_link

    address, files = host_and_port(listen, "127.0.0.1:8765"), TlsFiles(None, cert_file, key_file)
    tls, camera = files.server_context() if files else None, None
    if source is not None:
        require_extra("camera", "cv2")
        camera = Source.parse(source)
    if not (tls or is_loopback(address[0])):
        warn(
            "Without --cert-file, tokens and pictures cross the network unencrypted, and browsers "
            "on other machines offer their photo picker but no live camera."
        )
    log_as_a_service("edge_sdk")
    stop, home = stop_signal(), parts_of(device).encoders.home
    with serving(device, address, flag="--listen", source=camera, tls=tls) as url:
        say(f"The device is ready at {url}")
        if sys.stdout and sys.stdout.isatty():  # A log is no place for a secret.
            say(f"This link signs a browser in, once: {sign_in_link(home, url)}")
        if open_page:
            _open(sign_in_link(home, url))
        patiently(stop.wait)


@command()
def link(url: Annotated[str | None, Argument()] = None, *, home: CheckedHome) -> None:
    """Print a link that signs a browser in to the teaching page.

    URL is where the browser reaches it, if that is not the address that `serve` printed.

    \b
    Examples:
      edge-sdk link
      edge-sdk link https://192.168.1.20:8765/
    """
    require_extra("web", "flask", "waitress")
    from edge_sdk.store.layout import Home
    from edge_sdk.web.common.tickets import VALID_S
    from edge_sdk.web.serving import sign_in_link

    made = sign_in_link(Home.create(home), url)
    keep_stdout_private()
    say(made)
    note(f"It works once, within {VALID_S // 60} minutes.")


def _open(link: str) -> None:
    """From a thread, since a browser may keep whoever started it waiting."""
    import threading
    import webbrowser

    def try_to_open() -> None:
        if not webbrowser.open(link):
            warn("No browser could be opened. `edge-sdk link` prints a link for one.")

    threading.Thread(target=try_to_open, daemon=True).start()
