"""The zones that were drawn on the page. They are in shares of the view, so any size fits."""

from typing import Any, NamedTuple

from edge_sdk.base.json_files import read_record, write_record
from edge_sdk.base.labels import clean_label
from edge_sdk.errors import InputError, StorageError
from edge_sdk.images.loading import Region
from edge_sdk.store.layout import Home

MOST_ZONES = 32


class Zone(NamedTuple):
    name: str
    x: float
    y: float
    width: float
    height: float

    def region(self, width: int, height: int) -> Region:
        x, y = min(round(self.x * width), width - 1), min(round(self.y * height), height - 1)
        return x, y, max(round(self.width * width), 1), max(round(self.height * height), 1)


def read_zones(home: Home) -> list[Zone]:
    record = read_record(home.zones)
    return _checked(record.get("zones", list)) if record else []


def write_zones(home: Home, rows: object) -> None:
    zones = _checked(rows)
    try:
        write_record(home.zones, zones=zones)
    except OSError as error:
        raise StorageError(f"Cannot write {home.zones}: {error.strerror}.") from error


def _checked(rows: Any) -> list[Zone]:
    if not (isinstance(rows, list) and len(rows) <= MOST_ZONES):
        raise InputError(f"A view has up to {MOST_ZONES} zones.")
    zones = {}
    for row in rows:
        is_whole = isinstance(row, list) and len(row) == len(Zone._fields)
        if not (is_whole and all(type(one) in (int, float) and 0 <= one <= 1 for one in row[1:])):
            raise InputError("A zone is a name, and four shares of the view.")
        if (name := clean_label(row[0], "zone's name")) in zones:
            raise InputError(f"Two zones are called {name!r}.")
        zones[name] = Zone(name, *row[1:])
    return list(zones.values())
