"""Runs every check, in the order in which their repairs should be made."""

from collections.abc import Iterator
from pathlib import Path

from edge_sdk.home.spaces.installed import encoder_of
from edge_sdk.store.layout import Home
from edge_sdk.tools.doctor.finding import Finding
from edge_sdk.tools.doctor.home import check_home
from edge_sdk.tools.doctor.install import check_runtime
from edge_sdk.tools.doctor.link import check_link


def examine(home: Home, encoder: Path | None = None, *, afresh: bool = False) -> Iterator[Finding]:
    """Every check, each as it finishes. `encoder` stands in for the home's own.

    `afresh` replaces the database, if it is damaged.
    """
    finding = check_home(home, afresh)
    yield finding
    usable = finding.status != "problem"
    own = encoder_of(home) if usable else next(iter(home.encoder_files()), None)
    # A visiting encoder's engines would push out the home's.
    yield from check_runtime(encoder or own, cache_dir=None if encoder else home.cache)
    if usable:  # The check syncs, and a damaged database must not reach the fleet.
        yield from check_link(home)
