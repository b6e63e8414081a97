"""A refused login is told to the operator, and a stranger's costs no room."""

from contextlib import closing
from dataclasses import replace

from benchmarks.local_fleet import running_server
from benchmarks.services import free_port
from broker_server.access import Access
from broker_server.broker.refusals import Refusals, last_refusals
from broker_server.broker.tally import RefusalTally
from broker_server.database import Database
from broker_server.vitals import Vitals
from edge_sdk.mqtt.url import FleetUrl
from edge_sdk.web.common import TOKEN_FILE
from tests.broker_server.dashboard.conftest import TOKEN
from tests.broker_server.dashboard.test_signing_in import get
from tests.commands import eventually, operator, records
from tests.site import RawClient


def test_a_wrong_secret_shows_until_the_device_gets_in(home, open_device):
    (home.path / TOKEN_FILE).write_text(TOKEN)
    port, device = free_port(), open_device()

    def run(*words):
        return operator(*words, "--home", home.path)

    def metrics():
        return get(f"http://127.0.0.1:{port}/metrics", Authorization=f"Bearer {TOKEN}").text

    with running_server(
        home.path, "--listen", "127.0.0.1:0", "--http", f"127.0.0.1:{port}"
    ) as server:
        old, unused = run("enroll", "till", "new").stdout.split()
        device.join(old)
        device.sync()
        fresh = run("enroll", "till", "--yes").stdout.strip()
        mistyped = replace(FleetUrl.parse(unused), password="mistyped").with_password()
        eventually(lambda: not RawClient.is_admitted(old))
        assert not RawClient.is_admitted(mistyped)
        eventually(lambda: 'devices{state="refused"} 2' in metrics(), 30)
        assert 'refused_logins_total{reason="wrong_secret"} 0' not in metrics()
        assert all("refused" in row["warning"] for row in records(run("devices", "--json")))

        device.join(fresh)
        device.sync()
        eventually(lambda: 'devices{state="active"} 1' in metrics(), 30)
    log = server.log.read_text()
    assert log.count("The broker refused till: its secret is wrong") == 1
    assert "mistyped" not in log
    assert FleetUrl.parse(old).password not in log


def test_strangers_are_only_counted_and_hide_no_device(home, caplog):
    access, vitals = Access(home.access), Vitals()
    for name in ("till", "busy"):
        access.enroll(name)
    tally = RefusalTally(access)
    for name in (*(f"stranger-{n}" for n in range(1000)), "../\n", "till"):
        tally.add(name, False)
    tally.add("busy", True)
    report = tally.take()
    assert len(report) < 40
    with closing(Database.open(home)) as database:
        Refusals(home, database, vitals).note(report)

    assert list(last_refusals(home)) == ["till"]
    assert "stranger-" not in caplog.text
    assert caplog.text.count("The broker refused") == 3
    counter = "edge_fewshot_refused_logins_total"
    assert vitals.registry.get_sample_value(counter, {"reason": "unknown_name"}) == 1001
    home.refusals.write_text("damaged")
    assert last_refusals(home) == {}
