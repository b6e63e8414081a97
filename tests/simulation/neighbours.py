"""Another fleet with the same labels, whose homes, packs and edits stray into this one."""

from collections import Counter
from dataclasses import replace
from io import BytesIO

from broker_server.admin import edits, unpacking
from broker_server.database.identity import Identity
from edge_sdk.home import belonging, packs
from edge_sdk.protocol.items.contribution import EXAMPLE_ID_BYTES, Contribution
from edge_sdk.protocol.items.edits import EVERY_EXAMPLE, Removal, Rename, Withdrawal
from edge_sdk.protocol.messages import DISOWNED, Refusal, SyncRequest
from edge_sdk.protocol.pack import Pack
from edge_sdk.protocol.plan import Plan
from edge_sdk.sync.rules.replica import Outcome
from tests.simulation.network import Network
from tests.simulation.parts import LABELS, MOST_DEVICES, SPACE, SimulatedDevice, SimulatedServer


class Neighbours(Network):
    def bring_foreign_home(self, _):
        if len(self.devices) >= MOST_DEVICES:
            return
        stranger = self._stranger()
        with stranger.store.writing():  # As after joining while offline.
            stranger.store.state.set(receipt=None)
        request = stranger.replica.request()
        assert not request.items, "a foreign home sent something"
        reply = self._ask(self.server, stranger.name, request)
        assert isinstance(reply, Refusal), "a foreign home was served"
        before = self._knowledge(stranger).counts()
        belonging.bring_classes(stranger.store, self.server.identity.id)
        bodies, sent = stranger.store.contributions.bodies(SPACE.id), Counter()
        for part in map(Contribution.decode, bodies):
            sent[part.batch.label] += part.count
        assert sent == self._knowledge(stranger).counts() == before, "a class changed on the way"
        stranger.boot()
        self.devices.append(stranger)

    def carry_foreign_pack(self, device):
        stranger = self._stranger()
        pack = Pack.read(BytesIO(packs.make_pack(stranger.store).encode()))
        with self.server.database.reading() as transaction:
            blank = transaction.is_blank()
        if not blank and self.chance.random() < 0.3:
            unpacking.unpack(self.server.database, Plan(SPACE), pack)
            self._note_spares()
        elif device.store.state.get().fleet:
            before = device.store.examples.listing(None)
            packs.unpack(device.ledger, pack, joined=True)
            assert device.store.examples.listing(None) == before, "a pack edited another fleet"

    def forge_edits(self, device):
        """With all that a pack or a listing gives away."""
        old, new = self.chance.sample(LABELS, 2)
        forged = [Rename(self.chance.randint(1, 9), old, new), Removal(old, bytes(8))]
        if self.numbers:
            id_, number = self.chance.choice(sorted(self.numbers.items()))
            one = Withdrawal(self.batches[number], old, (id_,))
            guess = self.chance.randbytes(EXAMPLE_ID_BYTES)
            forged += one, replace(one, keys=(guess,)), replace(one, ids=(EVERY_EXAMPLE,))
        forged += map(Identity((bytes(32),)).sealed, forged.copy())
        request = SyncRequest(
            bytes(8), bytes(8), items={"edits": [one.encode() for one in forged]}, more=True
        )
        verdicts = self._ask(self.server, device.name, request).verdicts
        assert set(verdicts) == {DISOWNED}, "the server took a forged edit"

    def _stranger(self):
        """A device that is in step with a fleet whose operator has renamed and removed."""
        server = SimulatedServer(self.chance, with_metric=False, fleet="theirs")
        server.plans.body = self.server.plans.body
        stranger = SimulatedDevice(f"s{len(self.story)}", self.chance)
        for _ in range(2):
            self.learn(stranger)
            self._exchange(server, stranger)
            edits.rename_class(server.database, *self.chance.sample(LABELS, 2))
            if self.chance.random() < 0.7:
                self._exchange(server, stranger)
        if absent := sorted({*LABELS} - self._server_classes(server).keys()):
            edits.remove_class(server.database, self.chance.choice(absent), self.chance)
        self.forget_example(stranger)
        self._exchange(server, stranger)
        return stranger

    def _exchange(self, server, device):
        outcome = None
        while outcome is not Outcome.FINISHED:
            request = device.replica.request()
            outcome = device.replica.take_reply(request, self._ask(server, device.name, request))

    def _ask(self, server, name, request):
        ((_, reply),) = server.workers[0].answer([(name, request.encode())], self.now)
        return reply
