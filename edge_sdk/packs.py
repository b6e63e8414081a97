"""Packs: files that carry a device's knowledge where no broker reaches."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from edge_sdk.errors import EncoderError, FormatError, InputError, StorageError
from edge_sdk.files import write_file
from edge_sdk.knowledge import Knowledge
from edge_sdk.ledger import Ledger
from edge_sdk.metric import Metric
from edge_sdk.protocol.contribution import Contribution, check_mean
from edge_sdk.protocol.edits import decode_edit
from edge_sdk.protocol.merge import Prototype
from edge_sdk.protocol.plan import Space
from edge_sdk.protocol.wire import Fields, encode
from edge_sdk.results import Transfer
from edge_sdk.store import Store

MAGIC = b"edge-fewshot pack\n"
MAX_PACK_BYTES = 2**30
_SHA256_BYTES = 32


@dataclass(frozen=True)
class Pack:
    space: Space
    contributions: list[bytes]
    edits: list[bytes]
    prototypes: list[Prototype]
    """What the packer knew from its fleet. The unpacker matches them as spares."""
    metric: bytes | None

    def encode(self) -> bytes:
        body = encode(
            **self.space.fields(),
            contributions=self.contributions,
            edits=self.edits,
            prototypes=[prototype.encode() for prototype in self.prototypes],
            metric=self.metric,
        )
        return MAGIC + hashlib.sha256(body).digest() + body

    @classmethod
    def decode(cls, content: bytes) -> "Pack":
        """Check all of it, so that a bad pack changes nothing."""
        checksum = content[len(MAGIC) : len(MAGIC) + _SHA256_BYTES]
        body = content[len(MAGIC) + _SHA256_BYTES :]
        if hashlib.sha256(body).digest() != checksum:
            raise FormatError("It is cut short or damaged; copy it again.")
        fields = Fields.decode(body, "pack", limit=MAX_PACK_BYTES)
        pack = cls(
            Space.read(fields),
            fields.items("contributions", bytes),
            fields.items("edits", bytes),
            list(map(Prototype.decode, fields.items("prototypes", bytes))),
            fields.get("metric", bytes, b"") or None,
        )
        for contribution in map(Contribution.decode, pack.contributions):
            if contribution.space != pack.space.id:
                raise FormatError("It holds a contribution of another space.")
            contribution.check_fits(pack.space)
        for edit in pack.edits:
            decode_edit(edit)
        for prototype in pack.prototypes:
            check_mean(prototype.mean, prototype.count, pack.space)
        if pack.metric:
            Metric.decode(pack.metric, dimensions=pack.space.dimensions)
        return pack


def write_pack(store: Store, path: Path) -> Transfer:
    if not path.parent.is_dir():  # Such as a memory stick that is not mounted.
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    pack = make_pack(store)
    try:
        write_file(path, pack.encode())
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from error
    classes = len(Knowledge.read(store, pack.space.id).counts())
    return Transfer(classes, len(pack.contributions), len(pack.edits))


def make_pack(store: Store) -> Pack:
    with store.writing():
        space = store.state.get().space
        if space is None:
            raise FormatError("This device knows nothing yet, so there is nothing to pack.")
        row = store.spaces.get(space)
        store.examples.mark_shared([batch.id for batch in store.examples.unshared_batches()])
        outdated = store.edits.renames().concerned_by(store.edits.unsettled(row.settled))
        known = store.prototypes.all(space, "merged") + store.prototypes.all(space, "spare")
        return Pack(
            row.space,
            store.contributions.bodies(space),
            list(store.edits.readable()),
            [prototype for prototype in known if prototype.label not in outdated],
            row.metric,
        )


def read_pack(path: Path) -> Pack:
    try:
        with path.open("rb") as file:
            if file.read(len(MAGIC)) != MAGIC:
                raise FormatError("It is not a pack; `edge-sdk pack` writes those.")
            if os.fstat(file.fileno()).st_size > MAX_PACK_BYTES:
                raise FormatError(f"It is over the limit of {MAX_PACK_BYTES:,} bytes.")
            return Pack.decode(MAGIC + file.read())
    except OSError as error:
        raise FormatError(f"Cannot read {path}: {error.strerror}.") from error
    except FormatError as error:
        raise FormatError(f"Cannot unpack {path}. {error}") from error


def unpack(ledger: Ledger, pack: Pack) -> Transfer:
    """Take in a pack, in one transaction. Gives what was new."""
    store, space = ledger.store, pack.space.id
    with store.writing():
        own = store.state.get().space or space
        store.spaces.add(pack.space)
        if store.spaces.get(own).space != pack.space:
            raise EncoderError(
                f"The pack is in space {space}, but this device works in space {own}. "
                "Give both devices the same encoder with `edge-sdk switch-encoder FILE`."
            )
        store.state.set(space=space)
        before = Knowledge.read(store, space).counts()
        edits = ledger.add_edits(pack.edits)
        contributions = sum(map(ledger.adopt, pack.contributions))
        _keep_as_spares(store, pack)
        if pack.metric and (store.spaces.get(space).metric is None or not store.state.get().plan):
            store.spaces.set(space, metric=pack.metric)
        store.state.touch()
        classes = len(Knowledge.read(store, space).counts().keys() - before)
    return Transfer(classes, contributions, edits)


def _keep_as_spares(store: Store, pack: Pack) -> None:
    """Keep the packer's prototypes that hold more than ours, unless we know of later edits."""
    heard_by_packer = set(pack.edits)
    later = [
        edit
        for body, edit in store.edits.readable(private=False).items()
        if body not in heard_by_packer
    ]
    outdated = store.edits.renames().concerned_by(later)
    knowledge = Knowledge.read(store, pack.space.id)
    best = {}
    for prototype in sorted(knowledge.prototypes + knowledge.spares, key=lambda one: one.count):
        best[prototype.key] = prototype.count
    for prototype in pack.prototypes:
        if prototype.label not in outdated and prototype.count > best.get(prototype.key, 0):
            store.prototypes.put(pack.space.id, "spare", prototype)
            best[prototype.key] = prototype.count
