"""Programs that fork with a `Device` open. Run one as: forking.py NAME HOME [ARGUMENT...]"""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import threading

from edge_sdk import Device, StorageError
from edge_sdk.home import batching
from tests.encoders import picture


def teach(device, label, kind, shots):
    return device.learn(label, [picture(kind, shot) for shot in shots])


def fork():
    child = os.fork()
    signal.alarm(60)  # Ends whatever hangs.
    return child


def succeeded(child):
    return os.waitpid(child, 0)[1] == 0


def daemon(device, leaving, syncing):
    """The child goes on after its parent has gone, and after another process has come and gone."""
    if syncing == "syncing":
        device.start_sync()
        device.sync()
    gone, alive = os.pipe()
    if fork():
        if leaving == "close":
            device.close()
        os._exit(0) if leaving == "kill" else sys.exit()
    os.close(alive)
    os.read(gone, 1)
    teach(device, "cat", 0, [2])
    visit = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('SELECT * FROM state')"
    subprocess.run([sys.executable, "-c", visit, f"{sys.argv[2]}/device.db"], check=True)
    teach(device, "dog", 1, range(3))
    assert device.predict(picture(1, 9)).label == "dog"
    while syncing == "syncing" and device.status().queued:
        threading.Event().wait(0.02)
    device.close()
    print("done")


def workers(device):
    """As `gunicorn --preload`, while threads of the parent are in the middle of everything."""
    batching.UNPOOLED_LESSONS = 0
    teach(device, "cat", 0, [20])  # This opens a pool, which only the parent may add to.
    stop = threading.Event()

    def keep(work):
        while not stop.is_set():
            work()

    chores = [lambda: teach(device, "dog", 1, range(3)), lambda: device.predict(picture(0, 9))]
    threads = [threading.Thread(target=keep, args=[chore]) for chore in (*chores, device.status)]
    for thread in threads:
        thread.start()
    children = []
    for number in range(4):
        if not (child := fork()):
            teach(device, "cat", 0, [10 + number])
            assert device.predict(picture(0, 9)).label == "cat"
            sys.exit()
        children.append(child)
    stop.set()
    for thread in threads:
        thread.join()
    teach(device, "dog", 1, range(3))
    teach(device, "cat", 0, [2])
    assert all(map(succeeded, children))
    print("done")


def bystanders(device):
    """Children that ignore the device start no thread, and leave the parent's alone."""
    device.start_sync()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.apply(threading.active_count) == 1
    subprocess.run(["true"], preexec_fn=os.getpid, check=True)
    for closing in (False, True):
        if not (child := fork()):
            if closing:
                device.close()
            sys.exit(threading.active_count() - 1)
        assert succeeded(child)
    teach(device, "cat", 0, [2])
    device.sync()
    print("done")


def mid_transaction(device):
    """As from a signal's handler. The child refuses, and spoils nothing of its parent's."""
    try:
        with device._store.writing():
            teach(device, "cat", 0, [2])
            if child := fork():
                assert succeeded(child)
    except StorageError:
        try:
            Device.open(sys.argv[2])
        except StorageError as error:
            sys.exit("was forked" not in str(error))
        sys.exit("it opened")
    print("done")


def unannounced(device):
    """As a server written in C may fork."""
    if child := ctypes.PyDLL(None).fork():
        assert succeeded(child)
        teach(device, "cat", 0, [2])
        print("done")
        return
    ctypes.pythonapi.PyOS_AfterFork_Child()
    signal.alarm(60)
    try:
        teach(device, "dog", 1, [0])
    except StorageError as error:
        sys.exit("was forked" not in str(error))
    sys.exit("it learned")


if __name__ == "__main__":
    signal.alarm(60)
    opened = Device.open(sys.argv[2], threads=2)
    teach(opened, "cat", 0, range(2))
    opened.predict(picture(0, 9))
    globals()[sys.argv[1]](opened, *sys.argv[3:])
