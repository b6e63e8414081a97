"""Results as JSON, for every front end. A result that has no function here is its `asdict`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from edge_sdk.results import Found, Inspection, Prediction, Status, Transfer

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from edge_sdk.base.arrays import Floats

Record = dict[str, Any]


def predicted(
    path: str, prediction: Prediction, *, explain: bool, zone: str | None = None
) -> Record:
    record = _zoned({"path": path, "zone": zone, **asdict(prediction)})
    return {key: record[key] for key in record if explain or key not in ("neighbours", "lessons")}


def found(path: str, result: Found) -> Record:
    return {"path": path, **asdict(result)}


def inspected(path: str, result: Inspection, zone: str | None = None) -> Record:
    return {"path": path, **_zoned({"zone": zone}), **changed(result)}


def changed(change: "DataclassInstance") -> Record:
    return {key: value for key, value in _zoned(asdict(change)).items() if key != "heat"}


def embedded(path: str, vector: "Floats") -> Record:
    return {"path": path, "vector": vector.tolist()}


def forgotten(count: int) -> Record:
    return {"forgotten": count}


def joined(status: Status) -> Record:
    return {"fleet": status.fleet, "name": status.name, "classes": status.classes}


def synced(before: Status, after: Status) -> Record:
    return {
        "classes": after.classes,
        "bytes_sent": after.bytes_sent - before.bytes_sent,
        "bytes_received": after.bytes_received - before.bytes_received,
    }


def transferred(path: str, transfer: Transfer) -> Record:
    return {"path": path, **asdict(transfer)}


def _zoned(record: Record) -> Record:
    return {key: value for key, value in record.items() if key != "zone" or value is not None}
