"""One seed's story: people teach and edit while things break, and then all is left to settle."""

import math
import random
from contextlib import ExitStack, contextmanager
from io import BytesIO
from unittest import mock

from broker_server.admin import edits, unpacking
from broker_server.merging import exchange, fitting, publisher, sums
from edge_sdk import InputError
from edge_sdk.home import batching, packs
from edge_sdk.home.batching import is_spent
from edge_sdk.protocol.items.contribution import lesson_of
from edge_sdk.protocol.items.edits import EVERY_EXAMPLE
from edge_sdk.protocol.pack import Pack
from edge_sdk.protocol.plan import Plan
from edge_sdk.store.examples import Lesson
from edge_sdk.sync.rules import replica
from tests.simulation.lines import Line
from tests.simulation.operations import OPERATIONS, Operating
from tests.simulation.parts import (
    LABELS,
    MOST_DEVICES,
    MOST_EXAMPLES,
    NEXT_SPACE,
    SPACE,
    SimulatedDevice,
    vector_of,
)
from tests.simulation.promises import present

EVENTS = 24
# Each seed draws its own subset, since one fault can hide the harm of another.
OPTIONAL = [
    "forget_example",
    "forget_class",
    "remove_class",
    "rename_class",
    "withdraw_device",
    "withdraw_lesson",
    "learn_a_second_look",
    "learn_again",
    "relabel_example",
    "carry_pack",
    "carry_foreign_pack",
    "bring_foreign_home",
    "forge_edits",
    "move_fleet",
    "slow_line",
    "cut_line",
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
    roster, batch = chance.choice([2, 128, 128, 128]), chance.choice([2, 64])
    with ExitStack() as patches:
        for module, name, value in (
            (exchange, "PAGE_ITEMS", page),
            (publisher, "PAGE_ITEMS", page),
            (fitting, "_FIT_BURST_S", math.inf),
            (replica, "MAX_ITEMS", items),
            (sums, "MAX_ROSTER", roster),
            (batching, "BATCH_EXAMPLES", batch),
            (batching, "UNPOOLED_LESSONS", chance.choice([0, 1, math.inf, math.inf])),
        ):
            patches.enter_context(mock.patch.object(module, name, value))
        world = World(chance, listed=roster > 2, with_metric=seed % 15 == 0)
        world.misbehave(
            with_frames=seed % 4 == 3, with_goods=seed % 4 == 1, with_operations=seed % 3 == 2
        )
        world.settle()
        world.bring_everything_back()
        world.check_the_end()
        if seed % 5 == 0:
            world.have_a_bad_day()
        world.hand_on_what_the_server_lacks()
    return world


class World(Operating):
    def misbehave(self, *, with_frames, with_goods, with_operations):
        kinds = [kind for kind in OPTIONAL if self.chance.random() < 0.6]
        kinds += ["learn_frames", "learn_frames", "forget_frame"] * 2 * with_frames
        kinds += ["learn_good"] * 6 * with_goods
        # Without rosters, a held lesson that a clone has shared counts twice on its holder.
        kinds += [*OPERATIONS[not self.listed :], "suspend_lesson"] * 2 * with_operations
        for _ in range(EVENTS):
            kind = self.chance.choice(kinds) if kinds and self.chance.random() < 0.6 else "learn"
            device = self.chance.choice(self.devices)
            self.story.append(f"{kind} {device.name}")
            self.note_new_ids()
            self._surviving_power_cuts(device, getattr(self, kind), device)
            if self.chance.random() < 0.15:
                self._check_recall(self.devices[0])
            if self.chance.random() < 0.15:
                self.images.append(device.image())
                self.backups.append(self.server.backup())
            for _ in range(self.chance.choice([0, 1, 1, 2])):
                self.tick([one for one in self.devices if self.chance.random() < 0.7])

    def hand_on_what_the_server_lacks(self):
        """Afterwards no device knows more than the server."""
        lacking = [device for device in self.devices if self._knowledge(device).spare_counts()]
        if lacking and self.listed:
            for device in lacking:
                self._hand_on(device)
            self.settle()
            for device in self.devices:
                assert self._agrees(device), f"{device.name} disagrees with the server"
                assert not self._knowledge(device).remainders, f"{device.name} still has a spare"

    # What people do

    def learn(self, device, key=None, *, odd=False):
        first = len(self.batches)
        new = range(first, min(MOST_EXAMPLES, first + self.chance.randint(1, 3)))
        label, variant = key or (self.chance.choice(LABELS), self.chance.choice(["", "", "v"]))
        salt = device.store.edits.renames().last_from(label)
        self._teach(device, label, variant, {number: bytes([number]) for number in new}, odd=odd)
        if new and not odd and math.inf == batching.UNPOOLED_LESSONS:
            self.lessons.append((label, variant, salt, new))

    def learn_again(self, device):
        """The same pictures under the same name, on a device that does not have them."""
        if self.lessons:
            label, variant, salt, numbers = self.chance.choice(self.lessons)
            store, batches = device.store, {self.batches[number] for number in numbers}
            rows = list(filter(None, map(store.examples.batch, batches)))
            if not (
                any(store.examples.twins(bytes([number]), None) for number in numbers)
                or any(row.foreign or store.examples.label_of(row.id) != label for row in rows)
                or store.edits.renames().last_from(label) != salt
                or batches & self.doomed
                or any(is_spent(store, batch, 1) for batch in batches)
            ):
                self._teach(device, label, variant, {n: bytes([n]) for n in numbers})
                self.repeated.update(numbers)

    def relabel_example(self, device):
        """It gets a new number, so that the means tell it from what it was."""
        held = device.store.examples.listing(None)
        if held and len(self.batches) < MOST_EXAMPLES:
            example = self.chance.choice(held)
            id_, new = bytes.fromhex(example.id), len(self.batches)
            if (old := self.numbers[id_]) not in self.moved:
                taught_as = device.store.examples.batch_of(id_).label
                label = self.chance.choice([one for one in LABELS if one != example.label])
                self._teach(device, label, "", {new: bytes([old])})
                self.moved |= {old, new}
                self._note_forgetting(device, [id_], {example.label, taught_as})

    def _teach(self, device, label, variant, pictures, *, odd=False, call=None):
        lessons = [Lesson(vector_of(n, odd=odd), picture) for n, picture in pictures.items()]
        with device.store.writing():
            ids = [
                one.id for one in device.ledger.teach(label, variant, SPACE.id, lessons, call=call)
            ]
            batches = [device.store.examples.batch_of(id_).id for id_ in ids]
        self.numbers.update(zip(ids, pictures, strict=True))
        for number in pictures:
            self.teachers[number].add(device.name)
        self.batches += batches if max(pictures, default=0) >= len(self.batches) else []
        self.ever_withdrawn |= self._of_batches(self.doomed)
        self.set_aside.update(batches if self.are_gated else ())
        self.odd.update(pictures if odd else ())
        device.model.examples.update(pictures)

    def learn_a_second_look(self, device):
        self.learn(device, odd=True)

    def forget_example(self, device):
        if held := device.store.examples.listing(None):
            example = self.chance.choice(held)
            self._forget(device, [bytes.fromhex(example.id)], example.label)

    def forget_class(self, device):
        label = self.chance.choice(LABELS)
        self._forget(device, device.store.examples.of_class(label), label)

    def _forget(self, device, ids, label):
        taught_as = {device.store.examples.batch_of(id_).label for id_ in ids}
        device.ledger.forget(ids)
        self._note_forgetting(device, ids, {label, *taught_as})

    def _note_forgetting(self, device, ids, labels):
        assert self.numbers.keys() >= {*ids}, "a device holds an example that nobody taught"
        gone = {self.numbers[id_] for id_ in ids}
        self.edited_labels |= labels if gone else set()
        self.ever_withdrawn |= gone
        device.model.withdrawn |= gone

    def remove_class(self, _):
        label = self.chance.choice(LABELS)
        counted = self._server_classes().get(label, set())
        with self._operating():
            edits.remove_class(self.server.database, label, self.chance)
        self._note_withdrawals()
        self.edited_labels.add(label)
        self.removed = True
        if not self.blurred:  # A spare's examples have no ids to withdraw.
            self.server.model.withdrawn |= counted
        assert label not in self._server_classes()

    def rename_class(self, _):
        old, new = self.chance.sample(LABELS, 2)
        expected = self._server_classes()
        if moved := expected.pop(old, None):
            expected[new] = expected.get(new, set()) | moved
        with self._operating():
            edits.rename_class(self.server.database, old, new)
        self.edited_labels |= {old, new}
        self.renamed = True
        assert self.blurred or self._server_classes() == expected

    @contextmanager
    def _operating(self):
        before = self._renames_and_removals()
        yield
        self.operators_edits |= self._renames_and_removals() - before

    def withdraw_device(self, device):
        """Often at the worst moment: it has handed on a lesson that its teacher has yet to send."""
        if self.chance.random() < 0.5:
            self.learn(teacher := self.chance.choice(self.devices))
            self._unpack(device, *self._pack(teacher), teacher.model)
            for _ in range(3):
                self.tick([device])
        for edit in edits.withdraw_device(self.server.database, device.name).alone:
            for number in self._named_by(edit):
                assert device.name in self.teachers[number], "another device's teaching is gone"
        self._note_withdrawals()

    def withdraw_lesson(self, _):
        with self.server.database.reading() as transaction:
            spared = (batch for _, term in transaction.spare_terms() for batch in term.roster)
            batches = sorted(transaction.batches_of(LABELS).union(spared))
        if batches:
            lesson = lesson_of(self.chance.choice(batches))
            edits.withdraw_lessons(self.server.database, [lesson])
            self._note_withdrawals()

    def _note_withdrawals(self):
        for edit in self._server_withdrawals():
            gone = self._named_by(edit)
            if EVERY_EXAMPLE in edit.ids:
                self.doomed.add(edit.batch)
                self.edited_labels.update(LABELS)
            self.ever_withdrawn |= gone | self._of_batches(self.doomed)
            self.server.model.withdrawn |= gone
            self.edited_labels.add(edit.label)

    def carry_pack(self, device):
        pack, known = self._pack(device)
        receiver = self.chance.choice(self.devices)
        self._surviving_power_cuts(receiver, self._unpack, receiver, pack, known, device.model)

    def _pack(self, device):
        """The pack, and the examples that it must give."""
        pack = Pack.read(BytesIO(packs.make_pack(device.store).encode()))
        return pack, self._safe(present(self._knowledge(device).prototypes))

    def _unpack(self, receiver, pack, known, model):
        known |= self._safe(present(self._knowledge(receiver).prototypes))
        try:
            packs.unpack(receiver.ledger, pack, joined=True)
        except InputError:
            assert receiver.store.state.get().fleet is None, "a pack of its own fleet was refused"
            return
        receiver.model.withdrawn |= model.withdrawn
        prototypes = self._knowledge(receiver).prototypes
        assert self.blurred or known <= present(prototypes), "a pack lost an example"
        # Until an exchange finishes, the merged set may hold a batch in an outdated form.
        if receiver.conversation.finished and not receiver.replica.has_unsent():
            self._check_device(receiver, set(), set())

    def move_fleet(self, device):
        """To a new server, by way of a pack. Another device may not live to see it."""
        if self.chance.random() < 0.7:
            self._replace_database(None)
        self._hand_on(device)
        if self.chance.random() < 0.5:
            self.reimage_device(self.chance.choice(self.devices))

    def _hand_on(self, device):
        pack, known = self._pack(device)
        unpacking.unpack(self.server.database, Plan(SPACE), pack)
        self._note_spares()
        self.server.model.withdrawn |= device.model.withdrawn
        self._check(self._server_prototypes(SPACE), known, self.server.model.withdrawn, exact=False)

    def reembed(self, device):
        held = [bytes.fromhex(example.id) for example in device.store.examples.listing(None)]
        numbers = {id_: self.numbers[id_] for id_ in held}
        vectors = {id_: vector_of(n, odd=n in self.odd) for id_, n in numbers.items()}
        device.ledger.add_vectors(NEXT_SPACE.id, vectors)

    # What breaks

    def slow_line(self, device):
        """Messages here have a few hundred bytes, so they take up to half a minute."""
        device.line.bytes_per_s = self.chance.choice([100, 400, 2500])

    def cut_line(self, device):
        device.line = Line(device.line.bytes_per_s)
        device.conversation.start_over()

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
            self._note_teacher(device)

    def clone_device(self, device):
        """At the worst moment: a batch is unsent, and both go on to teach its class."""
        if len(self.devices) < MOST_DEVICES:
            key = self.chance.choice(LABELS), ""
            self.learn(device, key)
            name = self.chance.choice([device.name, f"d{len(self.devices)}"])
            self.devices.append(SimulatedDevice(name, self.chance, device.image()))
            self._note_teacher(self.devices[-1])
            for twin in self.chance.sample([device, self.devices[-1]], self.chance.randint(0, 2)):
                self.learn(twin, key)

    def _note_teacher(self, device):
        """A copy of a home that has never synced is as much a teacher as its original."""
        if not device.store.state.get().receipt:
            for number in device.model.examples:
                self.teachers[number].add(device.name)
                self.repeated |= {number} if len(self.teachers[number]) > 1 else set()

    def crash_server(self, _):
        self.server.boot()
        self.requests.clear()
        self.replies.clear()

    def restore_database(self, _):
        if self.backups:
            self._replace_database(self.chance.choice(self.backups))

    def lose_database(self, _):
        self._replace_database(None)

    def _replace_database(self, backup):
        self.server.restore(backup)
        self.disputed = self.renamed
