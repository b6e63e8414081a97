"""The running figures, the alarm, and what of them leaves the device."""

import os
import sqlite3
import time
from collections import defaultdict
from contextlib import closing

import numpy as np
import pytest

from edge_sdk.home.answering import figures
from edge_sdk.recognition.drift import RECENT, Gauge, Sighting, drifting, take
from tests.commands import eventually, records, save_pictures, sdk, teach
from tests.encoders import picture, write_tiny_encoder


def alarms(stream):
    gauges = defaultdict(Gauge.new)
    for label, log_odds in stream:
        take(gauges, Sighting(label, 1 / (1 + np.exp(-log_odds)), 0.9, None))
        yield drifting(gauges)


def usual(chance, count, levels={"a": 2.0, "b": 0.0, "c": 3.0}):  # noqa: B006
    labels = chance.choice(list(levels), count).tolist()
    return [(label, chance.normal(levels[label], 0.6)) for label in labels]


def test_a_fall_raises_the_alarm_for_its_class_and_a_recovery_ends_it():
    stories = []
    for chance in map(np.random.default_rng, range(20)):
        fall = usual(chance, 30, {"a": 0.5})
        said = list(alarms([*usual(chance, 300), *fall, *usual(chance, 400)]))
        stories.append((said[299], said[329], said[-1]))
    assert all("a" in story[1] for story in stories)
    assert stories.count(([], ["a"], [])) >= 16


def test_false_alarms_are_rare_also_when_only_a_class_that_always_scores_low_is_left():
    raised = 0
    for chance in map(np.random.default_rng, range(5)):
        said = list(map(bool, alarms([*usual(chance, 1500), *usual(chance, 500, {"b": 0.0})])))
        raised += (np.diff(np.array(said, int)) > 0).sum()
    assert raised <= 5


def test_one_class_among_many_raises_it_alone_until_it_is_no_longer_seen():
    chance, levels = np.random.default_rng(0), dict.fromkeys("abcdefghijklmnopqrst", 2.0)
    stream = [*usual(chance, 1500, levels), *usual(chance, 700, levels | {"a": 0.0})]
    del levels["a"]
    said = list(alarms([*stream, *usual(chance, RECENT, levels)]))
    assert (said[len(stream) - 1], "a" in said[-1]) == (["a"], False)


def work(device, count=60):
    for shot in range(count):
        device.predict(picture(shot % 2, 100 + shot))


def blend(shot):
    return (picture(0, shot) // 2 + picture(2, shot) // 2).astype(np.uint8)


def drift(device):
    for shot in range(20):
        device.predict(blend(shot))


@pytest.fixture
def taught(open_device):
    device = open_device()
    for kind, label in enumerate(["cat", "dog"]):
        teach(device, label, kind, range(5))
    return device


def test_the_processes_of_a_home_add_to_the_same_figures(taught, tmp_path):
    home = "--home", taught.status().home
    work(taught)
    assert taught.status().warning is None
    sdk("predict", save_pictures(tmp_path / "cats", 0, range(200, 203)), *home)
    drift(taught)
    assert "'cat'" in taught.status().drift
    assert "Drift" in sdk("status", *home).stdout
    cat, dog = records(sdk("drift", "--json", *home))
    assert [(one["answers"], one["drifting"]) for one in (cat, dog)] == [(53, True), (30, False)]
    assert cat["recent_score"] < cat["usual_score"]
    taught.rename_class("cat", "tom")
    assert [one.label for one in taught.figures()] == ["dog", "tom"]
    assert "for 'tom'" in taught.status().drift
    sdk("drift", "--reset", *home)
    assert (taught.status().drift, taught.figures()) == (None, [])


def test_removing_the_class_ends_its_alarm_and_blames_no_other(taught):
    work(taught)
    drift(taught)
    taught.predict(picture(1, 7))
    assert taught.status().drift
    taught.remove_class("cat")
    assert (taught.status().drift, [one.drifting for one in taught.figures()]) == (None, [False])


def test_one_odd_thing_that_stays_in_view_is_no_drift(taught):
    work(taught)
    for _ in range(50):
        taught.predict_zones(
            np.hstack([blend(0), blend(1)]), {"a": (0, 0, 64, 64), "b": (64, 0, 64, 64)}
        )
    assert (taught.status().drift, taught.figures()[0].answers) == (None, 130)


def test_another_encoder_starts_them_afresh(taught, tmp_path):
    work(taught)
    taught.status()
    drift(taught)
    taught.switch_encoder(write_tiny_encoder(tmp_path / "other.onnx", seed=3))
    assert (taught.status().drift, taught.figures()) == (None, [])


def test_another_writer_holds_up_no_answer_and_loses_none(taught, monkeypatch):
    monkeypatch.setattr(figures, "_WAIT_FOR_WRITERS_S", 0.01)
    with closing(sqlite3.connect(taught._home.database, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        work(taught, 10)
        assert taught.figures() == []
    assert sum(one.answers for one in taught.figures()) == 10


def test_the_alarm_reaches_the_server_by_itself_and_counts_only_if_allowed(
    site, taught, monkeypatch
):
    def said():
        with closing(sqlite3.connect(site.home / "merge.db")) as database:
            return database.execute("SELECT drift FROM devices").fetchone()[0] or b""

    monkeypatch.setattr(figures, "_LOOK_EVERY_S", 0.05)
    taught.join(site.enroll("till"))
    work(taught)
    taught.sync()
    assert said() == b""
    taught.start_sync()
    drift(taught)
    eventually(lambda: "for 'cat'" in site.run("devices").stdout)
    assert b"answers" not in said()
    taught.configure(share_counts=True)
    taught.sync()
    assert b"answers" in said()
    taught.reset_figures()
    eventually(lambda: said() == b"")


def test_a_device_says_when_it_has_not_heard_from_its_fleet_for_long(site, taught, tmp_path):
    taught.join(site.enroll("till"))
    assert taught.status().warning is None
    os.utime(taught._home.membership, (long_ago := time.time() - 3 * 86400, long_ago))
    assert "for 3 days" in taught.status().warning
    cats = save_pictures(tmp_path / "cats", 0, [9])
    assert "Run `edge-sdk sync`" in sdk("predict", cats, "--home", taught.status().home).stderr
    taught.sync()
    assert taught.status().warning is None
    with taught._store.writing():
        taught._store.state.set(last_sync=time.time() - 5 * 3600)
    assert taught.status().warning.kind == "out-of-touch"
    taught.leave()
    assert taught.status().warning is None
