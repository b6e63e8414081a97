"""One seed's story: people teach and edit while things break, and then all is left to settle."""

import math
import random
from contextlib import ExitStack
from unittest import mock

from broker_server import edits, exchange, fitting, publisher
from edge_sdk import packs
from edge_sdk.errors import StorageError
from edge_sdk.knowledge import Knowledge
from edge_sdk.protocol.edits import Withdrawal, decode_edit
from edge_sdk.protocol.merge import Prototype
from edge_sdk.protocol.messages import SyncReply, SyncRequest, decode_request
from edge_sdk.protocol.plan import Plan
from edge_sdk.store.examples import Lesson
from edge_sdk.sync import machine, replica
from tests.simulation.parts import (
    MOST_EXAMPLES,
    NEXT_SPACE,
    SPACE,
    SimulatedDevice,
    SimulatedServer,
    members,
    vector_of,
)

LABELS = ("a", "b", "c", "d")
EVENTS = 24
MOST_DEVICES = 4
# Each seed draws its own subset, since one fault can hide the harm of another.
OPTIONAL = [
    "forget_example",
    "forget_class",
    "remove_class",
    "rename_class",
    "withdraw_device",
    "carry_pack",
    "reembed",
    "crash_device",
    "lose_power",
    "reimage_device",
    "clone_device",
    "restore_device",
    "crash_server",
    "restore_database",
    "lose_database",
]


def simulate(seed):
    """Raises AssertionError if a promise is broken."""
    chance = random.Random(seed)
    page, items = chance.choice([1, 2, 512]), chance.choice([1, 3, 64])
    with ExitStack() as patches:
        for module, name, value in (
            (exchange, "PAGE_ITEMS", page),
            (publisher, "PAGE_ITEMS", page),
            (fitting, "_FIT_BURST_S", math.inf),
            (replica, "MAX_ITEMS", items),
        ):
            patches.enter_context(mock.patch.object(module, name, value))
        world = World(chance)
        world.misbehave()
        world.settle()
        world.check_the_end()
    return world


class World:
    def __init__(self, chance):
        self.chance = chance
        self.now = 0.0
        self.server = SimulatedServer(chance, with_metric=chance.random() < 0.05)
        self.server.plans.body = Plan(SPACE, NEXT_SPACE).encode()
        self.devices = [SimulatedDevice(f"d{n}", chance) for n in range(chance.randint(2, 3))]
        self.loss, self.doubling, self.delay = (chance.choice([0, 0.1, 0.3]) for _ in range(3))
        self.requests, self.replies = [], []
        self.numbers = {}
        self.batches = []
        self.ever_withdrawn = set()
        self.edited_labels = set()
        self.images, self.backups = [], []
        self.story = []

    # The network

    def misbehave(self):
        kinds = [kind for kind in OPTIONAL if self.chance.random() < 0.6]
        for _ in range(EVENTS):
            kind = self.chance.choice(kinds) if kinds and self.chance.random() < 0.6 else "learn"
            device = self.chance.choice(self.devices)
            self.story.append(f"{kind} {device.name}")
            self._surviving_power_cuts(device, getattr(self, kind), device)
            if self.chance.random() < 0.15:
                self.images.append(device.image())
                self.backups.append(self.server.backup())
            for _ in range(self.chance.choice([0, 1, 1, 2])):
                self.tick([one for one in self.devices if self.chance.random() < 0.7])

    def settle(self):
        """No more faults, and nobody asks for a sync: the devices' own timers must do."""
        self.loss = self.doubling = self.delay = 0
        for device in self.devices:
            device.connection.set_progress_handler(None, 0)
        self.now += machine.ASK_EVERY_S
        calm_ticks = 0
        for _ in range(600):
            self.tick(self.devices)
            calm = not self.requests and all(self._is_idle(device) for device in self.devices)
            calm_ticks = calm_ticks + 1 if calm else 0
            if calm_ticks == 3:  # By then, an announcement that had to rest has gone out.
                return
        raise AssertionError("the fleet never settles")

    def _is_idle(self, device):
        waiting = device.machine.wake_at < self.now + machine.FIRST_RETRY_S
        return device.machine.finished and not waiting and not device.replica.has_unsent()

    def tick(self, online):
        self.now += self.chance.uniform(0.1, 1.5)
        for device in online:
            self._surviving_power_cuts(device, self._speak, device)
        arriving = self._deliver(self.requests)
        worker = self.chance.choice(self.server.workers)
        for (name, payload, model), (_, reply) in self._serve(worker, arriving):
            request = decode_request(payload)
            if isinstance(reply, SyncReply) and not (request.more or reply.resend):
                self.server.model.absorb(model)
            self.replies.append((name, reply.encode()))
        if not self.loss or (arriving and self.chance.random() < 0.5):
            heads = self.chance.choice(self.server.workers).heads(self.now)
            self.replies += [(None, head.encode()) for head in heads if head.space == SPACE.id]
        for name, payload in self._deliver(self.replies):
            for device in online:
                if name in (None, device.name):
                    self._surviving_power_cuts(device, self._hear, device, payload)

    def _serve(self, worker, arriving):
        answers = worker.answer([(name, payload) for name, payload, _ in arriving], self.now)
        assert len(answers) == len(arriving)
        is_sync = [isinstance(decode_request(one[1]), SyncRequest) for one in arriving]
        # A worker answers fetches first.
        ordered = [
            one for _, one in sorted(zip(is_sync, arriving, strict=True), key=lambda p: p[0])
        ]
        return zip(ordered, answers, strict=True)

    def _deliver(self, queue):
        """Take what arrives now out of a queue; the rest is lost, or comes later, or again."""
        self.chance.shuffle(queue)
        arriving, staying = [], []
        for message in queue:
            if self.chance.random() < self.delay:
                staying.append(message)
            elif self.chance.random() >= self.loss:
                arriving.append(message)
                if self.chance.random() < self.doubling:
                    staying.append(message)
        queue[:] = staying
        return arriving

    def _speak(self, device):
        if device.machine.finished and device.replica.has_unsent():
            device.machine.ask()
        if payload := device.machine.poll(self.now):
            if device.machine.unanswered == 1:
                is_sync = isinstance(decode_request(payload), SyncRequest)
                device.model_when_asking = device.model.copy() if is_sync else None
            self.requests.append((device.name, payload, device.model_when_asking))

    def _hear(self, device, payload):
        before, exchanges = self._knowledge(device).counts(), device.machine.exchanges
        device.machine.receive(payload, self.now)
        assert device.machine.problem is None, device.machine.problem
        after = self._knowledge(device)
        lost = before.keys() - after.counts().keys() - self.edited_labels
        assert not lost, f"{device.name} lost the class {lost}, which nobody edited"
        if device.machine.exchanges > exchanges:
            self._check_counted(after.prototypes, device.model.examples, device.model.withdrawn)

    def _surviving_power_cuts(self, device, action, *arguments):
        try:
            action(*arguments)
        except StorageError:
            device.boot()

    def _knowledge(self, device):
        stamp = device.store, device.connection.total_changes
        if device.last_read[0] != stamp:
            device.last_read = stamp, Knowledge.read(device.store, SPACE.id)
        return device.last_read[1]

    # What people do

    def learn(self, device, key=None):
        first = len(self.batches)
        new = range(first, min(MOST_EXAMPLES, first + self.chance.randint(1, 3)))
        label, variant = key or (self.chance.choice(LABELS), self.chance.choice(["", "", "v"]))
        lessons = [Lesson(vector_of(number), bytes([number])) for number in new]
        with device.store.writing():
            ids = device.ledger.teach(label, variant, SPACE.id, lessons)
            batches = [device.store.examples.batch_of(id_).id for id_ in ids]
        self.numbers.update(zip(ids, new, strict=True))
        self.batches += batches
        device.model.examples.update(new)

    def forget_example(self, device):
        if held := device.store.examples.listing(None):
            example = self.chance.choice(held)
            id_ = bytes.fromhex(example.id)
            self._forget(device, {device.store.examples.batch_of(id_): [id_]}, example.label)

    def forget_class(self, device):
        label = self.chance.choice(LABELS)
        self._forget(device, device.store.examples.of_class(label), label)

    def _forget(self, device, examples, label):
        device.ledger.forget(examples)
        gone = {self.numbers[id_] for ids in examples.values() for id_ in ids}
        self.edited_labels |= {label, *(batch.label for batch in examples)} if gone else set()
        self.ever_withdrawn |= gone
        device.model.withdrawn |= gone

    def remove_class(self, _):
        label = self.chance.choice(LABELS)
        counted = self._server_classes().get(label, set())
        edits.remove_class(self.server.database, label, self.chance)
        self._note_withdrawals()
        self.edited_labels.add(label)
        self.server.model.withdrawn |= counted
        assert label not in self._server_classes()

    def rename_class(self, _):
        old, new = self.chance.sample(LABELS, 2)
        expected = self._server_classes()
        if moved := expected.pop(old, None):
            expected[new] = expected.get(new, set()) | moved
        edits.rename_class(self.server.database, old, new)
        self.edited_labels |= {old, new}
        assert self._server_classes() == expected

    def withdraw_device(self, device):
        edits.withdraw_device(self.server.database, device.name)
        self._note_withdrawals()

    def _note_withdrawals(self):
        for edit in self._server_withdrawals():
            gone = {self.numbers[id_] for id_ in edit.ids}
            self.ever_withdrawn |= gone
            self.server.model.withdrawn |= gone
            self.edited_labels.add(edit.label)

    def carry_pack(self, device):
        pack = packs.Pack.decode(packs.make_pack(device.store).encode())
        receiver = self.chance.choice(self.devices)
        self._surviving_power_cuts(receiver, self._unpack, receiver, pack, device.model)

    def _unpack(self, receiver, pack, model):
        packs.unpack(receiver.ledger, pack)
        receiver.model.withdrawn |= model.withdrawn

    def reembed(self, device):
        held = [bytes.fromhex(example.id) for example in device.store.examples.listing(None)]
        device.ledger.add_vectors(
            NEXT_SPACE.id, {id_: vector_of(self.numbers[id_]) for id_ in held}
        )

    # What breaks

    def crash_device(self, device):
        device.boot()

    def lose_power(self, device):
        device.lose_power_soon()
        try:
            self.tick([device])
            self.learn(device)
        finally:
            device.connection.set_progress_handler(None, 0)

    def reimage_device(self, device):
        device.flash(None)

    def restore_device(self, device):
        if self.images:
            device.flash(self.chance.choice(self.images))

    def clone_device(self, device):
        """At the worst moment: a batch is unsent, and both go on to teach its class."""
        if len(self.devices) < MOST_DEVICES:
            key = self.chance.choice(LABELS), ""
            self.learn(device, key)
            name = self.chance.choice([device.name, f"d{len(self.devices)}"])
            self.devices.append(SimulatedDevice(name, self.chance, device.image()))
            for twin in self.chance.sample([device, self.devices[-1]], self.chance.randint(0, 2)):
                self.learn(twin, key)

    def crash_server(self, _):
        self.server.boot()
        self.requests.clear()
        self.replies.clear()

    def restore_database(self, _):
        if self.backups:
            self.server.restore(self.chance.choice(self.backups))

    def lose_database(self, _):
        self.server.restore(None)

    # The promises

    def check_the_end(self):
        merged = self._server_prototypes(SPACE)
        hit = {self.batches[number] for number in self.ever_withdrawn}
        # The rest of a partly withdrawn batch needs a device that holds it, to seal it again.
        owed = {n for n in self.server.model.examples if self.batches[n] not in hit}
        owed |= {n for device in self.devices for n in device.model.examples}
        withdrawn = {self.numbers[id_] for edit in self._server_withdrawals() for id_ in edit.ids}
        assert withdrawn <= self.ever_withdrawn
        withdrawn |= self.server.model.withdrawn
        withdrawn |= {n for device in self.devices for n in device.model.withdrawn}
        self._check_counted(merged, owed, withdrawn)
        self._check_counted(self._server_prototypes(NEXT_SPACE), set(), withdrawn)
        expected = sorted(prototype.encode() for prototype in merged)
        for device in self.devices:
            knowledge = self._knowledge(device)
            held = sorted(prototype.encode() for prototype in knowledge.prototypes)
            assert held == expected, f"{device.name} disagrees with the server"
            spared = {n for spare in knowledge.spares for n in members(spare)}
            assert not spared & withdrawn, f"{device.name} has a spare with a withdrawn example"
            kept = {self.numbers[bytes.fromhex(e.id)] for e in device.store.examples.listing(None)}
            assert kept == device.model.examples - withdrawn, (
                f"{device.name} keeps the wrong examples"
            )

    def _check_counted(self, prototypes, owed, withdrawn):
        counted = [number for prototype in prototypes for number in members(prototype)]
        assert len(counted) == len(set(counted)), "an example is doubled"
        assert owed - self.ever_withdrawn <= set(counted), "an example is lost"
        assert not withdrawn.intersection(counted), "a withdrawn example came back"

    def _server_prototypes(self, space):
        with self.server.database.reading() as transaction:
            rows = transaction.prototypes_after(space.id, 0, 1000)
        return [one for one in (Prototype.decode(body) for _, body in rows) if one.count]

    def _server_classes(self):
        classes = {}
        for prototype in self._server_prototypes(SPACE):
            classes.setdefault(prototype.label, set()).update(members(prototype))
        return classes

    def _server_withdrawals(self):
        with self.server.database.reading() as transaction:
            rows = transaction.edits_after(0, 1000)
        return [edit for edit in (decode_edit(b) for _, b in rows) if isinstance(edit, Withdrawal)]
