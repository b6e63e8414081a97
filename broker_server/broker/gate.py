"""The embedded broker's rules: who gets in, and which topics are theirs."""

import hmac
from dataclasses import dataclass, field

from broker_server.access import SERVER_USER, Access, Enrolment
from edge_sdk.errors import EdgeError
from edge_sdk.protocol.topics import Topics, is_name


@dataclass(frozen=True)
class Pass:
    name: str
    enrolment: Enrolment | None = None


@dataclass(frozen=True)
class Gate:
    access: Access
    topics: Topics
    allow_anonymous: bool
    server_secret: str = field(repr=False)

    def admit(self, client_id: str, username: str | None, password: str | None) -> Pass | None:
        """With credentials, the user is the device's name; without, the client id is."""
        if username == SERVER_USER:
            given = (password or "").encode(errors="replace")
            return (
                Pass(SERVER_USER)
                if hmac.compare_digest(given, self.server_secret.encode())
                else None
            )
        name = username or client_id
        try:
            enrolment = self.access.find(name)
        except (EdgeError, OSError):
            return None
        if username:
            return (
                Pass(name, enrolment) if enrolment and enrolment.accepts(password or "") else None
            )
        return Pass(name) if self.allow_anonymous and is_name(name) and not enrolment else None

    def still_admits(self, held: Pass) -> bool:
        """False once the device is revoked, or enrolled with another secret."""
        try:
            return self.access.find(held.name) == held.enrolment
        except (EdgeError, OSError):
            return False

    def may_write(self, name: str, topic: str) -> bool:
        return name == SERVER_USER or topic == self.topics.up(name)

    def may_read(self, name: str, topic_filter: str) -> bool:
        if name == SERVER_USER:
            return topic_filter == self.topics.up("+")
        space = topic_filter.rpartition("/")[2]
        is_head = topic_filter == self.topics.head(space) and (space == "+" or is_name(space))
        return is_head or topic_filter == self.topics.down(name)
