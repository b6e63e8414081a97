"""A fleet's MQTT topics, and the names that may stand in them."""

import re
from dataclasses import dataclass

from edge_sdk.errors import InputError

DEFAULT_PREFIX = "edge-fewshot"
DEFAULT_FLEET = "default"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


def is_name(text: str) -> bool:
    """Whether the text means nothing but itself in a topic, a URL, a path and an ACL file."""
    return _NAME.fullmatch(text) is not None


def check_name(text: str, what: str) -> str:
    if not is_name(text):
        raise InputError(
            f"{text[:80]!r} cannot be a {what}. Use up to 64 ASCII letters, digits, "
            "dots, dashes and underscores, starting with a letter or a digit."
        )
    return text


@dataclass(frozen=True)
class Topics:
    fleet: str = DEFAULT_FLEET
    prefix: str = DEFAULT_PREFIX

    def __post_init__(self) -> None:
        check_name(self.fleet, "fleet's name")
        for level in self.prefix.split("/"):
            check_name(level, "level of the topic prefix")

    def up(self, device: str) -> str:
        return f"{self.prefix}/v1/{self.fleet}/up/{device}"

    def down(self, device: str) -> str:
        return f"{self.prefix}/v1/{self.fleet}/down/{device}"

    def head(self, space: str) -> str:
        return f"{self.prefix}/v1/{self.fleet}/head/{space}"

    def sender(self, topic: str) -> str | None:
        """The device whose `up` topic this is."""
        name = topic.rpartition("/")[2]
        return name if is_name(name) and topic == self.up(name) else None
