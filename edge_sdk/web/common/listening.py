"""Runs an app under waitress, from background threads."""

import json
import logging
import selectors
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from waitress import utilities, wasyncore
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.server import create_server
from waitress.task import ErrorTask

from edge_sdk.errors import EdgeError
from edge_sdk.web.common.guard import HOW_TO_GET_IN

# A page holds several. Many more would push paho's socket past what `select` can watch.
_CONNECTIONS = 400
_SMALL_BYTES = 64 * 1024
_IDLE_S = 30
_STOP_TIMEOUT_S = 2
_DRAIN_S, _MOST_DRAINS = 10.0, 16

Knows = Callable[[str, str, str], bool]
"""As `Guard.knows`."""


class Limits(NamedTuple):
    threads: int = 8
    header_bytes: int = _SMALL_BYTES
    body_bytes: int = _SMALL_BYTES


@contextmanager
def hosting(
    app: Any,
    address: tuple[str, int],
    limits: Limits,
    *,
    flag: str,
    knows: Knows | None = None,
    tls: ssl.SSLContext | None = None,
) -> Iterator[str]:
    """Serve until the block ends, and yield the URL. `flag` is the option that gave the address.

    Only a caller that `knows` admits may send more than a small body.
    """
    with ExitStack() as stack:
        listener = inner = stack.enter_context(_listen(*address, flag))
        url = _url("https" if tls else "http", address[0], listener.getsockname()[1])
        if tls:  # waitress speaks no TLS.
            from edge_sdk.web.common.tls import unwrapping

            inner = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            stack.enter_context(unwrapping(listener, tls, inner.getsockname()))
        channels: dict[int, Any] = {}
        server: Any = create_server(
            app,
            map=channels,
            sockets=[inner],
            url_scheme="https" if tls else "http",
            threads=limits.threads,
            connection_limit=_CONNECTIONS,
            ident="edge-fewshot",
            max_request_header_size=limits.header_bytes,
            max_request_body_size=limits.body_bytes + 1,
            recv_bytes=256 * 1024,
            channel_timeout=_IDLE_S,
            asyncore_use_poll=True,
        )
        server.channel_class = _channel_class(knows, limits)
        # It would warn of every request that has to wait for a thread.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        loop = threading.Thread(target=server.run, name="http", daemon=True)
        loop.start()
        try:
            yield url
        finally:
            server.task_dispatcher.shutdown(timeout=_STOP_TIMEOUT_S)
            # Run by the loop's own thread, which ends once it has no socket left.
            server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
            loop.join(_STOP_TIMEOUT_S)


class _Refusal(utilities.Error):
    """What waitress answers by itself, as JSON."""

    def __init__(self, code: int, reason: str, body: str) -> None:
        super().__init__(body)
        self.code, self.reason = code, reason

    def to_response(self, ident: str | None = None) -> Any:
        kind = {401: "unauthorized", 413: "too-large", 431: "too-large"}.get(self.code, "request")
        headers = [("Content-Type", "application/json")]
        headers += [("WWW-Authenticate", "Bearer")] * (self.code == 401)
        body = json.dumps({"error": self.body, "kind": kind}).encode()
        return f"{self.code} {self.reason}", headers, body


def _channel_class(knows: Knows | None, limits: Limits) -> type[HTTPChannel]:
    draining = threading.BoundedSemaphore(_MOST_DRAINS)

    class Parser(HTTPRequestParser):
        def received(self, data: bytes) -> int:
            had_headers, consumed = self.headers_finished, super().received(data)
            if self.headers_finished and not had_headers and not self._may_upload():
                self.error, self.completed = _Refusal(401, "Unauthorized", HOW_TO_GET_IN), True
            if self.error:
                self.expect_continue = False  # Or waitress would ask for the body all the same.
            return consumed

        def _may_upload(self) -> bool:
            shown = (self.headers.get(name, "") for name in ("AUTHORIZATION", "COOKIE", "HOST"))
            is_small = not self.chunked and self.content_length <= _SMALL_BYTES
            return is_small or knows is None or knows(*shown)

    class Refusing(ErrorTask):
        def execute(self) -> None:
            parsed: Any = self.request
            error = parsed.error
            too_large = f"A request may hold {limits.body_bytes:,} bytes."
            text = too_large if error.code == 413 else error.body
            parsed.error = _Refusal(error.code, error.reason, text)
            if self.channel.socket and draining.acquire(blocking=False):
                arguments = self.channel.socket.dup(), draining
                threading.Thread(target=_drain, args=arguments, daemon=True).start()
            super().execute()

    class Channel(HTTPChannel):
        parser_class = Parser
        error_task_class = Refusing

    return Channel


def _drain(connection: socket.socket, draining: threading.BoundedSemaphore) -> None:
    """Discard the rest of a refused upload. Closing on it would cut the client off unanswered."""
    until = time.monotonic() + _DRAIN_S
    with connection, selectors.DefaultSelector() as waiting, suppress(OSError):
        waiting.register(connection, selectors.EVENT_READ)
        while time.monotonic() < until and waiting.select(1):
            with suppress(BlockingIOError):
                if not connection.recv(2**20):
                    break
    draining.release()


def _listen(host: str, port: int, flag: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        both = host == "::" and socket.has_dualstack_ipv6()
        return socket.create_server((host, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        raise EdgeError(
            f"Cannot serve on {_authority(host, port)}: "
            f"{error.strerror.partition(' (')[0] if error.strerror else error}. "
            f"Give {flag} another address."
        ) from error


def _url(scheme: str, host: str, port: int) -> str:
    name = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return f"{scheme}://{_authority(name, port)}/"


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
