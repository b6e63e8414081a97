"""The check of a home's database, and the steps that fill a damaged one again."""

import shlex
from contextlib import closing

from edge_sdk.errors import StorageError, notice_of
from edge_sdk.home.recovery import start_afresh
from edge_sdk.store import Store
from edge_sdk.store.disk.failures import DamagedError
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
            return Finding(
                "home", "problem", notice_of(error).cause, _how_to_recover(home), details
            )
        summary = f"The damaged database is in {start_afresh(home)}, and the new one is empty."
        return Finding("home", "warning", summary, _how_to_refill(home), details)
    except StorageError as error:
        return Finding("home", "problem", str(error), "Mend that, or use another --home.", details)
    return Finding("home", "ok", str(home.path), details=details)


def _how_to_recover(home: Home) -> str:
    return (
        "Stop whatever uses this home. If you have a copy of it, put that in its place. If not:\n"
        f"`edge-sdk doctor --start-afresh {_option(home)}` sets the database aside and makes an "
        f"empty one.\n{_how_to_refill(home)}"
    )


def _how_to_refill(home: Home) -> str:
    steps = []
    if home.membership.exists():
        steps.append(f"`edge-sdk sync {_option(home)}` brings back the fleet's classes.")
    steps.append(f"`edge-sdk unpack PACK {_option(home)}` brings back the classes in a pack.")
    if len(home.encoder_files()) > 1:
        steps.append(f"If it then asks for --encoder, the files are in {home.encoders}.")
    steps.append("What was never synced or packed must be taught again.")
    return "\n".join(steps)


def _option(home: Home) -> str:
    return f"--home {shlex.quote(str(home.path))}"
