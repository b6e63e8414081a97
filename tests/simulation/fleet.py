"""A simulated fleet, what has truly happened to it, and the promises that it is held to."""

from collections import defaultdict

import numpy as np

from edge_sdk.home.answering.recalling import Recall
from edge_sdk.home.knowledge import Knowledge
from edge_sdk.protocol.items.edits import EVERY_EXAMPLE, Removal, Rename, Withdrawal, decode_edit
from edge_sdk.protocol.merging.prototype import Prototype
from edge_sdk.protocol.plan import Plan
from tests.simulation.parts import (
    NEXT_SPACE,
    SPACE,
    SimulatedDevice,
    SimulatedServer,
)
from tests.simulation.promises import check_counts, check_exact, present


class Fleet:
    def __init__(self, chance, *, listed, with_metric):
        """`listed` says that every prototype has a roster."""
        self.chance = chance
        self.listed = listed
        self.blurred = False
        """A server has been given spares, so that its means need not be exact."""
        self.removed = self.renamed = self.disputed = False
        self.odd = set()
        self.doomed = set()
        """Batches that were withdrawn whole, whatever they turn out to hold."""
        self.set_aside = set()
        """Batches that may be held or suspended, here or there, and so are owed to nobody."""
        self.are_gated = False
        self.now = 0.0
        self.server = SimulatedServer(chance, with_metric=with_metric)
        self.server.plans.body = Plan(SPACE, NEXT_SPACE).encode()
        self.devices = [SimulatedDevice(f"d{n}", chance) for n in range(chance.randint(2, 3))]
        self.loss, self.doubling, self.delay = (chance.choice([0, 0.1, 0.3]) for _ in range(3))
        self.requests, self.replies = [], []
        self.numbers = {}
        self.batches = []
        self.teachers = defaultdict(set)
        """By an example's number, the names under which it was taught."""
        self.lessons, self.moved, self.repeated = [], set(), set()
        self.operators_edits = set()
        self.ever_withdrawn = set()
        self.edited_labels = set()
        self.images, self.backups = [], []
        self.story = []

    def note_new_ids(self):
        """An example gets one if a revoked device had it too. Its vector still names it."""
        for device in self.devices if self.repeated else ():
            for _, id_, _, vector in device.store.examples.vectors(SPACE.id):
                self.numbers.setdefault(id_, int(np.frombuffer(vector, "<f4")[:-1].argmax()))

    def check_the_end(self):
        self.note_new_ids()
        assert self._renames_and_removals() <= self.operators_edits, "the server took a stray edit"
        merged = self._server_prototypes(SPACE)
        # The rest of a partly withdrawn batch needs a device that holds it, to seal it again.
        owed = self.server.model.examples - self._near_withdrawals()
        owed |= {n for device in self.devices for n in device.model.examples}
        withdrawn = {n for edit in self._server_withdrawals() for n in self._named_by(edit)}
        assert withdrawn <= self.ever_withdrawn
        withdrawn |= self.server.model.withdrawn
        withdrawn |= {n for device in self.devices for n in device.model.withdrawn}
        self._check(merged, owed, withdrawn, exact=not self.blurred)
        self._check(self._server_prototypes(NEXT_SPACE), set(), withdrawn, exact=True)
        for device in self.devices:
            assert self._agrees(device), f"{device.name} disagrees with the server"
            self._check_device(device, owed, withdrawn)
            self._check_recall(device)
            kept = {self.numbers[bytes.fromhex(e.id)] for e in device.store.examples.listing(None)}
            assert kept ^ (device.model.examples - withdrawn) <= self.repeated & withdrawn, (
                f"{device.name} keeps the wrong examples"
            )

    def _agrees(self, device):
        def spelt(prototypes):
            return sorted((*one.key, one.count, one.mean.tobytes()) for one in prototypes)

        held = Knowledge.read(device.store, SPACE.id, spares=[]).prototypes
        return spelt(held) == spelt(self._server_prototypes(SPACE))

    def _check_device(self, device, owed, withdrawn):
        knowledge = self._knowledge(device)
        self._check(
            knowledge.prototypes, owed, withdrawn, exact=not (self.blurred or knowledge.remainders)
        )

    def _check(self, prototypes, owed, withdrawn, *, exact):
        # A lesson that was taught twice outlives one withdrawal, which a spare cannot place.
        withdrawn = withdrawn - self.repeated
        owed = owed - self._of_batches(self.set_aside)
        owed = owed - (set() if exact else self.repeated & self._near_withdrawals())
        if exact:
            check_exact(prototypes, owed - self.ever_withdrawn, withdrawn)
        else:
            owed = owed - self.ever_withdrawn
            check_counts(prototypes, owed, withdrawn, listed=self.listed, disputed=self.disputed)

    def _check_recall(self, device):
        """Following the log of changes gives what reading everything does."""

        def spelt(recall):
            memory = recall.memory.tidied()
            rows = memory.prototypes, memory.examples
            facts = [
                (r.vectors.tobytes(), r.owners.tolist(), r.counts.tolist(), r.ids) for r in rows
            ]
            return memory.labels, facts, recall.mostly_local

        with device.store.reading():
            fresh = Recall.read(device.store, SPACE.id)
            device.recall = (device.recall and device.recall.revised(device.store)) or fresh
        assert spelt(device.recall) == spelt(fresh), f"{device.name} missed a change"

    def _server_prototypes(self, space, server=None):
        with (server or self.server).database.reading() as transaction:
            rows = transaction.prototypes_after(space.id, 0, 1000)
        return [one for one in (Prototype.decode(body) for _, body in rows) if one.count]

    def _server_classes(self, server=None):
        classes = {}
        for prototype in self._server_prototypes(SPACE, server):
            classes.setdefault(prototype.label, set()).update(present([prototype]))
        return classes

    def _server_edits(self):
        with self.server.database.reading() as transaction:
            return [decode_edit(body) for _, body in transaction.edits_after(0, 1000)]

    def _server_withdrawals(self):
        return [edit for edit in self._server_edits() if isinstance(edit, Withdrawal)]

    def _renames_and_removals(self):
        return {edit for edit in self._server_edits() if isinstance(edit, Rename | Removal)}

    def _note_spares(self):
        with self.server.database.reading() as transaction:
            self.blurred |= bool(transaction.spared_spaces())

    def _safe(self, examples):
        """Those that no edit can have taken out of a spare, rightly or as a precaution."""
        return set() if self.removed or not self.listed else examples - self._near_edits()

    def _near_edits(self):
        return self._near_withdrawals() | self._of_batches(self.set_aside)

    def _near_withdrawals(self):
        return self._of_batches({self.batches[number] for number in self.ever_withdrawn})

    def _of_batches(self, batches):
        return {number for number, batch in enumerate(self.batches) if batch in batches}

    def _named_by(self, withdrawal):
        return {self.numbers[id_] for id_ in withdrawal.ids if id_ != EVERY_EXAMPLE}

    def _knowledge(self, device):
        stamp = device.store, device.connection.total_changes
        if device.last_read[0] != stamp:
            device.last_read = stamp, Knowledge.read(device.store, SPACE.id)
        return device.last_read[1]
