"""Where a fleet's broker is: `mqtts://user:password@host:port/fleet`."""

import ipaddress
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, quote, unquote, urlencode

from edge_sdk.base.text.addresses import ESCAPES, split_url
from edge_sdk.errors import InputError
from edge_sdk.protocol.topics import DEFAULT_FLEET, DEFAULT_PREFIX, Topics

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
MAX_URL_LENGTH = 8192
_DEFAULT_PATH = "/mqtt"
_FORM = (
    "A fleet's URL looks like mqtts://user:password@host:8883/fleet, with mqtt, mqtts, ws or wss. "
    + ESCAPES
)
# What brokers usually call their WebSocket's path, and nobody calls a fleet.
_PATHS = "mqtt", "ws", "wss", "websocket"


@dataclass(frozen=True)
class FleetUrl:
    """`str` and `repr` leave the password out; `with_password` does not."""

    scheme: str
    host: str
    port: int
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    topics: Topics = field(default_factory=Topics)
    websocket_path: str = _DEFAULT_PATH

    @classmethod
    def parse(cls, text: str, *, is_typed: bool = False) -> "FleetUrl":
        """One that `is_typed`, and not stored, is refused if it probably means something else."""
        # No message here quotes the text, or chains an error that does: it may hold a password.
        if len(text) > MAX_URL_LENGTH:
            raise InputError(f"The URL is longer than {MAX_URL_LENGTH:,} characters.")
        text = text.strip().strip("\"'")
        if not text:
            raise InputError(f"The URL is empty. {_FORM}")
        try:
            parts = split_url(text)
            port = parts.port
            (parts.hostname or "").encode("idna")
        except ValueError:
            raise InputError(f"The URL's host or port is not valid. {_FORM}") from None
        if parts.scheme not in DEFAULT_PORTS or not parts.hostname or len(text.split()) > 1:
            raise InputError(_FORM)
        options = dict(parse_qsl(parts.query, keep_blank_values=True))
        if parts.fragment or "@" in parts.path + parts.query or set(options) - {"prefix", "path"}:
            raise InputError(f"{_FORM} The only options are ?prefix= and ?path=.")
        place = parts.path.strip("/")
        looks_like_a_path = "path" not in options and (place.lower() in _PATHS or "/" in place)
        if is_typed and parts.scheme in ("ws", "wss") and looks_like_a_path:
            raise InputError(
                "What follows the host is the fleet's name, not the WebSocket's path. Give that as "
                f"?path=/PATH, or leave it out if it is {_DEFAULT_PATH}."
            )
        return cls(
            parts.scheme,
            parts.hostname,
            DEFAULT_PORTS[parts.scheme] if port is None else port,
            unquote(parts.username) if parts.username else None,
            unquote(parts.password) if parts.password else None,
            Topics(place or DEFAULT_FLEET, options.get("prefix", DEFAULT_PREFIX)),
            options.get("path", _DEFAULT_PATH),
        )

    @property
    def uses_tls(self) -> bool:
        return self.scheme in ("mqtts", "wss")

    @property
    def uses_websockets(self) -> bool:
        return self.scheme in ("ws", "wss")

    @property
    def endpoint(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def with_password(self) -> str:
        login = quote(self.username or "", safe="")
        if self.password:
            login += ":" + quote(self.password, safe="")
        url = f"{self.scheme}://{login + '@' if login else ''}{self.endpoint}"
        if self.topics.fleet != DEFAULT_FLEET:
            url += "/" + self.topics.fleet
        options = {}
        if self.topics.prefix != DEFAULT_PREFIX:
            options["prefix"] = self.topics.prefix
        if self.websocket_path != _DEFAULT_PATH or (
            self.uses_websockets and self.topics.fleet.lower() in _PATHS
        ):
            options["path"] = self.websocket_path
        return f"{url}?{urlencode(options, safe='/')}" if options else url

    def __str__(self) -> str:
        return replace(self, password=None).with_password()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
