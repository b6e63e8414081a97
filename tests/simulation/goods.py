"""Examples are sketched as good, and each class's reference is held to those that should count."""

import numpy as np

from broker_server.database.sketches import Sketches
from edge_sdk.protocol.items.edits import Withdrawal, suspended_batches, withdrawn_ids
from edge_sdk.protocol.items.index import part_name
from edge_sdk.protocol.items.kinds import Basis
from edge_sdk.protocol.items.reference import (
    REFERENCES,
    Member,
    Piece,
    Reference,
    read_result,
    sketch,
)
from tests.simulation.frames import Framing

_REFERENCE = Reference("cccc", 1, np.eye(2, dtype="f4"), np.ones(1, "f4"), 1, 0, 0, 0, 0)


class Inspecting(Framing):
    has_goods = False

    def learn_good(self, device):
        if held := device.store.examples.listing(None):
            example = self.chance.choice(held)
            batch = device.store.examples.batch_of(id_ := bytes.fromhex(example.id)).id
            with device.store.writing():
                for body in sketch(_REFERENCE, Member(id_, Basis(batch, (id_,)))):
                    device.ledger.add_sketch(REFERENCES, body)
                device.store.results.want(part_name(REFERENCES.name, example.label))
            self.has_goods = True

    def settle(self):
        super().settle()
        if self.has_goods:
            for device in self.devices:
                with device.store.writing():
                    for label in device.store.sketches(REFERENCES).labels():
                        device.store.results.want(part_name(REFERENCES.name, label))
                device.conversation.ask()
            super().settle()
            self._check_references()

    def _check_references(self):
        withdrawn = withdrawn_ids(e for e in self._server_edits() if isinstance(e, Withdrawal))
        with self.server.database.reading() as transaction:
            stored = set(Sketches(transaction).bodies(REFERENCES.name))
        assert withdrawn.isdisjoint(Piece.decode(body).basis.ids[0] for body in stored)
        batches = suspended_batches(self._server_edits())
        out = {
            one.ids[0] for one in (Piece.decode(b).basis for b in stored) if one.batch in batches
        }
        for device in self.devices:
            sketches, results, seen = device.store.sketches(REFERENCES), device.store.results, []
            for label in results.parts(REFERENCES.name):
                content = results.get(part_name(REFERENCES.name, label))
                tags = (
                    [m.tag for one in read_result(content) for m in one.members] if content else []
                )
                own = {
                    basis.ids[0]
                    for one in sketches.of_class(label)
                    for basis in [Piece.decode(sketches.body(one)).basis]
                    if not device.store.lessons.is_held(basis.batch)
                }
                assert own <= {*tags}, f"a good picture of {device.name} is lost from {label}"
                seen += tags
            assert withdrawn.isdisjoint(seen), "a withdrawn good picture came back"
            assert out.isdisjoint(seen), "a suspended good picture came back"
            assert len(seen) == len({*seen}), "a good picture counts twice"
