import http.client
import logging
import socket
import threading
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from broker_server.dashboard import TOKEN_VARIABLE, find_token, serve_dashboard
from broker_server.dashboard.app import make_app
from broker_server.database import Database
from edge_sdk.errors import EdgeError, InputError
from edge_sdk.web.common import TOKEN_FILE
from tests.broker_server.dashboard.conftest import TOKEN
from tests.commands import eventually


@pytest.fixture
def database(home):
    with closing(Database.open(home)) as database:
        yield database


@pytest.fixture
def locked(home, database, vitals):
    return lambda token=TOKEN: make_app(home, database, vitals, token=token)


def status(url, path):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def test_every_route_but_health_and_the_pages_files_wants_the_token(locked):
    app = locked()
    client = app.test_client()
    paths = {rule.rule for rule in app.url_map.iter_rules()}
    for path in paths - {"/healthz", "/static/<filename>"}:
        for wrong in ("", "Bearer", f"Bearer {TOKEN}x", "Bearer é", f"Basic {TOKEN}"):
            refused = client.get(f"{path}?name=a&token={TOKEN}", headers={"Authorization": wrong})
            assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
        right = {"Authorization": f"Bearer {TOKEN}", "Host": "fleet.example"}
        assert client.get(f"{path}?name=a", headers=right).status_code == 200
    assert client.get("/healthz").text == "ok\n"


def test_a_browser_trades_the_token_for_a_cookie_that_a_new_token_voids(locked):
    client = locked().test_client()
    assert "not this server" in client.post("/", data={"token": "wrong"}).text
    assert client.get("/").status_code == 401
    signed = client.post("/", data={"token": f" {TOKEN}\n"}, headers={"Origin": "https://proxy"})
    cookie = signed.headers["Set-Cookie"]
    assert (signed.status_code, signed.location) == (303, "./")
    assert TOKEN not in cookie
    assert {"HttpOnly", "Secure", "SameSite=Lax"} <= set(cookie.split("; "))
    shown = {"Cookie": cookie.partition(";")[0]}
    for token, expected in ((TOKEN, 200), (TOKEN[::-1], 401)):
        restarted = locked(token).test_client(use_cookies=False)
        assert restarted.get("/api/summary", headers=shown).status_code == expected


def test_only_the_pages_own_form_signs_out(client):
    for site, expected in (("cross-site", 200), ("same-site", 200), ("same-origin", 401)):
        client.post("/", data={"sign-out": ""}, headers={"Sec-Fetch-Site": site})
        assert client.get("/api/summary").status_code == expected


def test_the_page_may_load_nothing_from_elsewhere_and_changes_nothing(client):
    policy = client.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    own = {"Sec-Fetch-Site": "same-origin"}
    assert client.post("/api/classes", headers=own).status_code == 405
    assert client.delete("/").status_code == 405


def test_health_follows_the_worker(client, vitals):
    vitals.connected = False
    assert client.get("/healthz").status_code == 503
    assert "not connected" in client.get("/api/summary").json["trouble"]


def test_a_token_is_made_once_kept_private_and_never_logged(home, caplog):
    caplog.set_level(logging.INFO, "edge_sdk.web")
    token = find_token(home)
    assert token == find_token(home)
    assert (home.path / TOKEN_FILE).stat().st_mode & 0o077 == 0
    assert TOKEN_FILE in caplog.text
    assert token not in caplog.text


def test_the_environment_overrides_a_file_as_an_editor_saves_it(home, monkeypatch):
    (home.path / TOKEN_FILE).write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    assert find_token(home) == TOKEN
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN.upper())
    assert find_token(home) == TOKEN.upper()


@pytest.mark.parametrize("token", ["", "hunter2", "sixteen or more with spaces", "é" * 16])
def test_an_unfit_token_stops_the_server_rather_than_opening_it(home, monkeypatch, token):
    monkeypatch.setenv(TOKEN_VARIABLE, token)
    with pytest.raises(InputError, match=f"{TOKEN_VARIABLE} must be 16") as raised:
        find_token(home)
    assert not token or token not in str(raised.value)


def test_a_link_to_a_missing_secret_does_not_open_it_either(home):
    (home.path / TOKEN_FILE).symlink_to(home.path / "not-mounted")
    with pytest.raises(FileNotFoundError):
        find_token(home)


def test_a_busy_port_is_explained_and_a_stopped_dashboard_leaves_nothing(home, database, vitals):
    threads = set(threading.enumerate())
    with serve_dashboard(home, database, vitals, host="127.0.0.1", port=0) as url:
        port = urlsplit(url).port
        assert status(url, "/") == 401
        with pytest.raises(EdgeError, match=f"127.0.0.1:{port}: Address already in use. Give"):
            serve_dashboard(home, database, vitals, host="127.0.0.1", port=port).__enter__()
    socket.create_server(("127.0.0.1", port)).close()
    eventually(lambda: set(threading.enumerate()) <= threads)
