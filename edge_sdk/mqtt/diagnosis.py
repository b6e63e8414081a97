"""What to tell a person when a link fails: the cause in one sentence, then the repair."""

import ssl

from edge_sdk.errors import Notice
from edge_sdk.mqtt.url import FleetUrl

# MQTT 5 reason codes; paho translates those of 3.1.1 to them.
NO_SUBSCRIBERS = 0x10
BAD_LOGIN = 0x86
NOT_AUTHORISED = 0x87

EARLIER_SERVER = Notice(
    "earlier-server",
    "The server runs an earlier release than this device.",
    "Upgrade the server; until then, what is taught here works here, and stays queued.",
)


def certificate_problem(url: FleetUrl, error: ssl.SSLCertVerificationError) -> Notice:
    cause = f"The certificate of {url.endpoint} is not trusted: {error.verify_message.rstrip('.')}."
    if "mismatch" in error.verify_message:
        return Notice("certificate", cause, "Use a host name that the certificate lists.")
    if "expired" in error.verify_message or "not yet valid" in error.verify_message:
        advice = "Check this device's clock, and the certificate's dates."
        return Notice("certificate", cause, advice)
    if not any(word in error.verify_message for word in ("issuer", "signed", "signature", "first")):
        return Notice("certificate", cause, "Have it, or its CA's, made anew without that fault.")
    return Notice("unknown-ca", cause, "It comes from an unknown CA; give that CA's certificate.")


def login_problem(url: FleetUrl) -> Notice:
    if url.username:
        return Notice(
            "login",
            f"The broker at {url.endpoint} refused the credentials of {url.username}: the password "
            "is wrong, or was revoked.",
            "`broker-server enroll NAME` prints a URL to join with.",
        )
    return Notice(
        "login",
        f"The broker at {url.endpoint} wants credentials.",
        "`broker-server enroll NAME` prints a URL that has them.",
    )


def hung_up(url: FleetUrl, detail: str = "") -> Notice:
    hint = "whether it wants a client certificate" if url.uses_tls else "whether it wants TLS"
    return Notice(
        "handshake",
        f"The broker at {url.endpoint} hung up during the handshake{detail}.",
        f"Check that this port speaks {url.scheme}, and {hint}.",
    )


def unreachable(url: FleetUrl, waited_s: float) -> Notice:
    return Notice(
        "unreachable",
        f"Cannot reach the broker at {url.endpoint}: no connection within {waited_s:.0f} s.",
        "The link is down or too slow, or a firewall drops everything; check the network.",
    )


def no_handshake(url: FleetUrl, waited_s: float) -> Notice:
    return Notice(
        "handshake",
        f"{url.endpoint} took the connection, but nothing came back within {waited_s:.0f} s.",
        "The link is too slow or drops everything, unless this is no MQTT broker's port; "
        "check the network.",
    )


def slow(url: FleetUrl) -> str:
    return f"The link to the broker at {url.endpoint} is slow, or drops everything."


def stalled(url: FleetUrl) -> Notice:
    return Notice(
        "link-lost",
        f"The link to the broker at {url.endpoint} is open, but has stopped carrying anything.",
        "Check the network and any proxy on the way, and that the broker is not frozen.",
    )


def keeps_being_cut(url: FleetUrl) -> Notice:
    return Notice(
        "link-lost",
        f"The connection to the broker at {url.endpoint} keeps being cut soon after it opens.",
        "Check the network, any proxy on the way, and the broker's log.",
    )


def silence(url: FleetUrl, device: str, code: int | None) -> Notice:
    """`code` is an MQTT 5 broker's answer to the request; None if it gave none."""
    up, down = url.topics.up(device), url.topics.down(device)
    if code is None:
        return Notice(
            "silent-server",
            f"The broker at {url.endpoint} answers, but the server does not.",
            f"Check that `broker-server run` is running, and that {device} may write {up} and "
            f"read {down}.",
        )
    if code == NO_SUBSCRIBERS:
        return Notice(
            "no-server",
            f"The broker at {url.endpoint} is up, but no server is behind it for the fleet "
            f"'{url.topics.fleet}'.",
            "Start a server on this broker, with that fleet.",
        )
    if code == NOT_AUTHORISED:
        return Notice(
            "access-rules",
            f"The access rules (ACL) of the broker at {url.endpoint} silently discard what "
            f"{device} writes to {up}.",
            "`broker-server mosquitto` writes rules that fit.",
        )
    return Notice(
        "silent-server",
        f"The broker at {url.endpoint} passes requests on, but no reply comes back.",
        f"Its access rules (ACL) may keep {device} from reading {down}; if not, see the server's "
        "log.",
    )


def refused(reason: str) -> Notice:
    return Notice("refused", f"The server refused: {reason}")


def postponed(reason: str) -> Notice:
    return Notice("postponed", f"The server asks to wait: {reason}")
