"""Gives a server all that a device's pack knows, whether or not the teachers are still there."""

import time
from collections import Counter
from collections.abc import Sequence

from broker_server.admin.catalogue import Catalogue
from broker_server.database import Database
from broker_server.database.queries import Transaction
from broker_server.merging.arrivals import Arrivals, Origin
from broker_server.merging.merge import Merge, edits_by_batch, merge_edits
from edge_sdk import InputError
from edge_sdk.protocol import (
    CONTRIBUTIONS,
    Contribution,
    Pack,
    Plan,
    Renames,
    Spare,
    Withdrawal,
    decode_edit,
    digest,
    follow_edits,
    in_turns,
    lacking,
    sketch_kinds,
    withdrawn_ids,
    without_repeats,
)


def unpack(database: Database, plan: Plan, whole: Pack) -> Counter[str]:
    """Gives the examples that each class gained. If this is cut short, doing it again ends it."""
    pack, space = whole.for_a_fleet(), plan.spaces.get(whole.space.id)
    if space is None or space.dimensions != pack.space.dimensions:
        raise InputError(
            f"The pack is in space {pack.space.id}, but this fleet works in space "
            f"{plan.active.id}. Pack on a device with the fleet's encoder, or stage the pack's."
        )
    with database.writing() as transaction:
        pack = _as_welcome(transaction, pack)
        merge_edits(transaction, pack.edits)
        before, catalogue = _counts(transaction, space.id), Catalogue(transaction)
        catalogue.amend(lacking(whole.catalogue_beyond(pack), catalogue.entries, before))
    database.keep_identity()
    for bodies in in_turns(pack.contributions):
        with database.writing() as transaction:
            _add_contributions(transaction, pack, bodies)
    with database.writing() as transaction:
        _add_sketches(transaction, pack)
    for spares in in_turns(pack.spares):
        with database.writing() as transaction:
            _add_spares(transaction, pack, spares)
    with database.reading() as transaction:
        return _counts(transaction, space.id) - before


def _as_welcome(transaction: Transaction, pack: Pack) -> Pack:
    """A new server continues the pack's fleet. Any other takes edits only from its own."""
    identity, digests = transaction.identity, {body: digest(body) for body in pack.edits}
    if pack.fleet not in identity.ids:
        if identity.forebears or not transaction.is_blank():
            known = transaction.known_edits(digests.values())
            return pack.for_another_fleet({body for body in digests if digests[body] in known})
        if pack.fleet:
            transaction.save_identity(identity.continuing(pack.fleet))
    transaction.vouch(
        digests[body]
        for body, edit in pack.edits.items()
        if not (
            identity.has_sealed(edit, body) or (isinstance(edit, Withdrawal) and edit.is_proved)
        )
    )
    return pack


def _counts(transaction: Transaction, space: str) -> Counter[str]:
    return Counter({label: sum(v.values()) for label, v in transaction.classes(space).items()})


def _add_contributions(transaction: Transaction, pack: Pack, bodies: Sequence[bytes]) -> None:
    merge, parts = Merge(transaction), list(map(Contribution.decode, bodies))
    arrivals = Arrivals(transaction, merge, time.time())
    merge.look_up(batches := [part.batch.id for part in parts])
    for body, part in zip(bodies, parts, strict=True):
        if not merge.has_contribution(part.batch.id, item := digest(body)):
            merge.add_contribution(item, body, part)
            arrivals.note(CONTRIBUTIONS, part, Origin())
    arrivals.settle()
    merge.apply()
    edits = edits_by_batch(transaction, batches)
    if spoilt := [p for p in parts if not withdrawn_ids(edits[p.batch.id]).isdisjoint(p.ids)]:
        _add_spares(transaction, pack, pack.spares_of(spoilt))


def _add_sketches(transaction: Transaction, pack: Pack) -> None:
    arrivals = Arrivals(transaction, merge := Merge(transaction), time.time())
    for kind in sketch_kinds():
        for body in pack.items.get(kind.name, ()):
            basis = kind.basis(sketch := kind.decode(body))
            if merge.can_take(kind, basis) and not merge.is_settled(body, basis):
                merge.add_sketch(kind, body, sketch)
                arrivals.note(kind, sketch, Origin())
    arrivals.settle()
    merge.apply()


def _add_spares(transaction: Transaction, pack: Pack, spares: Sequence[Spare]) -> None:
    stored = transaction.edits_after(0, transaction.fleet.edits)
    later = [decode_edit(body) for _, body in stored if body not in pack.edits]
    renames = Renames([*pack.edits.values(), *later])
    merge = Merge(transaction)
    for spare in follow_edits(spares, without_repeats(later, pack.edits.values()), renames):
        merge.add_spare(pack.space.id, spare)
    if merge.apply() and pack.metric:
        transaction.save_spare_metric(pack.space.id, pack.metric)
