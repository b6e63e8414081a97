"""Where `watch --publish` sends a change, and what goes with it for a hub that keeps state."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode

from edge_sdk.base.json_files import dumps
from edge_sdk.base.text import values
from edge_sdk.base.text.addresses import ESCAPES, split_url
from edge_sdk.camera.events import Event, Report
from edge_sdk.camera.resting import Verdict
from edge_sdk.camera.watching import Change, Count
from edge_sdk.errors import InputError
from edge_sdk.mqtt.url import FleetUrl

VERSION = 1
ONLINE, OFFLINE = b"online", b"offline"
_DISCOVERY_PREFIX = "homeassistant"
_FORM = (
    "The URL to publish to looks like mqtts://user:password@host:8883/some/topic, with mqtt, "
    "mqtts, ws or wss. " + ESCAPES
)
_OPTIONS = "Its options are ?retain=1, ?discovery=1 and, for WebSockets, ?path=."
_ATTRIBUTES = {
    Change: ("score", "reason", "details", "retired"),
    Verdict: ("label", "score", "threshold", "reason", "details"),
    Count: ("counts",),
}


class Message(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = False


@dataclass(frozen=True)
class Destination:
    broker: FleetUrl
    topic: str
    retain: bool = False
    discovery: str | None = None
    """Home Assistant's prefix."""

    @classmethod
    def parse(cls, text: str) -> "Destination":
        # No message here quotes the text, or chains an error that does: it may hold a password.
        try:
            parts = split_url(text.strip().strip("\"'"))
            options = dict(parse_qsl(parts.query, keep_blank_values=True))
            rest = urlencode({name: options[name] for name in options.keys() & {"path", "prefix"}})
            broker = FleetUrl.parse(parts._replace(path="", query=rest).geturl())
        except ValueError:
            raise InputError(_FORM) from None
        topic = unquote(parts.path.removeprefix("/"))
        if not topic or "@" in parts.path + parts.query:
            raise InputError(_FORM)
        try:
            discovery = _prefix_of(options.get("discovery", "0"))
            retain = values.flag(options.get("retain", "0")) or bool(discovery)
        except InputError:
            raise InputError(f"The URL to publish to has a wrong value. {_OPTIONS}") from None
        if options.keys() - {"retain", "discovery", "path", "prefix"}:
            raise InputError(f"The URL to publish to has an unknown option. {_OPTIONS}")
        for one in (topic, discovery or ""):
            if set(one) & set("+#") or one.startswith("$") or not one.isprintable():
                raise InputError("A topic to publish on has no + or #, and does not begin with $.")
        return cls(broker, topic, retain, discovery)

    @property
    def id(self) -> str:
        """The same at every start."""
        return _hash_of(self.topic)

    @property
    def availability(self) -> str:
        return f"{self.topic}/availability"

    def messages(self, event: Event) -> Iterator[Message]:
        """The availability comes last, so that no earlier run's state passes for the present."""
        report, payload = event.report, encode(event)
        zone = getattr(report, "zone", None)
        state = self.topic if zone is None else f"{self.topic}/zones/{_level_of(zone)}"
        if self.discovery:
            yield from self._entities(report, zone, state)
        yield Message(self.topic, payload, self.retain and zone is None)
        if self.retain:
            yield from [] if zone is None else [Message(state, payload, retain=True)]
            yield Message(self.availability, ONLINE if report.connected else OFFLINE, retain=True)

    def _entities(self, report: Report, zone: str | None, state: str) -> Iterator[Message]:
        """For Home Assistant. A class that is counted gets its entity when it is first seen."""
        fields = ", ".join(f"'{key}': value_json.{key}" for key in _ATTRIBUTES[type(report)])
        attributes = {
            "json_attributes_topic": state,
            "json_attributes_template": f"{{{{ {{{fields}}} | tojson }}}}",
        }

        def sensor(key: str, name: str, value: str, **more: object) -> Message:
            device, id_ = f"edge_fewshot_{self.id}", _hash_of(key)
            config = {
                "name": name,
                "unique_id": f"{device}_{id_}",
                "state_topic": state,
                "value_template": f"{{{{ {value} }}}}",
                "availability_topic": self.availability,
                "device": {"identifiers": [device], "name": self.topic, "model": "edge-sdk watch"},
                "origin": {"name": "edge-fewshot"},
                **more,
            }
            topic = f"{self.discovery}/sensor/{device}/{id_}/config"
            return Message(topic, dumps(config).encode(), retain=True)

        if isinstance(report, Count):
            counting = {"state_class": "measurement"}
            total = "value_json.counts.values() | sum"
            yield sensor("total", "Objects", total, **counting, **attributes)
            for label in report.counts:
                count = f"value_json.counts.get({_literal(label)}, 0)"
                yield sensor(f"count {label}", label, count, **counting)
        elif isinstance(report, Verdict):
            key, name = f"verdict {zone}", f"{zone} verdict" if zone else "Verdict"
            yield sensor(key, name, "value_json.verdict", force_update=True, **attributes)
        else:
            answer = "value_json.label or value_json.reason"
            yield sensor(f"answer {zone}", zone or "Answer", answer, **attributes)


def encode(event: Event) -> bytes:
    return dumps({"v": VERSION, **event.record()}).encode()


def _prefix_of(text: str) -> str | None:
    try:
        return _DISCOVERY_PREFIX if values.flag(text) else None
    except InputError:
        return text


def _level_of(name: str) -> str:
    """One level of a topic, in which no character has a meaning."""
    return "".join(
        "".join(f"%{byte:02X}" for byte in char.encode())
        if char in "/+#%" or not char.isprintable()
        else char
        for char in name
    )


def _literal(text: str) -> str:
    """For a template, which could otherwise be made to run what a label says."""
    return "'" + re.sub(r"[^A-Za-z0-9 ]", lambda char: f"\\U{ord(char[0]):08x}", text) + "'"


def _hash_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
