"""Before a home joins: do the credentials work, and whose server is this?"""

import queue
import secrets
import time
from contextlib import closing, suppress

from edge_sdk.errors import FormatError
from edge_sdk.mqtt import diagnosis
from edge_sdk.mqtt.client import Inbox, Link, LinkError
from edge_sdk.protocol.messages import (
    ID_BYTES,
    Head,
    Hello,
    Refusal,
    Welcome,
    decode_from_server,
)
from edge_sdk.sync.membership import Membership

_REPEAT_S = 1.0
_INBOX_MESSAGES = 16


def greet(
    membership: Membership, *, fleet: bytes | None, receipt: bytes | None, timeout_s: float
) -> Welcome:
    """Raises `LinkError`, which is `passing` unless the broker or the server has said no.

    The timeout is for each step of the connection, and then for the server's answer.
    """
    url, name = membership.url, membership.name
    hello, inbox = Hello(secrets.token_bytes(ID_BYTES), fleet, receipt), Inbox(_INBOX_MESSAGES)
    link = Link.open(
        url,
        client_id=name,
        tls=membership.tls.client_context() if url.uses_tls else None,
        subscriptions=[url.topics.down(name)],
        inbox=inbox,
        timeout_s=timeout_s,
    )
    with closing(link):
        deadline, reason = time.monotonic() + timeout_s, diagnosis.silence(url, name, None)
        while time.monotonic() < deadline and link.publish(url.topics.up(name), hello.encode()):
            match _reply_to(hello, inbox, _REPEAT_S + 2 * link.round_trip_s):
                case Welcome() as welcome:
                    return welcome
                case Refusal(is_of_version=True):
                    raise LinkError(diagnosis.EARLIER_SERVER, passing=True)
                case Refusal(retry_after_s=0) as refusal:
                    raise LinkError(diagnosis.refused(refusal.reason), passing=False)
                case Refusal() as refusal:
                    reason = diagnosis.postponed(refusal.reason)
                    time.sleep(max(0, min(refusal.retry_after_s, deadline - time.monotonic())))
    raise LinkError(reason, passing=True)


def _reply_to(hello: Hello, inbox: Inbox, wait_s: float) -> object:
    until = time.monotonic() + wait_s
    with suppress(queue.Empty):
        while delivery := inbox.get(timeout=max(0, until - time.monotonic())):
            with suppress(FormatError):
                reply = decode_from_server(delivery.payload)
                if not isinstance(reply, Head) and reply.id == hello.id:
                    return reply
    return None
