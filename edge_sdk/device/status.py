"""Gathers what `Device.status` reports."""

import time
from collections.abc import Mapping
from datetime import datetime, timezone

from edge_sdk.errors import Notice, together
from edge_sdk.home.knowledge import Knowledge
from edge_sdk.home.settings import cuts_in_force
from edge_sdk.home.spaces.files import lost
from edge_sdk.home.spaces.installed import InstalledEncoders
from edge_sdk.home.spaces.switching import crossing_warning
from edge_sdk.protocol.drift_report import DriftReport
from edge_sdk.results import Status
from edge_sdk.store import Store
from edge_sdk.store.layout import Home
from edge_sdk.store.state import State
from edge_sdk.sync.membership import Membership

_LABELS_SHOWN = 10
_MOST_SILENT_HOURS = 2


def read_status(
    home: Home, store: Store, encoders: InstalledEncoders, *, fault: Notice | None
) -> Status:
    """`fault` is a failure of this process's sync that the database may not hold."""
    # These would slow every start.
    from edge_sdk.home.spaces.patch_encoder import PatchEncoder
    from edge_sdk.sync.rules.replica import open_verdicts

    joined = Membership.load(home)
    with store.reading():
        state, verdicts = store.state.get(), open_verdicts(store)
        knowledge = Knowledge.read(store, state.space)
        examples, spared = store.examples.total(), knowledge.spare_counts()
        drift, (held, suspended) = drift_warning(state), store.lessons.totals()
        warnings = [state.warning, crossing_warning(store, encoders), left_behind(store), drift]
        warnings.append(silence_warning(home, state))
        if spared and joined and state.plan and not state.next_space:
            cause = f"The server lacks examples that this device knows: {_some(spared)}."
            advice = (
                "If their teachers will not sync again, hand them on with `edge-sdk pack` here and "
                "`broker-server unpack` there."
            )
            warnings.append(Notice("spares", cause, advice))
        frames, patch_encoder = store.frames.total(), PatchEncoder(home, store)
        if patches := patch_encoder.info(patch_encoder.name):
            warnings.append(left_out(store, patches.space))
        encoder = encoders.running(state.space) or encoders.info_for(state.space)
        cuts = cuts_in_force(store)
        if encoder is None and encoders.name_for(state.space):
            warnings.append(lost("The encoder's file is missing or damaged."))
    synced_at = datetime.fromtimestamp(state.last_sync, timezone.utc) if state.last_sync else None
    return Status(
        home=str(home.path),
        encoder=encoder.name if encoder else None,
        space=state.space,
        classes=len(knowledge.counts()),
        examples=examples,
        picture_bytes=state.picture_bytes,
        spares=tuple(sorted(spared)),
        fleet=str(joined.url) if joined else None,
        name=joined.name if joined else None,
        queued=verdicts.count(None),
        refused=len(verdicts) - verdicts.count(None),
        last_sync=synced_at,
        last_error=fault or state.last_error,
        warning=together(warnings),
        activity=state.activity,
        bytes_sent=state.bytes_sent,
        bytes_received=state.bytes_received,
        precision=encoder.precision if encoder else None,
        frames=frames,
        patch_encoder=f"{patches.name}, {patches.precision}, space {patches.space}"
        if patches
        else None,
        **cuts._asdict(),
        held=held,
        suspended=suspended,
        drift=drift,
    )


def drift_warning(state: State) -> Notice | None:
    if not (alarm := DriftReport.of(state.drift).alarm):
        return None
    advice = "Look for an untaught kind of thing, a changed camera or light, and a bad lesson."
    return Notice("drift", alarm, advice)


def silence_warning(home: Home, state: State) -> Notice | None:
    """For a device whose fleet may have learned much without it."""
    try:
        joined_at = home.membership.stat().st_mtime
    except OSError:
        return None
    if (hours := (time.time() - (state.last_sync or joined_at)) / 3600) < _MOST_SILENT_HOURS:
        return None
    span = f"{hours / 24:,.0f} days" if hours >= 48 else f"{hours:.0f} hours"
    cause = f"This device has not heard from its fleet for {span}, so it may lack lessons."
    return Notice("out-of-touch", cause, "`sync` or `start_sync` brings them.")


def left_behind(store: Store) -> Notice | None:
    """A warning about examples that could not follow to the present encoder."""
    with store.reading():
        counts = store.examples.counts_without(store.state.get().space or "")
    if not counts:
        return None
    return Notice(
        "left-behind",
        f"Examples without pictures could not follow to this encoder: {_some(counts)}.",
        "Teach the same images again, and they count once more.",
    )


def left_out(store: Store, space: str) -> Notice | None:
    """A warning about what cannot be sketched again."""
    with store.reading():
        frames, goods = store.frames.left_out(space), store.goods.left_out(space)
    causes = [f"Frames whose pictures were not kept have left the finder: {frames:,}."] * bool(
        frames
    )
    causes += [f"Good pictures that were not kept have left their references: {goods:,}."] * bool(
        goods
    )
    return Notice("left-behind", " ".join(causes), "Teach them again.") if causes else None


def _some(counts: Mapping[str, int]) -> str:
    more = ", ..." if len(counts) > _LABELS_SHOWN else ""
    return f"{sum(counts.values()):,} of {', '.join(sorted(counts)[:_LABELS_SHOWN])}{more}"
