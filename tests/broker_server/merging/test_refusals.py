import msgpack
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from broker_server.access import Access
from broker_server.merging import limits
from broker_server.merging.merge import Merge
from edge_sdk.protocol.items.edits import Rename, Withdrawal
from edge_sdk.protocol.messages import FetchRequest, Refusal
from tests.broker_server.requests import ask, seal, spoil, stored, sync, unit_vectors
from tests.commands import operator
from tests.edge_sdk.protocol.test_formats import any_value


def halves(*values):
    return np.array(values, "<f2").tobytes()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"mean": halves(0.1) * 15, "directions": None}, "15 dimensions"),
        ({"mean": halves(np.nan) * 16}, "NaN"),
        ({"mean": halves(np.inf) * 16}, "infinity"),
        ({"mean": halves(1) * 16}, "length 4"),
        (
            {"mean": halves(0.1) * 16, "ids": bytes(8), "directions": None, "variance": 0},
            "length 0.4",
        ),
        ({"ids": b""}, "1 to 1,024"),
        ({"ids": np.arange(1025).tobytes()}, "1 to 1,024"),
        ({"ids": bytes(24)}, "twice"),
        ({"label": "x" * 201}, "too long"),
        ({"label": "e\u0301"}, "NFC"),
        ({"space": "bbbb"}, "no space bbbb"),
        ({"variance": float("nan")}, "variance"),
        ({"v": 2}, "version 2"),
    ],
)
def test_a_bad_contribution_is_refused_and_its_neighbours_are_not(
    worker, database, changes, reason
):
    bad = spoil(seal("bad").encode(), **changes)
    before, verdict, after = ask(worker, sync(seal("cat"), bad, seal("dog"))).verdicts
    assert (before, after) == ("", "")
    assert reason in verdict
    assert stored(database) == {"cat": 3, "dog": 3}


def test_a_bad_edit_is_refused(worker):
    bad = [
        b"junk",
        spoil(Rename(1, "a", "b").encode(), type="explode"),
        Rename(0, "a", "b").encode(),
    ]
    assert all(ask(worker, sync(edits=bad)).verdicts)


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"\xc1", "not valid msgpack"),
        (spoil(sync(), v=3), "version 3"),
        (spoil(sync(), type="explode"), "not a known kind"),
        (spoil(sync(), padding=bytes(50_000)), "the limit is 49,152"),
        (sync(*[b""] * 65), "over 64"),
        (FetchRequest(bytes(8), bytes(32), 0).encode(), "no such part"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_with_a_reason(worker, database, payload, reason):
    answers = dict(worker.answer([("bad", payload), ("good", sync(seal()))], 0))
    assert reason in answers["bad"].reason
    if payload != b"\xc1":
        assert answers["bad"].id == msgpack.unpackb(payload)["id"]
    assert stored(database) == {"cat": 3}


@given(data=st.data())
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_no_request_makes_the_server_fail(make_worker, data):
    worker = make_worker()
    ask(worker, sync())
    part = seal().encode()
    part = spoil(
        part, **{data.draw(st.sampled_from(sorted(msgpack.unpackb(part)))): data.draw(any_value)}
    )
    field = data.draw(st.sampled_from(["receipt", "cursor", "dimensions", "trouble", "ready", "x"]))
    reply = ask(worker, spoil(sync(part), **{field: data.draw(any_value)}))
    assert "fail" not in getattr(reply, "reason", "")


def test_a_request_that_hits_a_bug_fails_alone(worker, database, monkeypatch):
    real = Merge.add_contribution

    def buggy(self, item, body, contribution):
        real(self, item, body, contribution)
        assert contribution.batch.label != "cursed"

    monkeypatch.setattr(Merge, "add_contribution", buggy)
    answers = dict(worker.answer([("a", sync(seal("cursed"))), ("b", sync(seal("cat")))], 0))
    assert isinstance(answers["a"], Refusal)
    assert stored(database) == {"cat": 3}


def test_a_flood_is_slowed_and_others_are_not(worker):
    flood = worker.answer([("flood", sync())] * 600, now=0)
    waits = [reply.retry_after_s for _, reply in flood if isinstance(reply, Refusal)]
    assert len(waits) == pytest.approx(600 - limits.REQUEST_BURST, abs=1)
    assert ask(worker, sync(), "other").hash
    assert ask(worker, sync(), "flood", now=max(waits)).hash


def test_a_device_at_its_quota_can_still_forget(make_worker, database):
    first, vectors = seal(), unit_vectors(3)
    worker = make_worker(quota_mb=len(first.encode()) * 1.5e-6)
    accepted, refused = ask(worker, sync(first, seal("dog"))).verdicts
    assert accepted == ""
    assert "--quota-mb" in refused
    rest = first.seal(first.batch, first.space, first.ids[1:], vectors[1:], share_spread=True)
    edit = Withdrawal(first.batch.id, "cat", first.ids[:1]).encode()
    assert ask(worker, sync(first, rest, edits=[edit])).verdicts == ["", "", ""]
    assert ask(worker, sync(seal("dog")), "other").verdicts == [""]
    assert stored(database) == {"cat": 2, "dog": 3}


def test_a_revoked_device_is_refused_whatever_the_broker_lets_through(worker, database, home):
    Access(home.access).revoke("till")
    for payload in (sync(seal()), FetchRequest(bytes(8), bytes(32), 0).encode()):
        assert "revoked" in ask(worker, payload).reason
    assert stored(database) == {}
    assert not home.plan.exists()


def test_a_damaged_enrolment_shuts_out_its_device_alone(worker, database, home):
    Access(home.access).enroll("till")
    (home.access / "till.json").write_text("{")
    answers = dict(worker.answer([("till", sync(seal("dog"))), ("other", sync(seal("cat")))], 0))
    assert "revoked" in answers["till"].reason
    assert stored(database) == {"cat": 3}
    operator("enroll", "till", "--home", home.path)
    assert ask(worker, sync(seal("dog"))).verdicts == [""]
