"""What to tell a person when a link fails: the cause in one sentence, then the repair."""

import ssl

from edge_sdk.mqtt.url import FleetUrl

# MQTT 5 reason codes; paho translates those of 3.1.1 to them.
NO_SUBSCRIBERS = 0x10
BAD_LOGIN = 0x86
NOT_AUTHORISED = 0x87

EARLIER_SERVER = (
    "The server runs an earlier release than this device. Upgrade the server; until then, what "
    "is taught here works here, and stays queued."
)


def certificate_problem(url: FleetUrl, error: ssl.SSLCertVerificationError) -> str:
    problem = f"The certificate of {url.endpoint} is not trusted: {error.verify_message}"
    if "mismatch" in error.verify_message:
        return f"{problem} Use a host name that the certificate lists."
    if "expired" in error.verify_message or "not yet valid" in error.verify_message:
        return f"{problem}. Check this device's clock, and the certificate's dates."
    return f"{problem}. It comes from an unknown CA; give that CA's certificate with --ca-file."


def login_problem(url: FleetUrl) -> str:
    if url.username:
        return (
            f"The broker at {url.endpoint} refused the credentials of {url.username}: the password "
            "is wrong, or was revoked. `broker-server enroll NAME` prints a URL to join with."
        )
    return (
        f"The broker at {url.endpoint} wants credentials. "
        "`broker-server enroll NAME` prints a URL that has them."
    )


def hung_up(url: FleetUrl, detail: str = "") -> str:
    hint = "whether it wants a client certificate" if url.uses_tls else "whether it wants TLS"
    return (
        f"The broker at {url.endpoint} hung up during the handshake{detail}. "
        f"Check that this port speaks {url.scheme}, and {hint}."
    )


def unreachable(url: FleetUrl, waited_s: float) -> str:
    return (
        f"Cannot reach the broker at {url.endpoint}: no connection within {waited_s:.0f} s. "
        "The link is down or too slow, or a firewall drops everything; check the network."
    )


def no_handshake(url: FleetUrl, waited_s: float) -> str:
    return (
        f"{url.endpoint} took the connection, but nothing came back within {waited_s:.0f} s. "
        "The link is too slow or drops everything, unless this is no MQTT broker's port; "
        "check the network."
    )


def slow(url: FleetUrl) -> str:
    return f"The link to the broker at {url.endpoint} is slow, or drops everything."


def stalled(url: FleetUrl) -> str:
    return (
        f"The link to the broker at {url.endpoint} is open, but has stopped carrying anything. "
        "Check the network and any proxy on the way, and that the broker is not frozen."
    )


def keeps_being_cut(url: FleetUrl) -> str:
    return (
        f"The connection to the broker at {url.endpoint} keeps being cut soon after it opens. "
        "Check the network, any proxy on the way, and the broker's log."
    )


def silence(url: FleetUrl, device: str, code: int | None) -> str:
    """`code` is an MQTT 5 broker's answer to the request; None if it gave none."""
    up, down = url.topics.up(device), url.topics.down(device)
    if code is None:
        return (
            f"The broker at {url.endpoint} answers, but the server does not. Check that "
            f"`broker-server run` is running, and that {device} may write {up} and read {down}."
        )
    if code == NO_SUBSCRIBERS:
        return (
            f"The broker at {url.endpoint} is up, but no server is behind it for the fleet "
            f"'{url.topics.fleet}'. Start `broker-server run --broker URL` with that fleet."
        )
    if code == NOT_AUTHORISED:
        return (
            f"The access rules (ACL) of the broker at {url.endpoint} silently discard what "
            f"{device} writes to {up}. `broker-server mosquitto` writes rules that fit."
        )
    return (
        f"The broker at {url.endpoint} passes requests on, but no reply comes back. Its access "
        f"rules (ACL) may keep {device} from reading {down}; if not, see the server's log."
    )
