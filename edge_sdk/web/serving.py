"""Puts the server together."""

import ssl
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from flask import Flask
from werkzeug import Response

from edge_sdk.base.files import locking
from edge_sdk.base.json_files import read_record, write_record
from edge_sdk.camera.sources import Source
from edge_sdk.device import Device, parts_of, readiness_of
from edge_sdk.errors import EdgeError, InputError, StorageError
from edge_sdk.store.layout import Home
from edge_sdk.web.api import Api
from edge_sdk.web.common.guard import TOKEN_FILE, Guard, read_token
from edge_sdk.web.common.listening import Limits, hosting
from edge_sdk.web.common.shell import make_shell
from edge_sdk.web.common.tickets import Tickets
from edge_sdk.web.filming import Lens
from edge_sdk.web.inbox import Inbox
from edge_sdk.web.lanes import SIZES, Lane
from edge_sdk.web.openapi import document
from edge_sdk.web.page import Page
from edge_sdk.web.preparing import Preparation
from edge_sdk.web.requests import MAX_BODY_BYTES, MAX_QUERY_BYTES
from edge_sdk.web.routing import ASKER, TEACHER, add_routes, as_json, explain
from edge_sdk.web.watching import InboxWatcher

TOKEN_VARIABLE, ASK_TOKEN_VARIABLE = "EDGE_SDK_HTTP_TOKEN", "EDGE_SDK_HTTP_ASK_TOKEN"
ASK_TOKEN_FILE = "http-ask-token"
_ADDRESS_FILE = "http.json"
# More than the lanes can hold, so that one is always free to refuse, or to answer what is quick.
_LIMITS = Limits(sum(most for _, most in SIZES.values()) + 8, MAX_QUERY_BYTES, MAX_BODY_BYTES)
_START_S = 30.0


@contextmanager
def serving(
    device: Device,
    address: tuple[str, int],
    *,
    flag: str,
    source: Source | None = None,
    tls: ssl.SSLContext | None = None,
) -> Iterator[str]:
    """Serve and sync from background threads until the block ends. Yields the page's URL.

    An encoder that the home has is started first. One that must be downloaded follows.
    """
    parts, lens = parts_of(device), Lens(source) if source else None
    home, inbox, preparation = parts.encoders.home, Inbox(device), Preparation(device)
    guard = Guard(_find_tokens(home), Tickets(home.tickets))
    with ExitStack() as stack:
        lanes = {name: stack.enter_context(closing(Lane(name))) for name in SIZES}
        app, api = _make_app(device, guard, preparation), Api(device, inbox, preparation)
        for routes in (api, Page(device, api, inbox, preparation, lens)):
            add_routes(app, routes, lanes)
        served = hosting(app, address, _LIMITS, flag=flag, knows=guard.knows, tls=tls)
        url = stack.enter_context(served)
        for helper in (preparation, InboxWatcher(home, inbox, lens, preparation.ready)):
            helper.start()
            stack.callback(helper.close)
        if lens and lens.source.kind == "camera" and sys.platform == "darwin":
            with suppress(EdgeError):  # There, a camera is first opened on the main thread.
                lens.frame()
        if lens:
            stack.callback(lens.close)  # First, since others may be waiting for a frame.
        parts.sync_service.resume()  # It stands by until the home joins a fleet.
        if parts.encoders.name_for(readiness_of(device).space()):
            preparation.await_first_try(_START_S)
        with suppress(OSError):  # A read-only home answers all the same.
            write_record(home.path / _ADDRESS_FILE, url=url)
        yield url


def sign_in_link(home: Home, url: str | None) -> str:
    """To the page at `url`, or where this home was last served."""
    if url is None:
        if not (record := read_record(home.path / _ADDRESS_FILE)):
            raise InputError(f"{home.path} has never been served. Start `edge-sdk serve` first.")
        url = record.get("url", str)
    return Tickets(home.tickets).link(url)


def _find_tokens(home: Home) -> dict[str, str]:
    with ExitStack() as stack:
        with suppress(StorageError):  # In a read-only home, nobody else makes one either.
            stack.enter_context(locking(home.path / "token.lock", "making the tokens"))
        teaching = read_token(TOKEN_VARIABLE, home.path / TOKEN_FILE, "The token")
        asking = read_token(ASK_TOKEN_VARIABLE, home.path / ASK_TOKEN_FILE, "The asking token")
    if teaching == asking:
        raise InputError("The asking token is the same as the other, so it could teach too.")
    return {TEACHER: teaching, ASKER: asking}


def _make_app(device: Device, guard: Guard, preparation: Preparation) -> Flask:
    app = make_shell(__name__, guard)
    app.register_error_handler(Exception, explain)

    @app.get("/openapi.json")
    def openapi() -> Response:
        return as_json(document())

    @app.get("/healthz")
    def healthz() -> Response:
        """Open to all, so it names no cause."""
        with suppress(EdgeError):
            readiness_of(device).generation()
            if not preparation.trouble:
                return Response("ok\n", mimetype="text/plain")
        return Response("not serving\n", 503, mimetype="text/plain")

    return app
