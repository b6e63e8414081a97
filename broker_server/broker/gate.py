"""The embedded broker's rules: who gets in, and which topics are theirs."""

import hmac
from dataclasses import dataclass, field

from broker_server.access import SERVER_USER, Access, Enrolment
from broker_server.home import ANYONE, ServerHome
from edge_sdk import EdgeError
from edge_sdk.protocol import Topics, is_name


@dataclass(frozen=True)
class Pass:
    name: str
    enrolment: Enrolment | None = None


@dataclass(frozen=True)
class Gate:
    home: ServerHome
    topics: Topics
    allow_anonymous: bool
    server_secret: str = field(repr=False)

    def admit(
        self, client_id: str, username: str | None, password: str | None, *, foreign: bool = False
    ) -> Pass | None:
        """With credentials, the user is the device's name; without, the client id is.

        A `foreign` client needs them even where others do not.
        """
        if username == SERVER_USER:
            given = (password or "").encode(errors="replace")
            return (
                Pass(SERVER_USER)
                if hmac.compare_digest(given, self.server_secret.encode())
                else None
            )
        name = username or client_id
        try:
            enrolment = Access(self.home.access).find(name)
            anonymous = not (username or enrolment or foreign) and self._is_guest(name)
        except (EdgeError, OSError):
            return None
        if username:
            return (
                Pass(name, enrolment) if enrolment and enrolment.accepts(password or "") else None
            )
        return Pass(name) if anonymous and is_name(name) else None

    def still_admits(self, held: Pass) -> bool:
        """False once the device is revoked, has another secret, or needs one."""
        try:
            unchanged = Access(self.home.access).find(held.name) == held.enrolment
            anonymous = held.enrolment is None and held.name != SERVER_USER
            return unchanged and (not anonymous or self._is_guest(held.name))
        except (EdgeError, OSError):
            return False

    def _is_guest(self, name: str) -> bool:
        if not self.allow_anonymous or (settings := self.home.settings()).tunnelled:
            return False
        if settings.guests is None:  # The settings are lost.
            return not any(self.home.access.glob("*.json"))
        return settings.guests == ANYONE or name in settings.guests

    def may_write(self, name: str, topic: str) -> bool:
        return name == SERVER_USER or topic == self.topics.up(name)

    def may_read(self, name: str, topic_filter: str) -> bool:
        if name == SERVER_USER:
            return topic_filter == self.topics.up("+")
        space = topic_filter.rpartition("/")[2]
        is_head = topic_filter == self.topics.head(space) and (space == "+" or is_name(space))
        return is_head or topic_filter == self.topics.down(name)
