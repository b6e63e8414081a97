"""The check of a home's database."""

from contextlib import closing

from edge_sdk.errors import StorageError
from edge_sdk.home.recovery import how_to_recover, how_to_refill, start_afresh
from edge_sdk.store import Store
from edge_sdk.store.failures import DamagedError
from edge_sdk.store.layout import Home
from edge_sdk.tools.doctor.finding import Finding


def check_home(home: Home, afresh: bool) -> Finding:
    details = {"path": str(home.path)}
    try:
        with closing(Store.open(home.database)) as store:
            store.check()
            try:
                with store.writing():
                    store.state.touch()
            except StorageError as error:
                repair = "It still predicts. To teach or sync, make room or make it writable."
                return Finding("home", "warning", str(error), repair, details)
    except DamagedError as error:
        if not afresh:
            return Finding("home", "problem", error.summary, how_to_recover(home), details)
        summary = f"The damaged database is in {start_afresh(home)}, and the new one is empty."
        return Finding("home", "warning", summary, how_to_refill(home), details)
    except StorageError as error:
        return Finding("home", "problem", str(error), "Mend that, or use another --home.", details)
    return Finding("home", "ok", str(home.path), details=details)
