"""Frames are taught and withdrawn, and the fleet's finder is held to those that should count."""

import numpy as np

from broker_server.database.sketches import Sketches
from edge_sdk.home.finding.recalling import Finders
from edge_sdk.home.finding.sketching import Sketch
from edge_sdk.protocol.items.edits import Withdrawal, suspended_batches, withdrawn_ids
from edge_sdk.protocol.items.finder import FINDERS, Piece, merge_pieces, read_result
from edge_sdk.recognition.finder import Tally
from edge_sdk.store.frames import Shot
from tests.simulation.neighbours import Neighbours

_SPACE = "cccc"


class Framing(Neighbours):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.frame_batches = set()

    def learn_frames(self, device):
        """There are few pictures, so some are taught again, here or elsewhere."""
        pictures = self.chance.sample(range(6), self.chance.randint(1, 3))
        with device.store.writing():
            ids = device.ledger.add_frames(
                [Shot(bytes([n]), [], 1, picture=b"kept") for n in pictures]
            )
            self.frame_batches.add(device.store.frames.batch_of(ids[0]))
        self._sketch(device)

    def forget_frame(self, device):
        if held := device.store.frames.listing():
            device.ledger.forget_frames([bytes.fromhex(self.chance.choice(held).id)])
            self._sketch(device)

    def settle(self):
        super().settle()
        if self.frame_batches:
            for device in self.devices:
                self._sketch(device)
                with device.store.writing():
                    device.store.results.want(FINDERS.name)
                device.conversation.ask()
            super().settle()
            self._check_finders()

    def _sketch(self, device):
        frames = device.store.frames
        for batch in frames.unsketched(_SPACE):
            tally, ids = Tally(_SPACE, 2), list(frames.keys(batch))
            for id_ in ids:
                patches = np.random.default_rng(frames.get(id_).pixel_hash[0]).random(
                    (2, 2, 2), "f"
                )
                tally.add(patches, np.array([[0, 0, 0.5, 0.5, 1]]), 1)
            Sketch(ids, tally.solve()).store(device.ledger)

    def _check_finders(self):
        with self.server.database.reading() as transaction:
            pieces = list(map(Piece.decode, Sketches(transaction).counting(FINDERS.name)))
        merged = {id_ for piece in pieces for id_ in piece.basis.ids}
        withdrawn = withdrawn_ids(e for e in self._server_edits() if isinstance(e, Withdrawal))
        assert merged.isdisjoint(withdrawn), "a withdrawn frame came back"
        out = suspended_batches(self._server_edits())
        assert out.isdisjoint(piece.basis.batch for piece in pieces), "a suspended frame came back"
        for device in self.devices:
            frames = device.store.frames
            kept = {bytes.fromhex(frame.id) for frame in frames.listing()}
            kept -= {id_ for batch in out for id_ in frames.keys(batch)}
            held = {
                id_
                for body in device.store.sketches(FINDERS).counting()
                for id_ in Piece.decode(body).basis.ids
            }
            assert kept <= held <= merged, f"a frame of {device.name} is lost"
            finder = Finders(device.store).by_space().get(_SPACE)
            expected = sum(one.finder.frames for one in read_result(merge_pieces(pieces)))
            if expected:
                assert device.store.results.get(FINDERS.name) == merge_pieces(pieces)
                assert 0 < finder.frames <= expected, f"{device.name} has doubled a frame"

    def _server_withdrawals(self):
        return [one for one in super()._server_withdrawals() if one.batch not in self.frame_batches]
