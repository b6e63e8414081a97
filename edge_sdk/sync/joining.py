"""Joining and leaving. A home changes its fleet only when told what to do with its classes."""

import secrets
from contextlib import AbstractContextManager, suppress
from typing import Literal

from edge_sdk.base.files import locking
from edge_sdk.errors import EdgeError, Notice, SyncError, notice_of, together
from edge_sdk.home import belonging
from edge_sdk.home.spaces import active
from edge_sdk.mqtt.client import CONNECT_TIMEOUT_S, LinkError
from edge_sdk.mqtt.tls import TlsFiles
from edge_sdk.mqtt.url import FleetUrl
from edge_sdk.protocol.messages import Welcome
from edge_sdk.protocol.wire import FLEET_ID_BYTES
from edge_sdk.store import Store
from edge_sdk.store.layout import Home
from edge_sdk.store.state import State
from edge_sdk.sync.greeting import greet
from edge_sdk.sync.membership import Membership

Fate = Literal["bring", "afresh"]

_BRIEF_GREETING_S = 3.0
"""For a home that joins whether or not the fleet answers."""


def join(
    home: Home,
    store: Store,
    url: FleetUrl,
    name: str | None,
    tls: TlsFiles,
    fate: Fate | None,
    *,
    verify: bool,
) -> None:
    """Changes nothing unless it succeeds."""
    with _changing(home):
        present = _present(home)
        wanted = Membership.choose(url, name, tls, present)
        idle = present is not None and present.is_like(wanted) and not fate
        if idle and not verify:
            return
        with store.reading():
            state = store.state.get()
        welcome = _welcome(wanted, state, required=present is not None and not idle)
        foreign = state.fleet is not None and not _is_same_fleet(state, welcome, present, wanted)
        if foreign and welcome and not fate:
            raise SyncError(
                Notice(
                    "other-fleet",
                    f"This home belongs to another fleet than the one at {url.endpoint}, so "
                    "nothing was sent or changed.",
                    "Join with bring_classes to teach that fleet what this device "
                    "was taught, or with start_afresh to delete all that it knows.",
                )
            )
        if idle:
            return
        with store.writing():
            if present:
                belonging.go_by(store, present.name)
            belonging.give_up_own_edits(store)
            fleet = welcome.fleet if welcome else None
            if fate == "afresh":
                belonging.start_afresh(store, fleet)
            elif (foreign and fate) or _has_unknown_renames(store, state):
                belonging.bring_classes(store, fleet)
            elif foreign:  # Without a receipt, it sends nothing until a server has taken its id.
                store.state.set(receipt=None, fleet=state.fleet or _nobodys_id())
            elif welcome:
                store.state.set(fleet=fleet)
            belonging.go_by(store, wanted.name)
            _note_change(store)
            wanted.save(home)


def leave(home: Home, store: Store) -> None:
    with _changing(home):
        present = _present(home)
        Membership.delete(home)
        with store.writing():
            if present:
                belonging.go_by(store, present.name)
            if store.state.get().fleet is None:  # No server has answered, so it never had one.
                store.state.set(name=None)
            _note_change(store)


def _changing(home: Home) -> AbstractContextManager[None]:
    """The record and the certificates must come from one command."""
    return locking(home.path / "fleet.lock", f"joining or leaving a fleet for {home.path}")


def _present(home: Home) -> Membership | None:
    with suppress(EdgeError):  # Joining is how a damaged record is mended.
        return Membership.load(home)
    return None


def _welcome(wanted: Membership, state: State, *, required: bool) -> Welcome | None:
    timeout_s = CONNECT_TIMEOUT_S if required else _BRIEF_GREETING_S
    try:
        return greet(wanted, fleet=state.fleet or None, receipt=state.receipt, timeout_s=timeout_s)
    except LinkError as error:
        if not error.passing:
            raise SyncError(_adding(error, "Nothing was changed.")) from error
        if required:
            advice = (
                "This home keeps the fleet and the secret that it has. To replace them without "
                "trying the new ones, run `edge-sdk leave` first."
            )
            raise SyncError(_adding(error, advice)) from error
        return None


def _adding(error: LinkError, advice: str) -> Notice | None:
    return together([notice_of(error), Notice("unchanged", "", advice)])


def _is_same_fleet(
    state: State, welcome: Welcome | None, present: Membership | None, wanted: Membership
) -> bool:
    if state.fleet == belonging.UNKNOWN_FLEET and present and present.url == wanted.url:
        return True
    return welcome is not None and welcome.known


def _has_unknown_renames(store: Store, state: State) -> bool:
    """They came in a pack of version 0.1.0, which does not say whose they are."""
    return state.fleet is None and store.edits.renames().latest > 0


def _nobodys_id() -> bytes:
    return secrets.token_bytes(FLEET_ID_BYTES)


def _note_change(store: Store) -> None:
    store.state.add(joins=1)
    active.take_plan(store, None)
    store.state.set(last_error=None, warning=None, activity=None)
