"""The lists of lessons and of actions, whose clock a time is from, and what undoing restores."""

import csv
import io
import time
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest

from broker_server.access import Access
from broker_server.admin import edits, history, lessons
from broker_server.database import Database
from broker_server.database.history.lessons import Filters
from broker_server.home import ServerHome
from broker_server.plan.plans import Plans
from broker_server.worker import Worker
from edge_sdk import InputError
from edge_sdk.base import moment
from edge_sdk.protocol import Prototype, Signature
from edge_sdk.protocol.items.contribution import batch_id
from tests import GOLDEN
from tests.broker_server.requests import ask, seal, sync, unit_vectors
from tests.commands import every_command, operator, records
from tests.encoders import write_tiny_encoder

DAY_S = 86400


def signed(label, age_s, by="", note="", **options):
    return replace(
        seal(label, **options), signature=Signature(int(1000 * (time.time() - age_s)), by, note)
    )


def send(worker, *parts, device="till", skew_s=0, **fields):
    request = sync(*parts, clock=int(time.time() + skew_s), **fields)
    reply = ask(worker, request, device, time.monotonic())
    assert not any(reply.verdicts)
    return reply


def listed(home, *filters):
    return records(operator("lessons", "--json", "--home", home.path, *filters))


def test_a_time_is_the_devices_unless_its_clock_is_plainly_wrong(home, worker):
    send(
        worker,
        signed("offline", 3 * DAY_S),
        signed("1970", time.time() - 5),
        signed("ahead", -DAY_S),
    )
    send(worker, signed("slow clock", 2 * DAY_S), skew_s=-2 * DAY_S)
    send(worker, signed("carried", 4 * DAY_S), skew_s=DAY_S, handed_on=bytes(1))
    send(worker, seal("released"), again=bytes(1))
    now = datetime.now(timezone.utc)
    assert {
        one["label"]: (
            one["clock"],
            one["taught_at"] and (now - datetime.fromisoformat(one["taught_at"])).days,
            one["device"],
        )
        for one in listed(home)
    } == {
        "offline": ("device", 3, "till"),
        "1970": ("server", 0, "till"),
        "ahead": ("server", 0, "till"),
        "slow clock": ("server", 0, "till"),
        "carried": ("device", 4, None),
        "released": (None, None, "till"),
    }
    assert [one["label"] for one in listed(home, "--since", "3.5d", "--until", "1h")] == ["offline"]


def test_filters_combine_and_follow_a_rename(home, database, worker):
    send(worker, signed("cat", DAY_S), signed("cat", 60), signed("dog", 50))
    send(worker, signed("cat", 40), device="scale")
    edits.rename_class(database, "cat", "tom")
    found = listed(home, "--device", "till", "--class", "tom", "--since", "1h")
    assert [(one["device"], one["label"], one["count"]) for one in found] == [("till", "tom", 3)]
    assert [one.device for one in lessons.list_lessons(database, Filters(), latest=2)] == [
        "till",
        "scale",
    ]


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["suspend", "--yes"], 2, "either LESSON"),
        (["withdraw", "0" * 16, "--device", "till", "--yes"], 2, "either LESSON"),
        (["suspend", "cat", "--yes"], 1, "not a lesson's id"),
        (["withdraw", "0" * 16, "--yes"], 1, "has no lesson"),
        (["withdraw", "--device", "", "--yes"], 1, "device's name"),
        (["withdraw", "--since", "", "--yes"], 1, "not a time"),
        (["suspend", "--since", "03/04/2026", "--yes"], 1, "not a time"),
        (["lessons", "--knowledge", "cat"], 1, "not an answer's knowledge"),
        (["configure", "--approve", " "], 1, "all, none or"),
        (["configure", "--approve", "none,till"], 1, "all, none or"),
        (["suspend", "--device", "til", "--yes"], 1, "no device 'til'"),
        (["suspend", "--class", "Cat", "--yes"], 1, "class 'Cat'"),
        (["suspend", "--class", "cat"], 1, "add --yes"),
    ],
)
def test_a_slip_changes_nothing(home, worker, words, code, message):
    send(worker, signed("cat", 1))
    assert message in operator(*words, "--home", home.path, expect=code).stderr
    assert [one["state"] for one in listed(home)] == ["active"]
    assert operator("history", "--json", "--home", home.path).stdout == ""


def test_times_are_read_as_people_type_them():
    local = datetime(2026, 3, 14, 6, 30).astimezone()
    assert moment(" 2026-03-14 06:30 ") == moment("2026-03-14t06:30:00") == local
    assert moment("2026-03-14T06:30Z") == moment("2026-03-14T07:30+01:00")
    assert (moment("today") - moment("Yesterday")).total_seconds() / 3600 in (23, 24, 25)
    assert abs(moment("2 hours ago") - moment("120m")) < timedelta(seconds=60)
    for text in ("9" * 400 + "d", "-1d", "2026-13-01", "1 month"):
        with pytest.raises(InputError):
            moment(text)


def test_text_stays_text_in_sheets_and_on_terminals(home, worker):
    send(worker, signed("=1+1", 1, "@night", 'a, "b"\n\x1b[2J'))
    operator("suspend", "--device", "till", "--yes", "--home", home.path)

    def sheet(command):
        content = operator(command, "--csv", "--home", home.path).stdout_bytes
        return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))

    (row,), (action,) = sheet("lessons"), sheet("history")
    assert (row["label"], row["by"], row["note"]) == ("'=1+1", "'@night", 'a, "b"\n\x1b[2J')
    assert (action["action"], action["subjects"]) == ("suspend", row["id"])
    assert "\x1b" not in operator("lessons", "--home", home.path).output


def test_every_command_that_changes_something_is_in_the_history_without_its_secrets(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    home, done = ServerHome.create(tmp_path / "server"), []

    def run(command, *words):
        done.append(command)
        return operator(*command.split(), *words, "--home", home.path).stdout

    url = run("enroll", "till")
    run("rollout stage", write_tiny_encoder(tmp_path / "old.onnx"))
    with closing(Database.open(home)) as database:
        space = replace(Plans(home).current().active, copies=())
        send(
            Worker(database, Plans(home), Access(home.access)),
            *(seal(one, space=space) for one in "abc"),
            space=space,
        )
    (tmp_path / "details.csv").write_text("class,price\na,2\n")
    for step in (
        ("describe", "a", "price=1"),
        ("import-details", "details.csv"),
        ("retire", "a"),
        ("configure", "--threshold", "0.4"),
        ("pack", "-o", "fleet.pack"),
        ("unpack", "fleet.pack"),
        *((verb, "--class", "a", "--yes") for verb in ("suspend", "resume", "withdraw")),
        ("rename-class", "b", "bee", "--yes"),
        ("remove-class", "c", "--yes"),
        ("rollout stage", write_tiny_encoder(tmp_path / "new.onnx", seed=1)),
        ("rollout activate", "--force"),
        ("rollout rollback", "--force"),
        ("rounds start", "--architecture", "conv4"),
        ("rounds stop",),
        ("revoke", "till", "--yes"),
        ("backup", "-o", "backup"),
        ("move-database", f"sqlite:///{tmp_path / 'moved.db'}"),
        ("mosquitto", "-o", "mosquitto"),
    ):
        run(*step)
    said = operator("history", "--json", "--home", home.path)
    assert [one["action"] for one in records(said)] == done
    assert url.partition("till:")[2].partition("@")[0] not in said.stdout
    only_reading = {
        "run",
        "dashboard",
        "devices",
        "classes",
        "lessons",
        "history",
        "rollout",
        "rounds",
    }
    only_reading |= {"rollout status", "rounds status", "rounds result"}
    names = {
        name.partition(" ")[2] for name in every_command() if name.startswith("broker-server ")
    }
    assert names - only_reading == set(done)


def test_the_history_outlasts_a_torn_line_and_reaches_other_homes(home, database, tmp_path):
    home.history.write_bytes((GOLDEN / "history-v1.jsonl").read_bytes() + b'\n{"v": 1, "id": "to')
    history.record(home, database, "retire", "Retired 1 class.", ["cat"])
    first, second = history.list_actions(home, database)
    assert (first.at.year, first.by, first.action, first.subjects) == (
        2026,
        "fleet",
        "enroll",
        ("till",),
    )
    assert history.list_actions(replace(home, path=tmp_path), database) == [second]


def published(worker):
    reply = send(worker)
    prototypes = [one for one in map(Prototype.decode, reply.prototypes) if one.count]
    return sorted(one.encode() for one in prototypes), reply.metric


def test_the_metric_that_stood_comes_back_even_if_a_fit_would_differ(database, worker, monkeypatch):
    monkeypatch.setattr("broker_server.merging.fitting._FIT_BURST_S", float("inf"))
    send(worker, *(seal(f"{n}", unit_vectors(40, n)) for n in range(30)))
    _, fitted = published(worker)
    send(worker, seal("0", unit_vectors(1, 99)))
    before = published(worker)
    assert before[1] == fitted
    send(worker, bad := seal("1", -(unit_vectors(400, 98) ** 3) / 9))
    after = published(worker)
    for suspended, expected in ((True, before), (False, after)):
        lessons.set_suspended(database, [bad.batch.id], suspended=suspended)
        assert published(worker) == expected
    lessons.set_suspended(database, [bad.batch.id], suspended=True)
    edits.withdraw_lessons(database, [bad.batch.id])
    assert published(worker)[1] != fitted, "a metric that may hold what is withdrawn was kept"


def test_a_lesson_does_not_return_to_a_look_that_another_has_taken_meanwhile(database, worker):
    send(worker, bad := seal("cat", -unit_vectors(9)))
    lessons.set_suspended(database, [bad.batch.lesson], suspended=True)
    send(worker, seal("cat", unit_vectors(8)))
    lessons.set_suspended(database, [bad.batch.lesson], suspended=False)
    looks = map(Prototype.decode, published(worker)[0])
    assert {one.variant: one.count for one in looks} == {"": 8, "‡2": 9}


def test_the_rest_of_a_lesson_follows_its_first_batch(database, worker, home):
    def part(name, lesson=None):
        return replace(
            first := signed("cat", 0),
            batch=replace(first.batch, id=batch_id(name, lesson)),
            signature=Signature(1),
        )

    operator("configure", "--approve", "all", "--home", home.path)
    send(worker, first := part(b"1"))
    send(worker, part(b"2", lesson := first.batch.lesson), again=bytes(1))
    assert (published(worker)[0], [one["count"] for one in listed(home)]) == ([], [6])
    lessons.set_suspended(database, [lesson], suspended=False)
    send(worker, part(b"3", lesson))
    assert [(one["count"], one["state"]) for one in listed(home)] == [(9, "active")]
