"""The check of the link to the fleet."""

from collections.abc import Iterator

from edge_sdk.device import Device
from edge_sdk.errors import EdgeError, SyncError, advice_of, notice_of
from edge_sdk.mqtt.url import FleetUrl, is_loopback
from edge_sdk.store.layout import Home
from edge_sdk.tools.doctor.finding import Finding

_TIMEOUT_S = 5.0


def check_link(home: Home) -> Iterator[Finding]:
    try:
        with Device.open(home.path) as device:
            yield from _check_fleet(device)
    except EdgeError as error:
        repair = "Repair any problem above first, then run `edge-sdk join URL` again."
        yield Finding("fleet", "problem", f"The link cannot be checked. {error}", repair)


def _check_fleet(device: Device) -> Iterator[Finding]:
    """Sync for real, as nothing less shows that the broker and the server both do their part."""
    fleet = device.status().fleet
    if fleet is None:
        yield Finding(
            "fleet", "ok", "This device stands alone; `edge-sdk join URL` adds it to one."
        )
        return
    details = {"fleet": fleet}
    try:
        device.sync(timeout_s=_TIMEOUT_S)
    except SyncError as error:
        if device.status().last_error:
            notice = notice_of(error)
            usual = "Check the network and the URL, and that the broker is running."
            yield Finding("fleet", "problem", notice.cause, advice_of(notice) or usual, details)
        else:
            yield Finding("fleet", "warning", str(error), "Run `edge-sdk sync`.", details)
    else:
        yield Finding("fleet", "ok", f"In step with {fleet}.", details=details)
    if warning := device.status().warning:
        cause = " ".join(filter(None, (part.cause for part in warning.parts)))
        yield Finding("fleet", "warning", cause, advice_of(warning), details)
    url = FleetUrl.parse(fleet)
    if not (url.uses_tls or is_loopback(url.host)):
        summary = "The link is not encrypted."
        yield Finding("fleet", "warning", summary, "Join with an mqtts:// or wss:// URL.", details)
