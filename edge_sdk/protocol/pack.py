"""The format of a pack: a file that carries knowledge where no broker reaches."""

import hashlib
import os
import time
from collections.abc import Container, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from edge_sdk.base.files import open_regular, write_file
from edge_sdk.errors import FormatError, InputError, StorageError
from edge_sdk.protocol.items.contribution import Contribution, check_mean
from edge_sdk.protocol.items.edits import OWN, Edit, Withdrawal, suspended_batches
from edge_sdk.protocol.items.kinds import Kind, SketchKind
from edge_sdk.protocol.items.registry import (
    CONTRIBUTIONS,
    EDITS,
    KINDS,
    Bodies,
    by_kind,
    check_result,
    in_order,
    is_result,
    read_items,
)
from edge_sdk.protocol.merging.catalogue import Entry, catalogue_of, lacking
from edge_sdk.protocol.merging.prototype import Prototype
from edge_sdk.protocol.merging.renames import Renames
from edge_sdk.protocol.merging.spares import Spare
from edge_sdk.protocol.metric import Metric
from edge_sdk.protocol.plan import Space
from edge_sdk.protocol.wire import FLEET_ID_BYTES, Fields, encode

VERSION = 2
MAGIC = b"edge-fewshot pack\n"
MAX_PACK_BYTES = 2**30
_SHA256_BYTES = 32
_BLOCK_BYTES = 2**20
ITEMS_AT_ONCE = 2000
"""What one transaction takes in, so that other writers need not wait for a whole pack."""
# A writer that waits for SQLite's lock looks every tenth of a second.
_PAUSE_S = 0.11

_T = TypeVar("_T")


@dataclass(frozen=True)
class Pack:
    space: Space
    items: Bodies
    spares: list[Spare]
    """What the packer knew beyond its contributions. They reflect all the edits."""
    metric: bytes | None
    fleet: bytes | None = None
    """The id of the packer's fleet, if it knew one."""
    results: Mapping[str, bytes] = field(default_factory=dict)
    """What that fleet had merged its sketches into, by kind."""

    @property
    def contributions(self) -> Sequence[bytes]:
        return self.items.get(CONTRIBUTIONS.name, ())

    @cached_property
    def edits(self) -> dict[bytes, Edit]:
        """By their bodies, in the order in which the packer got them."""
        return {body: EDITS.decode(body) for body in self.items.get(EDITS.name, ())}

    def for_another_fleet(self, held: Container[bytes]) -> "Pack":
        """Its classes, under their present names, for somebody who holds these edits.

        Of its other edits, only what teachers forgot themselves comes along, without labels.
        What they have suspended stays behind.
        """
        edits = {body: edit for body, edit in self.edits.items() if body in held}
        for body, edit in self.edits.items():
            if body not in held and isinstance(edit, Withdrawal) and edit.is_proved:
                edits[edit.unnamed().encode()] = edit.unnamed()
        there, here = Renames(self.edits.values()), Renames(edits.values())

        def pinned(body: bytes) -> bytes:
            part = Contribution.decode(body)
            if (batch := here.pinned(part.batch, there.label_of(part.batch))) == part.batch:
                return body
            return replace(part, batch=replace(batch, foreign=True)).encode()

        items = self._without(self._suspended - suspended_batches(edits.values()))
        parts = [*map(pinned, items.get(CONTRIBUTIONS.name, ()))]
        changed = {CONTRIBUTIONS.name: parts, EDITS.name: [*edits]}
        return replace(self, items={**items, **changed}, fleet=None)

    @cached_property
    def _suspended(self) -> set[bytes]:
        return suspended_batches(self.edits.values())

    def _without(self, batches: Set[bytes]) -> Bodies:
        def stays(kind: Kind[Any], body: bytes) -> bool:
            item = kind.decode(body)
            if isinstance(kind, SketchKind):
                return batches.isdisjoint((kind.basis(item).batch, kind.cause(item)))
            return not (isinstance(item, Contribution) and item.batch.id in batches)

        if not batches:
            return self.items
        return {k.name: [b for b in self.items.get(k.name, ()) if stays(k, b)] for k in KINDS}

    def for_a_fleet(self) -> "Pack":
        """Without what its packer decided alone, of which only the classes' names stay."""
        shared = {body for body, edit in self.edits.items() if edit.seal != OWN}
        if len(shared) == len(self.edits):
            return self
        return replace(self.for_another_fleet(shared), fleet=self.fleet)

    def catalogue_beyond(self, part: "Pack") -> dict[str, Entry]:
        """What its catalogue says, and that of a part of it does not."""
        if part is self:
            return {}
        whole, said = (catalogue_of(pack.edits.values()) for pack in (self, part))
        return {one.label: Entry().amended(one) for one in lacking(whole, said)}

    def labels(self) -> set[str]:
        """The present names of its classes."""
        parts = list(map(Contribution.decode, self.contributions))
        return {spare.label for spare in (*self.spares, *self.spares_of(parts))}

    def spares_of(self, parts: list[Contribution]) -> list[Spare]:
        """Some of the contributions, for whoever cannot count them as they are."""
        renames = Renames(self.edits.values())
        return [
            Spare(Prototype.of(part, renames.label_of(part.batch)), self.space.normalised)
            for part in parts
            if part.batch.id not in self._suspended
        ]

    def encode(self) -> bytes:
        body = encode(
            VERSION,
            **self.space.fields(),
            **by_kind(self.items),
            prototypes=[spare.encode() for spare in self.spares],
            metric=self.metric,
            fleet=self.fleet,
            results=dict(self.results) or None,
        )
        return b"".join([MAGIC, hashlib.sha256(body).digest(), body])

    @classmethod
    def read(cls, file: BinaryIO) -> "Pack":
        """Check all of it, so that a bad pack changes nothing."""
        fields = Fields.decode(_checked_body(file), "pack", limit=MAX_PACK_BYTES, newest=VERSION)
        space, results = Space.read(fields), Fields(fields.get("results", dict, {}), "pack")
        pack = cls(
            space,
            read_items(fields),
            [
                Spare.decode(body, normalised=space.normalised)
                for body in fields.items("prototypes", bytes)
            ],
            fields.get("metric", bytes, b"") or None,
            fields.optional_token("fleet", FLEET_ID_BYTES),
            {name: results.get(name, bytes) for name in results.values if is_result(str(name))},
        )
        for name, content in pack.results.items():
            check_result(name, content)
        for kind, body in in_order(pack.items):
            kind.read(body, {space.id: space})
        for spare in pack.spares:
            check_mean(spare.prototype.mean, spare.prototype.count, space)
        if pack.metric:
            Metric.decode(pack.metric, dimensions=space.dimensions)
        return pack


def write_pack(path: Path, pack: Pack) -> None:
    if len(content := pack.encode()) > MAX_PACK_BYTES:
        raise FormatError(f"This is more than a pack's {MAX_PACK_BYTES:,} bytes.")
    try:
        write_file(path, content)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from error


def check_folder_of(path: Path) -> None:
    if not path.parent.is_dir():  # Such as a memory stick that is not mounted.
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")


def read_pack(path: Path) -> Pack:
    try:
        with open_regular(path) as file:
            return Pack.read(file)
    except OSError as error:
        raise FormatError(f"Cannot read {path}: {error.strerror}.") from error
    except FormatError as error:
        raise FormatError(f"Cannot unpack {path}. {error}") from error


def in_turns(items: Sequence[_T]) -> Iterator[Sequence[_T]]:
    for start in range(0, len(items), ITEMS_AT_ONCE):
        if start:
            time.sleep(_PAUSE_S)
        yield items[start : start + ITEMS_AT_ONCE]


def _checked_body(file: BinaryIO) -> bytes:
    """The checksum comes first, in blocks, so that refusing a large file takes no memory."""
    if file.read(len(MAGIC)) != MAGIC:
        raise FormatError("It is not a pack; `edge-sdk pack` writes those.")
    checksum, start = file.read(_SHA256_BYTES), file.tell()
    if file.seek(0, os.SEEK_END) > MAX_PACK_BYTES:
        raise FormatError(f"It is over the limit of {MAX_PACK_BYTES:,} bytes.")
    file.seek(start)
    digest = hashlib.sha256()
    while block := file.read(_BLOCK_BYTES):
        digest.update(block)
    if digest.digest() != checksum:
        raise FormatError("It is cut short or damaged; copy it again.")
    file.seek(start)
    return file.read()
