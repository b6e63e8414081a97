"""The main job: teach one device, and another knows."""

import subprocess

import numpy as np
import pytest

from benchmarks.services import free_port
from edge_sdk import SyncError
from edge_sdk.home.knowledge import Knowledge
from edge_sdk.sync.rules.replica import Replica
from tests.commands import (
    counts,
    eventually,
    records,
    save_pictures,
    sdk,
    spawn,
    teach,
)
from tests.encoders import picture, write_tiny_encoder


def test_each_device_recognises_what_the_other_was_taught(any_site, tmp_path, tiny_encoder):
    homes = {"cat": tmp_path / "one", "dog": tmp_path / "two"}
    for kind, (label, home) in enumerate(homes.items()):
        sdk("join", "-", "--home", home, stdin=any_site.enroll(home.name))
        images = save_pictures(tmp_path / label, kind, range(5))
        sdk("learn", "--class", label, images, "--home", home, "--encoder", tiny_encoder)
    for home in (*homes.values(), homes["cat"]):
        sdk("sync", "--home", home)

    for kind, (label, home) in enumerate(zip(homes, reversed(homes.values()), strict=True)):
        unseen = save_pictures(tmp_path / f"new-{label}", kind, [9])
        (answer,) = records(sdk("predict", unseen, "--home", home, "--json"))
        assert answer["label"] == label
    assert records(sdk("classes", "--home", homes["cat"], "--json")) == [
        {"label": "cat", "count": 5, "local_count": 5, "details": {}, "retired": False},
        {"label": "dog", "count": 5, "local_count": 0, "details": {}, "retired": False},
    ]
    assert records(any_site.run("devices", "--taught", "--json")) == [
        {"name": "one", "label": "cat", "count": 5},
        {"name": "two", "label": "dog", "count": 5},
    ]


def test_the_default_server_takes_a_plain_url(site, open_device):
    teacher, pupil = open_device("teacher"), open_device("pupil", encoder=None)
    teach(teacher, "cat", 0, range(3))
    for device in (teacher, pupil):
        device.join(site.server.url)
        device.sync()
    assert counts(pupil) == {"cat": 3}
    assert [row["access"] for row in records(site.run("devices", "--json"))] == ["anonymous"] * 2


def test_a_following_device_hears_without_asking(any_site, member, monkeypatch):
    teacher, pupil = member(any_site, "teacher"), member(any_site, "pupil")
    for device in (teacher, pupil):
        device.start_sync()
        device.sync()
    asking, request = [], Replica.request
    monkeypatch.setattr(
        Replica, "request", lambda own, **news: asking.append(own.store) or request(own, **news)
    )
    teach(teacher, "cat", 0, range(5))
    eventually(lambda: pupil.predict(picture(0, 9)).label == "cat")
    assert set(asking) == {teacher._store}
    teacher.forget_class("cat")
    eventually(lambda: counts(pupil) == {})


def test_prototypes_are_the_plain_mean_of_unequal_shares(site, member):
    shares = {"many": range(2100), "few": range(2100, 2103), "one": [2103]}
    devices = {name: member(site, name) for name in shares}
    for name, device in devices.items():
        device.configure(keep_pictures=False)
        device.learn("cat", (picture(0, shot) for shot in shares[name]))
        device.sync()
    last = devices["one"]
    (merged,) = Knowledge.read(last._store, last.status().space).prototypes
    plain = np.mean([last.embed(picture(0, shot)) for shot in range(2104)], axis=0)
    assert merged.count == 2104
    np.testing.assert_allclose(merged.mean, plain, rtol=2**-10, atol=2**-14)


def test_a_fleet_answers_as_one_device_that_was_taught_everything(site, member, open_device):
    alone, teachers = open_device("alone"), [member(site, f"t{n}") for n in range(3)]
    for kind in range(9):
        for device in (alone, teachers[kind % 3]):
            teach(device, f"class {kind}", kind, range(5))
    pupil = member(site, "pupil")
    for device in (*teachers, pupil):
        device.sync()
    for kind in range(9):
        ours, theirs = (device.predict(picture(kind, 9)) for device in (pupil, alone))
        assert ours.label == theirs.label == f"class {kind}"
        assert ours.score == pytest.approx(theirs.score, abs=0.03)


@pytest.mark.parametrize(("share_spread", "limit"), [(False, 1150), (True, 4500)])
def test_five_shots_cross_the_network_in_about_a_kilobyte(
    site, member, tmp_path, share_spread, limit
):
    encoder = write_tiny_encoder(tmp_path / "wide.onnx", dimensions=384)
    device = member(site, "till", encoder=encoder)
    teach(device, "Granny-Smith", 0, range(5))
    device.configure(share_spread=share_spread)
    device.sync()
    with device._store.writing():  # The next request then carries every field that one can.
        device._store.contributions.requeue_all()
    request = Replica(device._ledger).request()
    assert 768 < len(request.encode()) <= limit
    assert len(request.items["contributions"]) == 1


def test_many_classes_come_down_in_pages(site, member, tmp_path):
    encoder = write_tiny_encoder(tmp_path / "wide.onnx", dimensions=2048)
    teacher, pupil = (member(site, name, encoder=encoder) for name in ("teacher", "pupil"))
    for kind in range(30):
        teach(teacher, f"class {kind}", kind, range(2))
    teacher.sync()
    pupil.sync()
    assert counts(pupil) == counts(teacher) == {f"class {kind}": 2 for kind in range(30)}


def test_a_command_beside_a_live_app_lets_the_app_send(site, member, tmp_path):
    app = member(site, "app")
    app.start_sync()
    app.sync()
    images = save_pictures(tmp_path / "cat", 0, range(4))
    learning = spawn("edge_sdk", "learn", "--class", "cat", images, "--home", tmp_path / "app")
    assert learning.wait() == 0
    assert spawn("edge_sdk", "sync", "--home", tmp_path / "app").wait() == 0
    assert site.counts() == {"cat": 4}
    assert app.predict(picture(0, 9)).label == "cat"
    assert app.status().warning is None


def test_follow_syncs_until_it_is_told_to_stop(site, member, tmp_path):
    device = member(site, "till")
    teach(device, "cat", 0, range(2))
    rollout = spawn(
        "edge_sdk", "sync", "--follow", "--home", tmp_path / "till", stderr=subprocess.PIPE
    )
    eventually(lambda: device.status().last_sync)
    rollout.terminate()
    log = rollout.communicate()[1].decode()
    assert rollout.returncode == 0
    assert "Connected" in log
    assert "till:" not in log
    assert site.counts() == {"cat": 2}


def test_learning_offline_says_queued_and_succeeds(open_device, tmp_path):
    device = open_device()
    device.join(f"mqtt://127.0.0.1:{free_port()}")
    images = save_pictures(tmp_path / "cat", 0, range(2))
    assert "queued" in sdk("learn", "--class", "cat", images, "--home", tmp_path / "home").stdout
    assert (
        "Cannot reach"
        in sdk("sync", "--timeout", 0.5, "--home", tmp_path / "home", expect=1).stderr
    )
    status = device.status()
    assert (status.queued, status.last_sync) == (1, None)
    assert "Cannot reach" in status.last_error


def test_leaving_keeps_the_classes_and_drops_the_secret(site, member, tmp_path):
    teacher, pupil = member(site, "teacher"), member(site, "pupil")
    teach(teacher, "cat", 0, range(3))
    teacher.sync()
    pupil.start_sync()
    pupil.sync()
    pupil.leave()
    assert counts(pupil) == {"cat": 3}
    assert not (tmp_path / "pupil" / "fleet.json").exists()
    with pytest.raises(SyncError, match="joined no fleet"):
        pupil.sync()
    teach(pupil, "dog", 1, range(2))
    pupil.join(site.enroll("renamed"))
    eventually(lambda: site.counts() == {"cat": 3, "dog": 2})
