"""The HTTP API, over real sockets. `Client` checks each answer against the OpenAPI document."""

import os
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from openapi_spec_validator import validate

from edge_sdk.web import lanes
from edge_sdk.web.inbox import Inbox
from edge_sdk.web.requests import MAX_BODY_BYTES
from tests import GOLDEN, ROOT
from tests.commands import counts, eventually, records, save_pictures, sdk
from tests.edge_sdk.web.clients import TOKEN, multipart, png, served_by_command, shot
from tests.items import item, shows_the_hole
from tests.scenes import tray
from tests.services import need

HTML = "<img src=x onerror=alert(1)>/?&=猫"


def test_every_route_answers_as_the_document_says(api):
    validate(document := api("GET", "/openapi.json"))
    cat = api.ask("POST", "/v1/examples", [shot(0, n) for n in range(4)], label=HTML)
    assert (cat.status, cat.body["label"]) == (201, HTML)
    api.teach("dgo", 1, range(3), variant="asleep")
    assert api("PATCH", "/v1/classes", label="dgo", to=" dog")["count"] == 3
    said = api("POST", "/v1/predict", shot(0, 9), explain="")
    assert (said["label"], said["neighbours"][0]["label"]) == (HTML, HTML)
    first, second, *rest = cat.body["example_ids"]
    assert api.ask("GET", f"/v1/examples/{first}/picture").body.startswith(b"\x89PNG")
    assert api("DELETE", f"/v1/examples/{first}") == {"forgotten": 1}
    assert len(api("PATCH", "/v1/examples", id=second, label="dog")["example_ids"]) == 1
    assert api("GET", "/v1/review")[0]["kind"] == "mislabelled"
    assert api("DELETE", "/v1/examples", id=rest) == {"forgotten": 2}
    page = api.ask("GET", "/v1/examples", label="dog", offset=3, limit=5)
    assert (len(page.body), page.headers["X-Total-Count"]) == (1, "4")
    assert [one["label"] for one in api("GET", "/v1/classes", search="DO")] == ["dog"]

    kept, dropped = (api.teach("owl", 2, [n], hold=1, by=HTML)["lesson"] for n in range(2))
    held = [one for one in api("GET", "/v1/lessons") if one["state"] == "held"]
    assert [(one["id"], one["by"]) for one in held] == [(kept, HTML), (dropped, HTML)]
    assert api("DELETE", f"/v1/lessons/{dropped}") == {"forgotten": 1}
    assert [one["id"] for one in api("POST", "/v1/share")] == [kept]

    for seed in range(8):
        frame, boxes = tray(seed)
        box = [f"{label}={','.join(map(str, place))}" for label, place in boxes]
        (frame_id,) = api("POST", "/v1/frames", png(frame), box=box)["frame_ids"]
    assert api("POST", "/v1/find", png(tray(20)[0]))["counts"] == {"blue": 1, "green": 1, "red": 2}
    api("DELETE", f"/v1/frames/{frame_id}")
    api("POST", "/v1/examples", [png(item(seed)) for seed in range(20)], label="disc", good=1)
    bad = api("POST", "/v1/inspect", png(item(50, hole=True)), label="disc", heat="true")
    assert (bad["verdict"], len(bad["heat"])) == ("fail", 16)
    assert shows_the_hole(bad["regions"][0]["box"])
    assert api("GET", "/v1/status")["frames"] == 7
    api("GET", "/healthz", token=None)
    operations = (one for path in document["paths"].values() for one in path.values())
    assert api.checked == {one["operationId"] for one in operations}


def test_answers_are_those_of_the_commands(api, device, tmp_path):
    api.teach("cat", 0, range(3))
    api.teach("dog", 1, range(3))
    photos, home = save_pictures(tmp_path / "photos", 0, [9]), ("--home", tmp_path / "home")
    flags = "--min-probability", "0.2", "--zone", "a=0,0,60,60", "--zone", "b=9,9,20,20"
    printed = records(sdk("predict", photos, *flags, *home, "--json"))
    served = api(
        "POST", "/v1/predict?min-probability=0.2&zone=a=0,0,60,60&zone=b=9,9,20,20", shot(0, 9)
    )
    assert served == [one | {"path": "image 1"} for one in printed]
    for name in ("classes", "examples"):
        assert api("GET", f"/v1/{name}") == records(sdk(name, *home, "--json"))
    several = api("POST", "/v1/predict", [shot(1, 9), shot(0, 9), shot(5, 0)])
    assert [(one["path"], one["label"]) for one in several] == [
        ("0.png", "dog"),
        ("image 2", "cat"),
        ("2.png", None),
    ]
    as_curl = {"Content-Type": "application/x-www-form-urlencoded"}
    assert api("POST", "/v1/predict", iter([shot(1, 9)]), headers=as_curl)["label"] == "dog"
    (skipped,) = api("POST", "/v1/examples", [b"junk", shot(0, 7)], label="cat")["skipped"]
    assert skipped["source"] == "0.png"


@pytest.mark.parametrize(
    ("request_", "body", "status", "words"),
    [
        ("POST /v1/predict", b"junk", 400, "image 1: "),
        ("POST /v1/predict", b"", 400, "Send an image"),
        ("POST /v1/predict", b"/etc/hostname", 400, "image 1: "),
        ("POST /v1/predict?path=/etc/hostname", b"", 400, "no parameter 'path'"),
        ("POST /v1/predict?threshold=nan", None, 400, "'nan' is not a number from 0 to 1"),
        ("POST /v1/predict?threshold=0&threshold=1", None, 400, "more than once"),
        ("POST /v1/predict?class=fox", None, 400, "no class 'fox'"),
        ("POST /v1/predict?class=%FF", None, 400, "not UTF-8"),
        ("POST /v1/predict?region=1,2", None, 400, "four whole numbers"),
        ("POST /v1/predict?region=0,0,9,9&zone=a=0,0,9,9", None, 400, "not both"),
        ("POST /v1/examples", None, 400, "'class' is missing"),
        ("POST /v1/examples?class=%20", None, 400, "label is empty"),
        ("POST /v1/examples?class=a&good=maybe", None, 400, "neither true nor false"),
        ("POST /v1/frames", None, 400, "either its boxes or `empty`"),
        ("POST /v1/find", None, 409, "no finder"),
        ("GET /v1/examples/abcd/picture", b"", 404, "no example"),
        ("DELETE /v1/examples/zz", b"", 404, "no example"),
        ("DELETE /v1/frames/zz", b"", 404, "no frame"),
        ("DELETE /v1/examples", b"", 400, "'id' is missing"),
        ("GET /v1/nothing", b"", 404, "not found"),
        ("GET /v1/predict", b"", 405, "not allowed"),
        ("GET /static/..%2Fapi.py", b"", 404, "not found"),
    ],
)
def test_a_failure_is_json_with_its_status(api, request_, body, status, words):
    answer = api.ask(*request_.split(), shot(0, 0) if body is None else body)
    assert (answer.status, set(answer.body)) == (status, {"error", "kind"})
    assert words in answer.body["error"]


def test_a_broken_multipart_body_teaches_nothing(api, device):
    body, headers = multipart([shot(0, 0), shot(0, 1)])
    wrong = (
        body[:-30],
        multipart([shot(0, 0)], "file")[0],
        b"x" * 300_000,
        multipart([b"x"] * 1001)[0],
    )
    answers = [api.ask("POST", "/v1/examples", one, headers=headers, label="cat") for one in wrong]
    assert ([one.status for one in answers], counts(device)) == ([400, 400, 400, 413], {})


def test_a_body_over_the_limit_is_refused_whether_or_not_the_client_waits(api):
    too_much = bytes(MAX_BODY_BYTES + 1)
    for body in (too_much, iter([too_much, too_much])):
        answer = api.ask("POST", "/v1/predict", body)
        assert (answer.status, answer.body["kind"]) == (413, "too-large")
    for token, status in ((TOKEN, 413), ("wrong", 401)):
        promise = {"Content-Length": str(2**40 if status == 413 else 2**20)}
        for expect in ({}, {"Expect": "100-continue"}):
            answer = api.ask("POST", "/v1/predict", token=token, headers=promise | expect)
            assert answer.status == status


def test_predictions_pass_a_stuck_lesson_and_a_full_queue_is_refused(serve, device, monkeypatch):
    monkeypatch.setitem(lanes.SIZES, "teaching", (1, 2))
    (api := serve(device)).teach("cat", 0, range(3))
    go, learn = threading.Event(), device.learn
    monkeypatch.setattr(device, "learn", lambda *a, **k: go.wait() and learn(*a, **k))
    with ThreadPoolExecutor(3) as clients:
        ask = (api.ask, "POST", "/v1/examples")
        lessons = [clients.submit(*ask, shot(1, n), label="dog") for n in range(3)]
        try:
            (refused,) = eventually(lambda: [one.result() for one in lessons if one.done()])
            assert api("POST", "/v1/predict", shot(0, 9))["label"] == "cat"
        finally:
            go.set()
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    assert counts(device) == {"cat": 3, "dog": 2}


def test_32_clients_each_get_their_own_answers(api):
    for kind in range(8):
        api.teach(str(kind), kind, range(3))
    with ThreadPoolExecutor(32) as clients:
        said = clients.map(
            lambda n: api("POST", "/v1/predict", shot(n % 8, n))["label"], range(160)
        )
        assert list(said) == [str(n % 8) for n in range(160)]


def test_it_syncs_while_it_serves_even_if_the_home_joins_later(api, device, site, member):
    api.teach("cat", 0, range(3))
    device.join(site.enroll("till"))
    (other := member(site, "other")).start_sync()
    eventually(lambda: counts(other) == {"cat": 3})
    assert api.ask("PATCH", "/v1/classes", label="cat", to="x").status == 409


def test_a_kill_after_201_loses_nothing_and_sigterm_is_a_clean_stop(tmp_path, tiny_encoder):
    with served_by_command(tmp_path / "new", "--encoder", tiny_encoder) as (process, api):
        ids = api.teach("cat", 0, range(5))["example_ids"]
        process.kill()
    with served_by_command(tmp_path / "new") as (process, api):
        assert {one["id"] for one in api("GET", "/v1/examples")} == set(ids)
        assert api("POST", "/v1/predict", shot(0, 9))["label"] == "cat"
        process.send_signal(signal.SIGTERM)
        assert (process.wait(60), process.stdout.read()) == (0, "")


@pytest.mark.parametrize(
    ("program", "script", "said"),
    [
        ("curl", "sh ask.sh", '"label": "tabby cat & co", "score"'),
        ("node", "node ask.mjs", "It is tabby"),
    ],
)
def test_the_examples_teach_and_ask(api, device, tmp_path, program, script, said):
    need(program)
    folder, photo = save_pictures(tmp_path / "a; b", 0, range(3)), tmp_path / "photo.png"
    photo.write_bytes(shot(0, 9))
    printed = subprocess.check_output(
        [*script.split(), "tabby cat & co", folder, photo],
        cwd=ROOT / "examples" / "http",
        env={**os.environ, "EDGE_SDK_URL": api.url.rstrip("/"), "no_proxy": "*"},
        text=True,
    )
    assert (said in printed, counts(device)) == (True, {"tabby cat & co": 3})


def test_a_batch_holds_up_no_other_prediction_and_has_a_limit(api, monkeypatch):
    api.teach("cat", 0, range(3))
    go, started, predict = threading.Event(), threading.Event(), Inbox.predict

    def slow(inbox, image, region=None, **options):
        if region:
            started.set()
            go.wait()
        return predict(inbox, image, region=region, **options)

    monkeypatch.setattr(Inbox, "predict", slow)
    zones = [f"{number}=0,0,60,60" for number in range(20)]
    with ThreadPoolExecutor(3) as clients:
        ask = (api, "POST", "/v1/predict", shot(0, 9))
        batches = [clients.submit(*ask, zone=zones) for _ in range(3)]
        try:
            started.wait()
            assert api("POST", "/v1/predict", shot(0, 9))["label"] == "cat"
        finally:
            go.set()
    assert [len(one.result()) for one in batches] == [20] * 3
    assert api.ask("POST", "/v1/predict", [shot(0, 9)] * 51, zone=zones).status == 413


def test_a_search_knows_no_case_nor_form_and_a_warning_names_its_file(api):
    for kind, label in enumerate(["Päron, gröna", "päron", "Apelsin och päron"]):
        api.teach(label, kind, [0])
    found = api("GET", "/v1/classes", search="PA\u0308RON")
    assert [one["label"] for one in found] == ["päron", "Apelsin och päron", "Päron, gröna"]
    api.teach("päron", 1, range(1, 6))
    odd = api("POST", "/v1/examples", [shot(7, 0)], label="päron")
    assert odd["warnings"][0].startswith("0.png looks unlike")


def test_stored_zones_open_and_bad_ones_leave_them_alone(api, tmp_path):
    shutil.copy(GOLDEN / "zones-v1.json", tmp_path / "home" / "zones.json")
    for body in (b"[" * 100_000, b'[["left", 0, 0, 2, 1]]', b"{"):
        headers = {"Content-Type": "application/json"}
        assert api.ask("PUT", "/page/zones", body, headers=headers).status == 400
    assert api("GET", "/page/state")["zones"] == [["left", 0, 0.25, 0.5, 0.75]]
