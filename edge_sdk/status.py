"""Gathers what `Device.status` reports."""

from datetime import datetime, timezone

from edge_sdk.encoders import Encoders
from edge_sdk.home import Home
from edge_sdk.knowledge import Knowledge
from edge_sdk.results import Status
from edge_sdk.store import Store
from edge_sdk.sync.membership import Membership
from edge_sdk.sync.replica import open_verdicts


def read_status(home: Home, store: Store, encoders: Encoders, *, fault: str | None) -> Status:
    """`fault` is a failure of this process's sync that the database may not hold."""
    joined = Membership.load(home)
    with store.reading():
        state, verdicts = store.state.get(), open_verdicts(store)
        knowledge = Knowledge.read(store, state.space)
        examples = sum(store.examples.counts().values())
        encoder = encoders.name_for(state.space)
    synced_at = datetime.fromtimestamp(state.last_sync, timezone.utc) if state.last_sync else None
    return Status(
        home=str(home.path),
        encoder=encoders.info(encoder).name if encoder else None,
        space=state.space,
        classes=len(knowledge.counts()),
        examples=examples,
        picture_bytes=state.picture_bytes,
        spares=tuple(sorted({spare.label for spare in knowledge.spares})),
        fleet=str(joined.url) if joined else None,
        name=joined.name if joined else None,
        queued=verdicts.count(None),
        refused=len(verdicts) - verdicts.count(None),
        last_sync=synced_at,
        last_error=fault or state.last_error,
        warning=state.warning,
        activity=state.activity,
        bytes_sent=state.bytes_sent,
        bytes_received=state.bytes_received,
    )
