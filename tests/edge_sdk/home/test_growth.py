"""Work follows what changed. These count steps and bytes; benchmarks/speed.py has the times."""

import random
import tracemalloc
from types import SimpleNamespace

import pytest

from edge_sdk import FormatError
from edge_sdk.home.answering import local_metric, snapshots
from edge_sdk.protocol.items.edits import Rename
from edge_sdk.store import outbox
from edge_sdk.store.examples import Lesson
from tests.commands import counts, teach
from tests.encoders import picture


def steps_of(device, work):
    """How much SQLite does, on both of a device's connections."""
    steps = []
    connections = device._store._connection, device._reader._connection
    for connection in connections:
        connection.set_progress_handler(lambda: steps.append(1), 10)
    work()
    for connection in connections:
        connection.set_progress_handler(None, 0)
    return len(steps)


@pytest.fixture
def always_large(monkeypatch):
    """Every home counts as large, and nothing is rebuilt unasked."""
    monkeypatch.setattr(snapshots, "MOST_ROWS_TO_WAIT_FOR", 0)
    monkeypatch.setattr(snapshots, "_LOOK_EVERY_S", 1000)


@pytest.mark.parametrize("predicts", [False, True], ids=["teaching", "also predicting"])
def test_a_lesson_reads_no_more_among_more_classes(open_device, always_large, predicts):
    device, steps = open_device(), []
    for classes in (range(70), range(70, 350)):
        for kind in classes:
            teach(device, f"class {kind}", kind, [0])
        if predicts:
            device.warm_up()
        steps.append(
            steps_of(device, lambda k=classes.stop: teach(device, f"new {k}", -k % 999, [0]))
        )
    assert steps[1] < 1.2 * steps[0]


def test_forgetting_one_of_many_costs_no_more_than_one_of_few(open_device):
    steps = []
    for count in (64, 640):
        device = open_device(f"of {count}")
        first = teach(device, "cat", 0, range(count)).example_ids[0]
        steps.append(steps_of(device, lambda d=device, id_=first: d.forget_example(id_)))
    assert steps[1] < 1.2 * steps[0]


def test_a_revised_classifier_knows_what_a_fresh_one_does(open_device, always_large):
    device, chance = open_device(), random.Random(0)
    for kind in range(8):
        teach(device, f"class {kind}", kind, range(3))
    device.warm_up()
    for shot in range(3, 60):
        kind, taught = chance.randrange(12), device.examples()
        if chance.random() < 0.6:
            teach(device, f"class {kind}", kind, [shot])
        elif chance.random() < 0.7:
            device.forget_example(chance.choice(taught).id)
        else:
            device.forget_class(chance.choice(taught).label)
        known = counts(device)
        answer = device.predict(picture(kind, 99), threshold=0, explain=True)
        assert {one.label for one in answer.candidates} <= known.keys()
        assert {one.id for one in answer.neighbours} <= {one.id for one in device.examples()}
        assert (answer.label == f"class {kind}") == (f"class {kind}" in known)
    device._snapshots.catch_up()
    asked = picture(3, 99)
    assert device.predict(asked, explain=True) == open_device().predict(asked, explain=True)


def test_the_metric_is_fitted_anew_only_when_its_contributions_change(open_device, monkeypatch):
    fits, real = [], local_metric.fit_metric
    monkeypatch.setattr(local_metric, "fit_metric", lambda groups: fits.append(1) or real(groups))
    monkeypatch.setattr(local_metric, "LEAST_TO_KEEP", 1)
    device = open_device()
    teach(device, "cat", 0, range(3))
    device.warm_up()
    device.configure(classifier="euclidean")
    device.configure(classifier="metric")
    assert len(fits) == 1
    teach(device, "cat", 0, range(3, 6))
    answer = device.predict(picture(0, 9))
    assert (open_device().predict(picture(0, 9)), len(fits)) == (answer, 2)
    kept = device._home.cache / "metric"
    kept.write_bytes(kept.read_bytes()[:-3] + b"bad")
    assert (open_device().predict(picture(0, 9)), len(fits)) == (answer, 3)


def test_unpacking_reads_renames_once_and_lets_other_writers_in(open_device, tmp_path, monkeypatch):
    teacher, pupil, other = open_device("teacher"), open_device("pupil"), open_device("pupil")
    for kind in range(30):
        teach(teacher, f"class {kind}", kind, [0])
    teacher._ledger.add_edits(Rename(n + 1, f"class {n}", f"new {n}").encode() for n in range(30))
    teacher.pack(tmp_path / "all.pack")
    decoded, real, shots = [], outbox.decode_edit, iter(range(9))
    monkeypatch.setattr(outbox, "decode_edit", lambda body: decoded.append(1) or real(body))
    monkeypatch.setattr("edge_sdk.protocol.pack.ITEMS_AT_ONCE", 10)
    pause = SimpleNamespace(sleep=lambda _: teach(other, "cat", 99, [next(shots)]))
    monkeypatch.setattr("edge_sdk.protocol.pack.time", pause)
    pupil.unpack(tmp_path / "all.pack")
    assert len(decoded) <= 4 * 30
    assert counts(pupil) == {**{f"new {n}": 1 for n in range(30)}, "cat": 2}


def test_a_large_damaged_pack_is_refused_without_being_held(open_device, tmp_path):
    device = open_device()
    teach(device, "cat", 0, [0])
    device.pack(path := tmp_path / "large.pack")
    with path.open("ab") as file:
        file.truncate(50_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(FormatError, match="damaged"):
            device.unpack(path)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_what_was_learned_in_another_space_meanwhile_is_not_missed(open_device):
    device = open_device()
    teach(device, "cat", 0, range(3))
    device.warm_up()
    store, lesson = device._store, Lesson(device.embed(picture(1, 0)), b"dog")
    with store.writing():  # As a roll-out and its rollback in another process do.
        space = store.state.get().space
        store.state.set_spaces(space="elsewhere")
        device._ledger.teach("dog", "", space, [lesson])
        store.state.set_spaces(space=space)
    assert device.predict(picture(1, 9)).label == "dog"
