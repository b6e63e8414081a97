"""A home's settings, and what follows from changing them."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from edge_sdk.base.json_files import read_record, write_record
from edge_sdk.errors import EdgeError, InputError
from edge_sdk.home.ledger import Ledger
from edge_sdk.results import Settings
from edge_sdk.store import Store
from edge_sdk.store.layout import Home

_MOST_PICTURE_MB = 10**9
_DEFAULTS = Settings(True, True, 1000, "metric")


def change_settings(
    ledger: Ledger,
    share_spread: bool | None,
    keep_pictures: bool | None,
    picture_cap_mb: int | None,
    classifier: str | None,
) -> Settings:
    """None leaves a setting as it is."""
    if classifier not in (None, "metric", "euclidean"):
        raise InputError(f"The classifier is 'metric' or 'euclidean', not {classifier!r}.")
    if picture_cap_mb is not None and not 0 <= picture_cap_mb <= _MOST_PICTURE_MB:
        raise InputError(f"The cap on pictures cannot be {picture_cap_mb} MB.")
    store = ledger.store
    with store.writing():
        if share_spread is not None:
            store.state.set(share_spread=bool(share_spread))
            ledger.reseal_unshared()
        if keep_pictures is not None:
            store.state.set(keep_pictures=bool(keep_pictures))
            if not keep_pictures:
                store.examples.delete_pictures()
        if picture_cap_mb is not None:
            store.state.set(picture_cap_mb=int(picture_cap_mb))
        if classifier is not None:
            store.state.set(classifier=classifier)
        if share_spread is not None or classifier is not None:
            store.state.touch()
        return _read(store)


def copy_settings(home: Home, store: Store) -> None:
    """Keep them outside the database too, so that its loss cannot undo a choice of privacy."""
    with suppress(EdgeError, OSError):  # A home that cannot be written is usable all the same.
        with store.reading():
            if _read(store) == _read_copy(home):
                return
        with store.writing():
            write_record(_copy_of(home), **asdict(_read(store)))


def restore_settings(home: Home, store: Store) -> None:
    with store.writing():
        store.state.set(**asdict(_read_copy(home)))


def _copy_of(home: Home) -> Path:
    return home.path / "settings.json"


def _read_copy(home: Home) -> Settings:
    with suppress(EdgeError, OSError):
        if record := read_record(_copy_of(home)):
            kinds = {name: type(value) for name, value in asdict(_DEFAULTS).items()}
            return Settings(**{name: record.get(name, kind) for name, kind in kinds.items()})
    return _DEFAULTS


def _read(store: Store) -> Settings:
    state = store.state.get()
    return Settings(
        bool(state.share_spread), bool(state.keep_pictures), state.picture_cap_mb, state.classifier
    )
