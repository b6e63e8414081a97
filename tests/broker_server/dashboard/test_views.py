import time
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from broker_server.access import Access
from broker_server.admin import edits
from broker_server.admin.catalogue import configure
from broker_server.admin.reports import describe_rollout
from broker_server.dashboard import fleet, views
from broker_server.dashboard.app import make_app
from broker_server.database import Database
from broker_server.database.survey import Survey
from broker_server.plan.plans import Plans
from broker_server.rounds.shelf import Shelf
from edge_sdk.protocol import DriftReport
from tests.broker_server.dashboard.conftest import TOKEN
from tests.broker_server.dashboard.fleets import NEXT, lesson, send, stage, train
from tests.broker_server.requests import SPACE, seal, unit_vectors

ROUTES = ("summary", "classes", "class", "near", "map", "devices", "device", "rollout", "coverage")


def column(page, name):
    return [row[name] for row in page["rows"]]


def samples(response):
    return {
        (one.name.removeprefix("edge_fewshot_"), *one.labels.values()): one.value
        for family in text_string_to_metric_families(response.text)
        for one in family.samples
    }


def test_classes_have_their_counts_variants_and_teachers(api, worker, database):
    assert api("classes")["total"] == api("summary")["classes"] == 0
    assert api("map")["labels"] == []
    for number in range(1, 6):
        send(worker, f"till-{number}", lesson("cat", number))
    send(worker, "till-1", lesson("cat", 9, variant="asleep"), lesson("dog", 2, seed=1))

    cat, dog = api("classes")["rows"]
    assert cat == {
        "label": "cat",
        "examples": 24,
        "retired": False,
        "variants": {"first": [["asleep", 9]], "total": 1},
        "teachers": {"first": [["till-1", 10], ["till-5", 5], ["till-4", 4]], "total": 5},
    }
    assert dog["teachers"] == {"first": [["till-1", 2]], "total": 1}
    assert api("class", name="cat", sort="examples")["rows"][:2] == [["till-2", 2], ["till-3", 3]]
    assert api("device", name="till-1")["rows"] == [["cat", 10], ["dog", 2]]
    assert column(api("devices"), "examples") == [12, 2, 3, 4, 5]
    assert [pair["keys"][1] for pair in api("near", name="cat")["pairs"]] == [["dog", ""]]

    edits.remove_class(database, "cat")
    assert column(api("classes"), "label") == api("map")["labels"] == ["dog"]
    assert api("class", name="cat") == api("device", name="\0") == {"gone": True}


def test_devices_are_told_apart_by_state(api, home, worker, monkeypatch):
    access = Access(home.access)
    for name in ("new", "busy", "stolen"):
        access.enroll(name)
    with monkeypatch.context() as earlier:
        then = time.time() - 3600
        earlier.setattr(time, "time", lambda: then)
        send(worker, "asleep")
    send(worker, "busy", trouble="The disk is full.")
    send(worker, "stolen", trouble="Never mind.")
    assert api("summary")["warnings"] == 2
    access.revoke("stolen")

    page = api("devices")
    assert column(page, "name") == ["asleep", "busy", "new", "stolen"]
    assert column(page, "state") == ["silent", "active", "unseen", "revoked"]
    assert column(page, "access") == ["anonymous", "enrolled", "enrolled", "revoked"]
    assert column(page, "silence_s")[0] == pytest.approx(3600, abs=60)
    assert column(api("devices", sort="seen"), "name")[:2] == ["new", "asleep"]
    assert column(api("devices", only="silent"), "name") == ["asleep"]
    assert column(api("devices", only="warning"), "name") == ["busy"]
    assert column(api("devices", search="DISK"), "name") == ["busy"]


def test_the_roll_out_agrees_with_the_command(api, home, database, worker):
    send(worker, "quick", lesson("cat", 4), lesson("dog", 3))
    send(worker, "slow", lesson("cat", 4), lesson("owl", 2))
    assert api("rollout")["source"] is None
    stage(home)
    copies = lesson("cat", 4, space=NEXT), lesson("dog", 3, space=NEXT)
    send(worker, "quick", *copies, ready=NEXT.id)

    shown, (report, verdict) = api("rollout"), describe_rollout(home, database)
    assert (shown["ready"], shown["devices"]) == (report.devices_ready, report.devices) == (1, 2)
    assert (shown["whole"], shown["covered"], shown["examples"]) == (1, 7, 13)
    assert shown["verdict"]["advice"] == verdict.advice
    assert api("coverage")["rows"] == [vars(one) for one in report.coverage]
    assert column(api("coverage", sort="share"), "label") == ["owl", "cat", "dog"]
    assert column(api("devices", only="behind"), "name") == ["slow"]

    Plans(home).activate(NEXT)
    for space, moved in ((SPACE, 0), (NEXT, 1)):  # To have prepared is not to have moved.
        send(worker, "quick", space=space, ready=NEXT.id)
        shown, (report, _) = api("rollout"), describe_rollout(home, database)
        assert (shown["staged"], shown["ready"], report.devices_ready) == (False, moved, moved)
    assert column(api("classes"), "label") == api("map")["labels"] == ["cat", "dog"]


def test_a_long_curve_is_thinned_and_keeps_its_last_round(api, home, monkeypatch):
    assert api("training") == {"state": "none"}
    monkeypatch.setattr(views, "_MOST_POINTS", 3)
    train(home, 8)
    run = api("training")
    assert [point[:2] for point in run["curve"]] == [[2, 1 / 2], [5, 1 / 5], [8, 1 / 8]]
    assert (run["bytes"], run["open"]["awaited"]) == (800, ["till-1"])


def test_looking_takes_none_of_the_servers_locks(api, home, database, worker):
    send(worker, "till", lesson("cat"), lesson("dog", seed=1))
    stage(home)
    train(home, 1)
    with database.writing(), home.lock("plan"), Shelf(home).lock():
        assert all(api(route, name="cat") for route in (*ROUTES, "training"))


def test_what_has_not_changed_is_neither_read_nor_sent_again(client, api, worker, monkeypatch):
    send(worker, "till", lesson("cat"), lesson("dog", seed=1))
    first, known = api("classes"), {"If-None-Match": client.get("/api/map").headers["ETag"]}
    with monkeypatch.context() as guarded:
        for name in ("tallies", "largest_prototypes"):
            guarded.delattr(Survey, name)
        assert api("classes") == first
        assert client.get("/api/map", headers=known).status_code == 304
    send(worker, "till", lesson("owl", seed=2))
    assert client.get("/api/map", headers=known).json["labels"] == ["cat", "dog", "owl"]


def test_a_map_that_awaits_its_turn_says_so_and_drops_a_removed_class(
    api, worker, database, monkeypatch
):
    send(worker, "till", *(lesson(label, seed=n) for n, label in enumerate(("cat", "dog", "owl"))))
    monkeypatch.setattr(fleet.Fleet, "atlas", cache_first(fleet.Fleet.atlas))
    assert api("map")["behind"] is False
    edits.remove_class(database, "cat")
    chart = api("map")
    assert (chart["behind"], chart["labels"], chart["rows"]) == (True, ["dog", "owl"], [1, 2])
    assert [sorted(pair["rows"]) for pair in chart["pairs"]] == [[1, 2]]
    assert [pair["keys"][1][0] for pair in api("near", name="dog")["pairs"]] == ["owl"]


def cache_first(method):
    first = []

    def cached(*arguments):
        first[:] = first or [method(*arguments)]
        return first[0]

    return cached


def test_past_its_limit_the_map_keeps_the_largest_and_says_so(api, worker, monkeypatch):
    for module in (fleet, views):
        monkeypatch.setattr(module, "MOST_MAPPED", 2)
    send(worker, "till", lesson("a", 5), lesson("b", 1), lesson("c", 3))
    assert (api("map")["labels"], api("map")["complete"]) == (["a", "c"], False)


def test_the_page_knows_the_home_and_whether_another_machine_could_join(client, api, home):
    assert f'data-home-option="--home {home.path}"' in client.get("/").text
    assert api("summary")["loopback"]
    home.remember(public_url="mqtts://fleet.example:8883")
    assert not api("summary")["loopback"]


def test_metrics_hold_the_workers_counters_and_the_fleets_gauges(client, home, worker):
    send(worker, "till", lesson("cat", 4), trouble="The disk is full.")
    stage(home)
    train(home, 2)
    expected = {
        ("broker_connected",): 1,
        ("database_up",): 1,
        ("classes",): 1,
        ("examples",): 4,
        ("devices", "active"): 1,
        ("devices", "silent"): 0,
        ("device_warnings",): 1,
        ("rollout_ready_devices",): 0,
        ("training_rounds_done",): 2,
    }
    assert expected.items() <= samples(client.get("/metrics")).items()


def test_a_damaged_training_run_hides_nothing_else(client, api, home, worker):
    send(worker, "till", lesson("cat"))
    train(home, 1)
    (home.path / "rounds" / "run.msgpack").write_bytes(b"damaged")
    assert client.get("/api/training").status_code == 503
    assert api("summary")["classes"] == samples(client.get("/metrics"))["database_up",] == 1


def test_while_the_database_is_away_every_route_says_so(home, postgres, vitals):
    url = postgres.new_database()
    name = url.rpartition("/")[2]
    with closing(Database.open(home, url)) as database:
        client = make_app(home, database, vitals, token=TOKEN).test_client()
        client.post("/", data={"token": TOKEN})
        assert client.get("/api/summary").status_code == 200
        postgres.run(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        postgres.run(
            f"SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE datname = '{name}'"
        )

        health, gauges = client.get("/healthz"), samples(client.get("/metrics"))
        assert (health.status_code, health.text) == (503, "no database\n")
        assert gauges["database_up",] == 0
        assert ("classes",) not in gauges
        for route in ROUTES:
            response = client.get(f"/api/{route}?name=cat")
            assert (response.status_code, response.text[:10]) == (503, "Cannot use")

        postgres.run(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert client.get("/healthz").status_code == 200


def test_a_lesson_that_stands_apart_is_named_and_counts_for_its_class(api, worker):
    odd = seal("cat", -unit_vectors(20))
    send(worker, "good", lesson("cat", 5), lesson("dog"))
    assert api("strays") == {"first": [], "total": 0}
    send(worker, "careless", odd)
    command = f"broker-server withdraw {odd.batch.id[:8].hex()}"
    stray = {"label": "cat", "device": "careless", "count": 20, "command": command}
    assert api("strays") == {"first": [stray], "total": 1}
    cat = api("class", name="cat")
    assert (cat["examples"], cat["variants"]["total"]) == (25, 0)
    assert api("map")["variants"] == ["", "(look 2)", ""]


def test_the_metrics_tell_of_drift_answers_and_waiting_lessons(client, worker, database):
    configure(database, {"approve": ("a",)})
    counts = {"named": 5, "unsure": 2, "unknown": 1}
    send(worker, "a", lesson("cat"), drift=DriftReport(("cat",), 0, counts).encode())
    send(worker, "b", lesson("dog"), drift=DriftReport(answers=counts).encode())
    send(worker, "c", drift=b"\xc1 is no report")
    lines = client.get("/metrics").text.splitlines()
    assert {
        "edge_fewshot_drifting_devices 1.0",
        "edge_fewshot_waiting_lessons 1.0",
        'edge_fewshot_answers{outcome="unsure"} 4.0',
    } <= set(lines)
