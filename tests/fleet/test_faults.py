"""Real processes, killed, frozen, cloned and starved. Each story ends with exact counts."""

import gc
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from contextlib import ExitStack

import psutil
import pytest

from benchmarks.services import free_port
from edge_sdk import SyncError
from edge_sdk.sync import connection
from edge_sdk.sync.membership import Membership
from edge_sdk.sync.rules import conversation, replica
from tests.commands import counts, eventually, operator, save_pictures, spawn, teach
from tests.encoders import picture

CLASSES = 12
EXPECTED = {f"class {kind}": 3 for kind in range(CLASSES)}


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(conversation, "FIRST_RETRY_S", 0.5)
    monkeypatch.setattr(conversation, "LONGEST_RETRY_S", 2.0)


def teach_everything(device):
    for kind in range(CLASSES):
        teach(device, f"class {kind}", kind, range(3))


def run_python(program, *arguments, **options):
    return subprocess.Popen([sys.executable, "-c", program, *map(str, arguments)], **options)


def test_a_class_taught_offline_survives_kill_9_and_counts_once(site, member, tmp_path):
    device = member(site, "till")
    program = """if True:
        import os, sys
        from edge_sdk import Device
        device = Device.open(sys.argv[1])
        device.learn("cat", sys.argv[2])
        assert device.predict(sys.argv[2] + "/0.png").label == "cat"
        os.kill(os.getpid(), 9)
    """
    images = save_pictures(tmp_path / "cat", 0, range(5))
    assert run_python(program, tmp_path / "till", images).wait() == -signal.SIGKILL
    assert (counts(device), device.status().queued) == ({"cat": 5}, 1)
    device.sync()
    device.sync()
    assert site.counts() == counts(device) == {"cat": 5}


def test_a_device_killed_between_the_commit_and_its_acknowledgement(any_site, member, tmp_path):
    device = member(any_site, "till")
    teach_everything(device)
    program = """if True:
        import os, sys
        from edge_sdk import Device
        from edge_sdk.sync.rules.replica import Replica
        take_reply = Replica.take_reply
        Replica.take_reply = lambda self, request, reply: (
            os.kill(os.getpid(), 9) if request.items else take_reply(self, request, reply)
        )
        Device.open(sys.argv[1]).sync()
    """
    assert run_python(program, tmp_path / "till").wait() == -signal.SIGKILL
    assert any_site.counts() == EXPECTED
    assert device.status().queued == CLASSES
    device.sync()
    assert any_site.counts() == counts(device) == EXPECTED


@pytest.mark.parametrize("victim", ["server", "broker"])
def test_kill_9_in_mid_exchange(any_site, member, monkeypatch, victim):
    teacher, pupil = member(any_site, "teacher"), member(any_site, "pupil")
    pupil.start_sync()
    pupil.sync()
    teach_everything(teacher)
    monkeypatch.setattr(replica, "MAX_ITEMS", 2)
    real_send, sent = connection.Connection.send, []

    def send_then_kill(self, payload):
        real_send(self, payload)
        if threading.current_thread() is threading.main_thread():
            sent.append(payload)
            if len(sent) == 3 and victim == "server":
                any_site.kill_server()
                any_site.start_server()
            elif len(sent) == 3:
                any_site.restart_broker()

    monkeypatch.setattr(connection.Connection, "send", send_then_kill)
    teacher.sync(timeout_s=90)
    assert len(sent) > 3
    assert any_site.counts() == counts(teacher) == EXPECTED
    eventually(lambda: counts(pupil) == EXPECTED)
    teach(teacher, "later", 99, range(2))
    teacher.sync()
    eventually(lambda: counts(pupil) == {**EXPECTED, "later": 2})  # So it has subscribed again.


def test_the_embedded_broker_dies_with_the_server(site):
    broker = site.broker_process()
    site.server.kill()
    eventually(lambda: not broker.is_running() or broker.status() == psutil.STATUS_ZOMBIE)


def test_a_frozen_server_gets_retries_and_counts_them_once(any_site, member):
    device = member(any_site, "till")
    teach_everything(device)
    server = psutil.Process(any_site.server.process.pid)
    server.suspend()
    with pytest.raises(SyncError):
        device.sync(timeout_s=2)
    server.resume()
    device.sync()
    assert any_site.counts() == counts(device) == EXPECTED


def test_a_slow_consumer_that_drops_announcements_catches_up(any_site, member, monkeypatch):
    monkeypatch.setattr("edge_sdk.sync.loop._INBOX_MESSAGES", 2)
    teacher, slow = member(any_site, "teacher"), member(any_site, "slow")
    slow.start_sync()
    slow.sync()
    inbox = slow._sync_service._loop._inbox
    with slow._snapshots._turns.take():  # Its sync thread now stalls at the next message.
        for kind in range(CLASSES):
            teach(teacher, f"class {kind}", kind, range(3))
            teacher.sync()
            time.sleep(0.1)
        eventually(inbox.full)
    teach(teacher, "later", 99, range(2))
    eventually(inbox.empty)
    teacher.sync()
    eventually(lambda: counts(slow) == {**EXPECTED, "later": 2})


def test_a_deleted_database_is_rebuilt_and_no_class_is_lost_meanwhile(any_site, member):
    devices = [member(any_site, f"d{kind}") for kind in range(3)]
    for kind, device in enumerate(devices):
        teach(device, f"class {kind}", kind, range(3))
        teach(device, "common", 9, range(10 * kind, 10 * kind + 2))
    devices[0].forget_example(devices[0].examples("common")[0].id)
    for device in devices * 2:
        device.sync()
    expected = any_site.counts()
    assert expected == {"class 0": 3, "class 1": 3, "class 2": 3, "common": 5}

    any_site.kill_server()
    any_site.lose_database()
    any_site.start_server()
    devices[0].sync()
    assert any_site.counts() == {"class 0": 3, "common": 1}
    assert devices[0].status().spares == ("class 1", "class 2", "common")
    assert [devices[0].predict(picture(kind, 9)).label for kind in (1, 2)] == ["class 1", "class 2"]

    for device in devices * 2:
        device.sync()
    assert any_site.counts() == expected
    assert all((counts(d), d.status().spares) == (expected, ()) for d in devices)


def test_a_backup_of_a_running_server_restores(site, member, tmp_path):
    device = member(site, "till")
    taught = teach(device, "cat", 0, range(4))
    device.sync()
    site.run("backup", "--output", tmp_path / "backup")
    assert "exists" in site.run("backup", "--output", tmp_path / "backup", expect=1).stderr
    teach(device, "dog", 1, range(2))
    device.forget_example(taught.example_ids[0])
    device.sync()

    site.kill_server()
    shutil.rmtree(site.home)
    shutil.copytree(tmp_path / "backup", site.home)
    site.start_server()
    assert site.counts() == {"cat": 4}
    device.sync()
    assert site.counts() == counts(device) == {"cat": 3, "dog": 2}


def test_two_devices_of_one_name_say_so_and_lose_nothing(any_site, member, open_device, tmp_path):
    original = member(any_site, "till")
    teach(original, "cat", 0, range(3))
    shutil.copytree(tmp_path / "till", tmp_path / "clone")
    clone = open_device("clone")
    teach(original, "cat", 0, range(3, 5))
    teach(clone, "cat", 0, range(5, 9))
    for device in (original, clone):
        device.start_sync()
    twins = "Another device uses the name till"
    eventually(lambda: twins in f"{original.status().warning} {clone.status().warning}")
    eventually(lambda: "Two devices use this name" in any_site.run("devices").stdout)
    eventually(lambda: any_site.counts() == {"cat": 9})


def limit_file_size(process, size):
    """Past this offset every write fails, as on a full disk; unlike a small disk, anyone can."""
    process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_a_full_disk_on_a_device_is_explained_and_loses_nothing(site, member, tmp_path):
    device = member(site, "till")
    teach(device, "cat", 0, range(3))
    images = save_pictures(tmp_path / "dog", 1, range(30))

    def fill_the_disk():
        limit_file_size(psutil.Process(), 40_000)

    for words in (["learn", "--class", "dog", images], ["sync"]):
        home = ("--home", tmp_path / "till")
        command = spawn("edge_sdk", *words, *home, stderr=subprocess.PIPE, preexec_fn=fill_the_disk)
        message = command.communicate()[1].decode()
        assert command.returncode == 1
        assert "full" in message
        assert "Traceback" not in message
    assert counts(device) == {"cat": 3}
    device.learn("dog", images)
    device.sync()
    assert site.counts() == {"cat": 3, "dog": 30}


def test_a_full_disk_on_the_server_acknowledges_nothing(site, member):
    device, server = member(site, "till"), psutil.Process(site.server.process.pid)
    teach_everything(device)
    limit_file_size(server, 4096)
    with pytest.raises(SyncError, match="storage fails"):
        device.sync(timeout_s=3)
    assert device.status().queued == CLASSES
    limit_file_size(server, resource.RLIM_INFINITY)
    device.sync()
    assert site.counts() == EXPECTED


def test_a_long_outage_leaves_memory_threads_and_descriptors_flat(open_device):
    device = open_device()
    device.join(f"mqtt://127.0.0.1:{free_port()}")
    teach(device, "cat", 0, range(3))

    def fail_to_connect(times):
        for _ in range(times):
            loop._connection.hurry()
            loop.step(deadline=time.monotonic())
        gc.collect()
        return tracemalloc.get_traced_memory()[0], psutil.Process().num_fds()

    tracemalloc.start()
    try:
        with device._sync_service._holding(Membership.load(device._home)) as loop:
            (memory, descriptors), threads = fail_to_connect(30), threading.active_count()
            later_memory, later_descriptors = fail_to_connect(300)
    finally:
        tracemalloc.stop()
    assert later_memory - memory < 50_000
    assert later_descriptors <= descriptors
    eventually(lambda: threading.active_count() <= threads)
    assert "Cannot reach" in device.status().last_error


def test_a_database_deleted_under_a_running_server_is_rebuilt(site, member):
    device = member(site, "till")
    teach_everything(device)
    device.start_sync()
    device.sync()
    site.lose_database()
    eventually(lambda: "deleted" in site.server.log.read_text())
    eventually(lambda: site.counts() == EXPECTED)


def test_a_slow_transfer_is_not_blamed_on_the_server(site, member, monkeypatch):
    device = member(site, "till")
    teach_everything(device)
    monkeypatch.setattr(replica, "MAX_ITEMS", 1)
    monkeypatch.setattr("edge_sdk.sync.loop._SILENCE_S", 60)
    device.sync()
    teach(device, "later", 99, range(2))
    teach(device, "last", 98, range(2))
    real_send, sent = connection.Connection.send, []

    def only_the_first_arrives(self, payload):
        if not sent:
            real_send(self, payload)
        sent.append(payload)

    monkeypatch.setattr(connection.Connection, "send", only_the_first_arrives)
    monkeypatch.setattr(conversation, "FIRST_RETRY_S", 60)
    monkeypatch.setattr(conversation, "LONGEST_RETRY_S", 60)
    with pytest.raises(SyncError, match="will go on from here"):
        device.sync(timeout_s=4)
    assert (device.status().last_error, device.status().queued) == (None, 1)


def test_mistaken_commands_cannot_make_an_empty_backup(site, member, tmp_path):
    device = member(site, "till")
    teach(device, "cat", 0, range(2))
    device.sync()
    output = ("--output", tmp_path / "backup")
    assert (
        "There is no server home"
        in operator("backup", *output, "--home", tmp_path / "typo", expect=1).stderr
    )
    second = spawn(
        "broker_server",
        "run",
        "--home",
        site.home,
        "--listen",
        "127.0.0.1:0",
        "--database",
        f"sqlite:///{tmp_path}/other.db",
    )
    assert second.wait() == 1
    assert "1 class" in site.run("backup", *output).stdout


def test_a_process_with_too_many_files_for_paho_is_told_so(site, member):
    device, limits = member(site, "till"), resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as files:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
        files.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(1024):
            files.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        with pytest.raises(SyncError, match="1,024 files open"):
            device.sync(timeout_s=1)
    device.sync()
    assert device.status().last_error is None
