"""Edits: the only way in which a class shrinks or changes its name. They are kept for ever."""

from collections.abc import Iterable
from dataclasses import dataclass

from edge_sdk.protocol.contribution import BATCH_ID_BYTES, MAX_RENAMES, Batch, read_ids
from edge_sdk.protocol.wire import Fields, encode

MAX_EDIT_BYTES = 16 * 1024
NONCE_BYTES = 8


@dataclass(frozen=True)
class Withdrawal:
    """These examples of a batch no longer count, in any space."""

    batch: bytes
    label: str
    """The batch's label as taught."""
    ids: tuple[bytes, ...]

    def encode(self) -> bytes:
        return encode(type="withdraw", batch=self.batch, label=self.label, ids=b"".join(self.ids))


@dataclass(frozen=True, order=True)
class Rename:
    """Whatever was taught as `label` by a device that had not heard this counts as `to`."""

    counter: int
    label: str
    to: str

    def encode(self) -> bytes:
        return encode(type="rename", counter=self.counter, label=self.label, to=self.to)


@dataclass(frozen=True)
class Removal:
    """The operator removed this class, so devices drop their spares of it."""

    label: str
    nonce: bytes
    """Makes a second removal of the same label a new edit."""

    def encode(self) -> bytes:
        return encode(type="remove", label=self.label, nonce=self.nonce)


Edit = Withdrawal | Rename | Removal


def decode_edit(body: bytes) -> Edit:
    fields = Fields.decode(body, "edit", limit=MAX_EDIT_BYTES)
    label = fields.label("label")
    match fields.get("type", str):
        case "withdraw":
            return Withdrawal(fields.token("batch", BATCH_ID_BYTES), label, read_ids(fields))
        case "rename":
            return Rename(fields.integer("counter", 1, MAX_RENAMES), label, fields.label("to"))
        case "remove":
            return Removal(label, fields.token("nonce", NONCE_BYTES))
    raise fields.wrong("type", "is not a known kind of edit")


def withdrawn_ids(edits: Iterable[Edit]) -> set[bytes]:
    return {id_ for edit in edits if isinstance(edit, Withdrawal) for id_ in edit.ids}


class Renames:
    """The renames among some edits. The answers do not depend on the order they came in."""

    def __init__(self, edits: Iterable[Edit]) -> None:
        self._renames = sorted({edit for edit in edits if isinstance(edit, Rename)})

    @property
    def latest(self) -> int:
        return self._renames[-1].counter if self._renames else 0

    def label_of(self, batch: Batch) -> str:
        """The class that a batch counts for."""
        label = batch.label
        for rename in self._renames:
            if rename.counter > batch.renames and rename.label == label:
                label = rename.to
        return label

    def concerned_by(self, edits: Iterable[Edit]) -> set[str]:
        """Every class that these edits could have made smaller."""
        labels = set()
        for edit in edits:
            labels |= {edit.label, edit.to} if isinstance(edit, Rename) else {edit.label}
        for rename in self._renames:
            if rename.label in labels:
                labels.add(rename.to)
        return labels
