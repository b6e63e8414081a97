"""Who gets in, and what each may do."""

import os
import pty
import re
import ssl
import subprocess
from urllib.parse import urlsplit

import pytest
import trustme

from edge_sdk.web.api import Api
from edge_sdk.web.page import Page
from edge_sdk.web.requests import MAX_BODY_BYTES
from edge_sdk.web.routing import routes_of
from edge_sdk.web.serving import ASK_TOKEN_VARIABLE, TOKEN_VARIABLE
from tests.commands import counts, sdk, spawn
from tests.edge_sdk.web.clients import ASK_TOKEN, TOKEN, Client, served_by_command, shot

ROUTES = [(r.method, r.path.replace("<id>", "ab")) for o in (Api, Page) for r, _ in routes_of(o)]


def test_every_route_wants_a_token_and_the_asking_one_opens_only_these(api):
    for method, path in [*ROUTES, ("GET", "/"), ("GET", "/openapi.json")]:
        for wrong in (None, TOKEN + "x"):
            assert api.ask(method, path, token=wrong).status == 401
    opened = {
        path for method, path in ROUTES if api.ask(method, path, token=ASK_TOKEN).status != 403
    }
    asked = {f"/v1/{name}" for name in ("predict", "find", "inspect", "classes", "status")}
    assert opened == {*asked, "/page/state"}
    assert api.ask("PATCH", "/v1/classes", token=ASK_TOKEN).status == 403


def sign_in(api, link):
    answer = api.ask("GET", f"/?{urlsplit(link).query}", token=None)
    return answer.status == 303 and {"Cookie": answer.headers["Set-Cookie"].partition(";")[0]}


def test_a_link_signs_in_once_and_its_cookie_serves_only_our_own_page(api, device, tmp_path):
    link = sdk("link", "--home", tmp_path / "home").stdout.strip()
    cookie, own = sign_in(api, link), api.url.rstrip("/")
    assert (link.startswith(api.url), sign_in(api, link)) == (True, False)

    def status(method, path, **headers):
        sent = cookie | {name.replace("_", "-"): value for name, value in headers.items()}
        return api.ask(method, path, shot(0, 0), token=None, headers=sent).status

    lesson, rebound = ("POST", "/v1/examples?class=cat"), "evil.test"
    assert [
        status(*lesson, Origin="http://127.0.0.1:1"),
        status(*lesson, Origin="null"),
        status(*lesson, Origin=own, Sec_Fetch_Site="same-site"),
        status(*lesson),
        status("GET", "/v1/examples", Sec_Fetch_Site="cross-site"),
        status(*lesson, Host=rebound, Origin=f"http://{rebound}", Sec_Fetch_Site="same-origin"),
        status("GET", "/v1/examples", Host=rebound),
    ] == [403, 403, 403, 403, 403, 401, 401]
    assert counts(device) == {}
    assert status(*lesson, Origin=own) == status(*lesson, Sec_Fetch_Site="same-origin") == 201
    preflight = api.ask(
        "OPTIONS", "/v1/predict", token=None, headers={"Origin": "http://evil.test"}
    )
    assert "Access-Control-Allow-Origin" not in preflight.headers


def test_a_home_makes_its_tokens_privately_and_no_log_gets_one(tmp_path, tiny_encoder, monkeypatch):
    for variable in (TOKEN_VARIABLE, ASK_TOKEN_VARIABLE):
        monkeypatch.delenv(variable)
    home, options = tmp_path / "new", {"stderr": subprocess.PIPE}
    with served_by_command(home, "--encoder", tiny_encoder, **options) as (process, api):
        files = home / "http-token", home / "http-ask-token"
        tokens = [file.read_text().strip() for file in files]
        assert [api.ask("GET", "/v1/examples", token=one).status for one in tokens] == [200, 403]
        process.terminate()
        printed = "".join(process.communicate())
    assert not any(secret in printed for secret in (*tokens, "ticket"))
    assert {file.stat().st_mode & 0o077 for file in files} == {0}


def test_one_token_for_both_roles_is_refused(device, tmp_path, monkeypatch):
    monkeypatch.setenv(ASK_TOKEN_VARIABLE, TOKEN)
    words = "serve", "--listen", "127.0.0.1:0", "--home", tmp_path / "home"
    with spawn("edge_sdk", *words, stderr=subprocess.PIPE, text=True) as process:
        assert "could teach too" in process.stderr.read()


def test_at_a_terminal_it_prints_a_link_that_signs_in(device, tmp_path):
    ours, theirs = pty.openpty()
    words = "serve", "--listen", "127.0.0.1:0", "--home", tmp_path / "home"
    with spawn("edge_sdk", *words, stdout=theirs) as process, os.fdopen(ours) as terminal:
        os.close(theirs)
        try:
            link = re.search(r"http\S+", terminal.readline() and terminal.readline())[0]
            assert sign_in(Client(link), link)
        finally:
            process.kill()


def test_a_certificate_gives_https_with_the_same_answers_and_limits(device, tmp_path):
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)
    pem = tmp_path / "device.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    with served_by_command(tmp_path / "home", "--cert-file", pem) as (process, plain):
        api = Client(plain.url, trusting)
        with pytest.raises(OSError):
            plain.ask("GET", "/healthz")
        api.teach("cat", 0, range(3))
        assert api("POST", "/v1/predict", shot(0, 9))["label"] == "cat"
        assert api.ask("POST", "/v1/predict", bytes(MAX_BODY_BYTES + 1)).status == 413
        link = sdk("link", "--home", tmp_path / "home").stdout
        signed = api.ask("GET", f"/?{urlsplit(link).query}", token=None)
        assert (link[:8], "Secure" in signed.headers["Set-Cookie"]) == ("https://", True)
        process.terminate()
        assert process.wait(60) == 0
