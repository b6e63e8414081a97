"""Lessons are held, wait for approval, and are suspended and resumed."""

from broker_server.admin import catalogue, lessons
from broker_server.database.history.lessons import Batches, Filters
from broker_server.merging.merge import make_edits
from edge_sdk.home import holding
from edge_sdk.home.answering.recalling import Recall
from edge_sdk.protocol import EVERY_DEVICE, Contribution, Suspension, lesson_of, suspended_batches
from edge_sdk.protocol.merging.fingerprints import read_classes_id
from edge_sdk.recognition.cuts import DEFAULT_CUTS
from edge_sdk.store.lessons import Call
from tests.simulation.goods import Inspecting
from tests.simulation.parts import LABELS, MOST_EXAMPLES, SPACE
from tests.simulation.promises import present

OPERATIONS = ["learn_held", "share_held", "suspend_lesson", "resume_lesson", "switch_approval"]
_FAULTS = ["crash_device", "cut_line", "crash_server"]


class Operating(Inspecting):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.never_shared = set()

    def learn_held(self, device):
        first = len(self.batches)
        new = range(first, min(MOST_EXAMPLES, first + self.chance.randint(1, 3)))
        pictures = {number: bytes([number]) for number in new}
        self._teach(device, self.chance.choice(LABELS), "", pictures, call=Call.now(hold=True))
        self.set_aside.update(self.batches[first:])
        self.never_shared.update(new)
        self.moved.update(new)  # Only the commands keep a held lesson from moving a picture.
        device.model.held.update(new)

    def share_held(self, device):
        holding.share(device.store, None)
        self.never_shared -= device.model.held
        device.model.held.clear()

    def suspend_lesson(self, _):
        self._switch_some(suspended=True)

    def resume_lesson(self, _):
        self._switch_some(suspended=False)

    def switch_approval(self, device):
        names = self.chance.choice([(), EVERY_DEVICE, (device.name,)])
        catalogue.configure(self.server.database, {"approve": names})
        self.are_gated = True
        self.set_aside.update(self.batches)
        self.edited_labels.update(LABELS)

    def _switch_some(self, *, suspended):
        if listed := self._listed(only_suspended=not suspended):
            chosen = self.chance.sample(listed, self.chance.randint(1, min(len(listed), 3)))
            self.set_aside.update(batch for batch in self.batches if lesson_of(batch) in chosen)
            self.edited_labels.update(LABELS)
            lessons.set_suspended(self.server.database, chosen, suspended=suspended)

    def _listed(self, **filters):
        found = lessons.list_lessons(self.server.database, Filters(**filters))
        return sorted(bytes.fromhex(one.id) for one in found)

    def bring_everything_back(self):
        """Once the fleet has settled, what is out is out everywhere. Afterwards nothing is."""
        if not (self.set_aside or self.are_gated or self._listed(only_suspended=True)):
            return
        out = self._of_batches(batches := suspended_batches(self._server_edits()))
        with self.server.database.reading() as transaction:
            rows = transaction.contributions_of(set(self.batches))
        sent = {self.numbers.get(id_) for row in rows for id_ in Contribution.decode(row.body).ids}
        assert sent.isdisjoint(self.never_shared), "a held lesson left its device"
        prototypes = self._server_prototypes(SPACE)
        self._check(prototypes, set(), out, exact=not self.blurred)
        for device in self.devices:
            self._check_recall(device)
            self._check_device(device, set(), out)
            ids = device.recall.memory.tidied().examples.ids
            counted = {self.numbers.get(bytes.fromhex(id_)) for id_ in ids}
            assert counted.isdisjoint(out), f"a suspended example came back on {device.name}"
            held = device.model.held - self._near_withdrawals()
            held -= self._of_batches(batches)
            assert held <= present(self._knowledge(device).prototypes), "a held lesson is lost"
        catalogue.configure(self.server.database, {"approve": ()})
        for device in self.devices:
            self.share_held(device)
        self._resume(batches)
        self.settle()
        self.are_gated = False
        # What only a spare knew has gone with it, and so has a held lesson with its disk.
        with self.server.database.reading() as transaction:
            self.set_aside -= {row.batch for row in transaction.contributions_of(self.set_aside)}
        for model in (self.server.model, *(device.model for device in self.devices)):
            self.set_aside -= {self.batches[number] for number in model.examples}

    def _resume(self, batches):
        """Also those of which no contribution has come back since the database was lost."""
        lessons.set_suspended(self.server.database, batches, suspended=False)
        with self.server.database.writing() as transaction:
            rest = Batches(transaction).suspended(batches)
            make_edits(transaction, [Suspension(one, 2**50, True) for one in sorted(rest)])

    def have_a_bad_day(self):
        """Suspending it gives back every bit of before, and resuming every bit of after."""
        if self.blurred or any(self._knowledge(one).remainders for one in self.devices):
            return
        before, first = self._everything(), len(self.batches)
        for _ in range(self.chance.randint(1, 5)):
            teach = self.chance.choice([self.learn, self.learn_a_second_look, self.learn_held])
            teach(self.chance.choice(self.devices))
            self._stumble()
        for device in self.devices:
            self.share_held(device)
        after, day = self._everything(), sorted({*map(lesson_of, self.batches[first:])})
        for suspended, expected in [(True, before), (False, after)] * self.chance.randint(1, 2):
            self.set_aside.update(self.batches[first:])
            self.edited_labels.update(LABELS)
            self.chance.shuffle(day)
            for some in filter(None, (day[::2], day[1::2])):
                lessons.set_suspended(self.server.database, some, suspended=suspended)
                self._stumble()
            assert self._everything() == expected, "undoing a day changed a bit"

    def _stumble(self):
        self.loss, self.doubling, self.delay = (self.chance.choice([0, 0.3]) for _ in range(3))
        getattr(self, self.chance.choice(_FAULTS))(self.chance.choice(self.devices))
        for _ in range(self.chance.randint(0, 3)):
            self.tick([one for one in self.devices if self.chance.random() < 0.7])

    def _everything(self):
        """All that the devices' answers follow from, once they are in step."""
        self.settle()
        for device in self.devices:  # Announcements name no metric for a space without classes.
            device.conversation.ask()
        self.settle()
        found = []
        for device in self.devices:
            self._check_recall(device)
            memory, store = (recall := Recall.read(device.store, SPACE.id)).memory, device.store
            rows = [
                (r.vectors.tobytes(), r.counts.tolist(), r.ids)
                for r in (memory.prototypes, memory.examples)
            ]
            metric = store.spaces.get(SPACE.id).metric if len(memory) else None
            found.append((memory.labels, rows, metric, id_ := recall.knowledge(b"", DEFAULT_CUTS)))
            if len(memory):
                held = lessons.list_lessons(
                    self.server.database, Filters(), knowledge=read_classes_id(id_)
                )
                assert sum(one.count for one in held) == memory.prototypes.counts.sum(), (
                    "an id's lessons are wrong"
                )
        return found
