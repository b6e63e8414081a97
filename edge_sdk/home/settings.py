"""Checks and stores a home's settings, which `results.Settings` declares."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, get_args

from edge_sdk.base.checks import check_flag, check_number, wrong
from edge_sdk.base.json_files import read_record, write_record
from edge_sdk.errors import EdgeError, InputError
from edge_sdk.home.ledger import Ledger
from edge_sdk.protocol.items.edits import Configuration
from edge_sdk.recognition.cuts import DEFAULT_CUTS, Cuts
from edge_sdk.results import Settings
from edge_sdk.store import Store
from edge_sdk.store.layout import Home

AUTO = "auto"
_FIELDS = {field.name: field for field in fields(Settings)}


def change_settings(ledger: Ledger, changes: Mapping[str, object]) -> Settings:
    """None leaves a setting as it is."""
    store, chosen = ledger.store, _checked(changes)
    with store.writing():
        if chosen:
            store.settings.set(chosen)
            store.state.touch()
        if "share_spread" in chosen:
            ledger.reseal_unshared()
        if chosen.get("keep_pictures") is False:
            store.examples.delete_pictures()
            store.frames.delete_pictures()
            store.goods.delete_thumbnails()
        return store.settings.get()


def cuts_in_force(store: Store) -> Cuts:
    """The home's go before the fleet's. Call it inside a transaction."""
    fleet, own = Configuration.among(store.edits.of_kind(Configuration)), store.settings.get()
    chosen = (None if isinstance(one, str) else one for one in (own.threshold, own.min_probability))
    return DEFAULT_CUTS.unless(fleet.threshold, fleet.min_probability).unless(*chosen)


def copy_settings(home: Home, store: Store) -> None:
    """Keep them outside the database too, so that its loss cannot undo a choice of privacy."""
    with suppress(EdgeError, OSError):  # A home that cannot be written is usable all the same.
        with store.reading():
            if store.settings.get() == Settings(**_read_copy(home)):
                return
        with store.writing():
            write_record(_copy_of(home), **asdict(store.settings.get()))


def restore_settings(home: Home, store: Store) -> None:
    with store.writing():
        store.settings.set(_read_copy(home))


def _copy_of(home: Home) -> Path:
    return home.path / "settings.json"


def _read_copy(home: Home) -> dict[str, Any]:
    with suppress(EdgeError, OSError):
        if record := read_record(_copy_of(home)):
            return _checked({name: record.values.get(name) for name in _FIELDS})
    return {}


def _checked(changes: Mapping[str, object]) -> dict[str, Any]:
    if unknown := changes.keys() - _FIELDS.keys():
        raise InputError(f"There is no setting {min(unknown)}; there are {', '.join(_FIELDS)}.")
    return {name: _check(name, value) for name, value in changes.items() if value is not None}


def _check(name: str, value: Any) -> object:
    kind, limits = _FIELDS[name].type, _FIELDS[name].metadata
    if kind is bool:
        check_flag(name, value)
        return bool(value)
    if "min" in limits:
        if kind is not int and isinstance(value, str) and value == AUTO:
            return AUTO
        check_number(name, value)
        if not limits["min"] <= value <= limits["max"]:
            raise wrong(name, f"a number from {limits['min']:,} to {limits['max']:,}", value)
        return int(value) if kind is int else float(value)
    if not (isinstance(value, str) and value in get_args(kind)):
        raise wrong(name, " or ".join(map(repr, get_args(kind))), value)
    return str(value)
