"""Several workers, a database that crashes, and sets and crowds of some size."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from benchmarks.crowd.truth import Truth
from benchmarks.local_fleet import ServerProcess
from broker_server.access import Access
from broker_server.database import Database
from broker_server.home import ServerHome
from broker_server.plan.plans import Plans
from broker_server.worker import Worker
from edge_sdk import SyncError
from edge_sdk.encoder.metadata import read_info
from edge_sdk.protocol.items.contribution import Contribution
from edge_sdk.protocol.merging.prototype import ExactSum
from edge_sdk.protocol.plan import Space
from edge_sdk.protocol.wire import MAX_MESSAGE_BYTES
from edge_sdk.sync.rules.conversation import Conversation
from tests import ROOT
from tests.broker_server.requests import seal, sync, unit_vectors
from tests.commands import counts, eventually, teach
from tests.encoders import write_tiny_encoder
from tests.services import need
from tests.site import TOPICS, RawClient


@pytest.fixture
def chain(make_site, postgres):
    return make_site("mosquitto", postgres=postgres).start()


def test_workers_share_the_requests_and_one_carries_on_alone(chain, member, tmp_path):
    login = f"mqtt://_server-16:{ServerHome(chain.home).settings().mosquitto_password}@"
    second = ServerProcess(
        tmp_path / "empty", *(one.replace("mqtt://", login) for one in chain.options)
    )
    with RawClient(chain.enroll("raw")) as raw:
        raw.subscribe(TOPICS.down("raw"))
        chain.server.process.send_signal(signal.SIGSTOP)  # Frozen, it still takes its turns.
        for _ in range(4):
            raw.publish(TOPICS.up("raw"), sync(space=None))
        assert raw.next_payload() and raw.next_payload()
        assert raw.messages.empty()
    chain.server.kill()
    chain.server = second
    teacher, pupil = member(chain, "teacher"), member(chain, "pupil")
    pupil.start_sync()
    pupil.sync()
    teach(teacher, "cat", 0, range(5))
    teacher.sync()
    eventually(lambda: counts(pupil) == {"cat": 5})


def test_a_worker_that_is_up_before_its_database_waits_for_it(chain, member, postgres):
    device = member(chain, "till")
    teach(device, "cat", 0, range(3))
    chain.kill_server()
    postgres.crash()
    with ThreadPoolExecutor(1) as pool:
        starting = pool.submit(chain.start_server)
        try:
            eventually(lambda: "Waiting for it." in chain.server.log.read_text())
        finally:
            postgres.start()
        starting.result()
    device.sync()
    assert chain.counts() == {"cat": 3}


def test_a_database_crash_loses_nothing_and_needs_no_restart(chain, member, postgres):
    device = member(chain, "till")
    teach(device, "before", 0, range(3))
    device.sync()
    postgres.crash()
    try:
        teach(device, "during", 1, range(2))
        with pytest.raises(SyncError, match="storage fails"):
            device.sync(timeout_s=2)
        assert device.status().queued == 1
    finally:
        postgres.start()
    assert chain.counts() == {"before": 3}
    device.sync()
    assert chain.counts() == counts(device) == {"before": 3, "during": 2}
    log = chain.server.log.read_text()
    assert "works again" in log
    assert postgres.password not in log


@pytest.mark.slow
def test_10000_classes_come_in_pages_and_then_a_change_is_small(
    make_site, member, tmp_path, monkeypatch
):
    encoder = write_tiny_encoder(tmp_path / "wide.onnx", dimensions=384)
    space, site = Space(read_info(encoder).space, 384, normalised=True), make_site("embedded")
    home, vectors = ServerHome.create(site.home), unit_vectors(10_000, space=space)
    parts = [seal(f"class {n}", vector[None], space) for n, vector in enumerate(vectors)]
    with closing(Database.open(home)) as database:
        requests = [("old", sync(*parts[n : n + 50], space=space)) for n in range(0, 10_000, 50)]
        Worker(database, Plans(home), Access(home.access)).answer(requests, 0)
    sizes, receive = [], Conversation.receive
    monkeypatch.setattr(Conversation, "receive", lambda *a: sizes.append(len(a[1])) or receive(*a))
    device = member(site.start(), "new", encoder=encoder)
    device.sync()
    assert len(device.classes()) == 10_000
    assert max(sizes) <= MAX_MESSAGE_BYTES

    def cost_of(label, catch_up):
        before = device.status()
        with RawClient(url) as raw:
            raw.subscribe(TOPICS.down("raw"))
            raw.publish(TOPICS.up("raw"), sync(seal(label, vectors[:1], space), space=space))
            raw.next_payload()
        catch_up()
        eventually(lambda: counts(device)[label] == 2)
        device.sync()
        after = device.status()
        return after.bytes_received + after.bytes_sent - before.bytes_received - before.bytes_sent

    # The metric is not part of the cost.
    monkeypatch.setattr("edge_sdk.sync.rules.replica.Replica.lacking", lambda *_: {})
    url = site.enroll("raw")
    away = cost_of("class 7", device.sync)
    device.start_sync()
    device.sync()
    listening = cost_of("class 8", lambda: None)
    print(f"{sum(sizes):,} bytes in {len(sizes)} messages; then {away:,} and {listening:,}")
    assert max(away, listening) < 5000


@pytest.mark.slow
def test_the_fleet_benchmark_ends_with_its_figures():
    need("mosquitto")
    need("initdb")
    script = ROOT / "benchmarks" / "fleet.py"
    options = ["--devices", "30", "--probes", "2", "--history", "100", "--json"]
    output = subprocess.run([sys.executable, script, *options], stdout=subprocess.PIPE, check=True)
    figures = json.loads(output.stdout)
    assert [figures[name] for name in ("devices", "lost", "doubled")] == [30, 0, 0]
    assert figures["contributions_per_s"] and figures["visible_p95_s"]


@pytest.mark.parametrize(
    ("merged", "faults"),
    [((0, 1, 2), (0, 0)), ((0, 1), (1, 0)), ((0, 1, 2, 2), (0, 1)), ((0, 1, 1), (1, 1))],
    ids=["right", "lost", "doubled", "one for another"],
)
def test_the_benchmark_would_notice(merged, faults):
    truth, total = Truth(), ExactSum.zero(384)
    parts = [Contribution.decode(truth.contribution("cat")) for _ in range(3)]
    for part in np.take(parts, merged):
        total = total.plus(part.count, part.mean)
    assert truth.judge([total.prototype(("cat", "")).encode()]) == faults
