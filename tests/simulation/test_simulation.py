import itertools
import logging
import random
from dataclasses import replace

import pytest

from broker_server import worker
from broker_server.admin import edits
from broker_server.merging import exchange, merge, receipts
from edge_sdk.home import batching, belonging, ledger, packs, sparing
from edge_sdk.protocol import Contribution, Prototype
from edge_sdk.protocol.items.edits import Suspension
from edge_sdk.protocol.merging import reckoning, spares
from edge_sdk.store import examples, outbox, state
from edge_sdk.sync.rules import conversation
from tests.simulation.parts import SPACE
from tests.simulation.world import World, simulate

SEEDS = 200


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.ERROR)


@pytest.mark.parametrize("first", range(0, SEEDS, 50))
def test_nothing_is_lost_doubled_or_resurrected(first):
    for seed in range(first, first + 50):
        try:
            simulate(seed)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error


def test_a_seed_tells_the_same_story_twice():
    one, other = simulate(7), simulate(7)
    assert (one.story, one.numbers, one.now) == (other.story, other.numbers, other.now)


def test_a_request_says_that_more_is_to_come_while_a_lesson_waits_behind_its_suspension():
    world = World(random.Random(0), listed=True, with_metric=False)
    world.learn(device := world.devices[0])
    world.settle()
    world.suspend_lesson(device)
    world.settle()
    world.lose_database(device)
    sent = []
    for _ in range(3):
        request = device.replica.request()
        sent.append((list(request.items), request.more))
        [(_, reply)] = world.server.workers[0].answer([(device.name, request.encode())], world.now)
        device.replica.take_reply(request, reply)
    assert sent == [([], False), (["edits"], True), (["contributions"], False)]


@pytest.mark.parametrize("is_spare_first", [True, False])
def test_a_lesson_leaves_a_servers_spare_that_has_it_under_another_fleets_name(is_spare_first):
    world = World(random.Random(0), listed=True, with_metric=False)
    world.learn(device := world.devices[0], ("a", ""))
    (part,) = map(Contribution.decode, device.store.contributions.bodies(SPACE.id))
    lesson = Prototype.of(part, "c")
    spare = replace(lesson, count=lesson.count + 1, roster={**lesson.roster, bytes(16): 1})
    if not is_spare_first:
        world.settle()
    with world.server.database.writing() as transaction:
        (merging := merge.Merge(transaction)).add_spare(SPACE.id, spares.Spare(spare, False))
        merging.apply()
    world._ask(world.server, device.name, device.replica.request())

    def count_of_the_spare():
        return sum(one.count for one in world._server_prototypes(SPACE) if one.label == "c")

    assert count_of_the_spare() == 1
    edits.withdraw_lessons(world.server.database, [part.batch.lesson])
    edits.rename_class(world.server.database, "c", "e")
    edits.rename_class(world.server.database, "e", "c")
    assert count_of_the_spare() == 1


def trust_any_receipt(monkeypatch):
    real = receipts.Receipts.edits_given
    monkeypatch.setattr(
        receipts.Receipts,
        "edits_given",
        lambda self, receipt: real(self, receipt) or (0 if receipt else None),
    )


def never_resend(monkeypatch):
    monkeypatch.setattr(outbox.Contributions, "requeue_all", lambda self: None)


def count_withdrawn_examples(monkeypatch):
    monkeypatch.setattr(merge, "withdrawn_ids", lambda _: set())


def reuse_a_batch_after_a_restart(monkeypatch):
    real = batching.Batching.__init__

    def remembering(self, store, chance):
        real(self, store, chance)
        for batch in store.examples.unshared_batches():
            self._waiting[batch.label, batch.variant, batch.renames] = batching._Waiting(
                9, batch, True
            )

    monkeypatch.setattr(batching.Batching, "__init__", remembering)


def name_batches_at_random(monkeypatch):
    real, numbers = batching.batch_id, itertools.count()
    monkeypatch.setattr(batching, "batch_id", lambda _, to: real(b"%d" % next(numbers), to))


def leave_a_relabelled_picture_where_it_was(monkeypatch):
    real = examples.Examples.twins
    monkeypatch.setattr(examples.Examples, "twins", lambda *one: real(*one)[::-1])
    withdraw = ledger.Ledger._withdraw
    monkeypatch.setattr(
        ledger.Ledger, "_withdraw", lambda self, ids: type(ids) is dict or withdraw(self, ids)
    )


def take_any_edit(monkeypatch):
    monkeypatch.setattr(exchange, "admit_edit", lambda *one: {one[3]: one[4]})


def take_any_packs_edits(monkeypatch):
    monkeypatch.setattr(packs, "_as_welcome", lambda _, pack: pack)


def serve_any_fleet(monkeypatch):
    monkeypatch.setattr(worker, "_continue_fleet", lambda _, some: {one.fleet for _, one in some})


def bring_classes_under_their_first_names(monkeypatch):
    monkeypatch.setattr(belonging, "_pin_labels", lambda *_: None)


def withdraw_whatever_was_sent(monkeypatch):
    monkeypatch.setattr(
        examples.Examples, "teacher", lambda self, _: state.StateRow(self._db).get().name
    )


def treat_absence_as_deletion(monkeypatch):
    monkeypatch.setattr(sparing, "outlasting", lambda *_: [])


def keep_spares_through_edits(monkeypatch):
    monkeypatch.setattr(spares.Spare, "withdrawing", lambda self, *_: self)


def count_spares_whole(monkeypatch):
    monkeypatch.setattr(reckoning.Reckoning, "_uncounted", lambda _, roster: dict(roster))


def pack_only_contributions(monkeypatch):
    real = packs.make_pack
    monkeypatch.setattr(packs, "make_pack", lambda store: replace(real(store), spares=[]))


def unpack_only_contributions(monkeypatch):
    monkeypatch.setattr(merge.Merge, "add_spare", lambda *_: None)


def retry_while_bytes_move(monkeypatch):
    monkeypatch.setattr(conversation.Conversation, "moving", lambda *_: None)


def overlook_changes(monkeypatch):
    real = state.StateRow.changes_after
    monkeypatch.setattr(state.StateRow, "changes_after", lambda self, n: real(self, n + 2))


def keep_withdrawn_examples(monkeypatch):
    monkeypatch.setattr(examples.Examples, "delete", lambda *_: None)


def keep_withdrawn_sketches(monkeypatch):
    monkeypatch.setattr("broker_server.database.sketches.Sketches.drop_withdrawn", lambda *_: None)


def count_suspended_lessons(monkeypatch):
    monkeypatch.setattr(merge, "suspended_batches", lambda _: set())


def keep_spares_through_suspensions(monkeypatch):
    monkeypatch.setattr(
        sparing,
        "without_repeats",
        lambda news, _: [e for e in news if not isinstance(e, Suspension)],
    )


def send_held_lessons(monkeypatch):
    monkeypatch.setattr(outbox, "is_held", lambda _: "0")


def never_mark_as_covered(monkeypatch):
    monkeypatch.setattr(outbox.Contributions, "cover", lambda *_: False)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("break_a_rule", "complaint"),
    [
        (trust_any_receipt, "lost|hash"),
        (never_resend, "lost"),
        (count_withdrawn_examples, "came back"),
        (reuse_a_batch_after_a_restart, "lost"),
        (treat_absence_as_deletion, "lost the class"),
        (keep_spares_through_edits, "came back"),
        (count_spares_whole, "doubled"),
        (pack_only_contributions, "pack lost"),
        (unpack_only_contributions, "lost"),
        (retry_while_bytes_move, "piles up"),
        (overlook_changes, "missed a change"),
        (keep_withdrawn_examples, "lost|wrong examples"),
        (never_mark_as_covered, "doubled"),
        (keep_withdrawn_sketches, "frame came back"),
        (count_suspended_lessons, "came back|changed a bit"),
        (keep_spares_through_suspensions, "came back|changed a bit"),
        (send_held_lessons, "left its device"),
        (name_batches_at_random, "doubled"),
        (leave_a_relabelled_picture_where_it_was, "came back|wrong examples"),
        (take_any_edit, "forged"),
        (take_any_packs_edits, "edited another fleet"),
        (serve_any_fleet, "served"),
        (bring_classes_under_their_first_names, "changed on the way"),
        (withdraw_whatever_was_sent, "another device's teaching"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_breaking_a_rule_is_caught(monkeypatch, break_a_rule, complaint):
    break_a_rule(monkeypatch)

    def complaints():
        # This fault shows in one story of hundreds, so a seed that showed it comes first.
        for seed in [304] * (break_a_rule is reuse_a_batch_after_a_restart) + [*range(1000)]:
            try:
                simulate(seed)
            except AssertionError as error:
                yield str(error)

    assert any(word in text for text in complaints() for word in complaint.split("|"))
