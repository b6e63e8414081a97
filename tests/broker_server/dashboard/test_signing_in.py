"""The token is wanted on loopback too, and `broker-server dashboard` signs the operator in."""

import http.client
import logging
import os
import subprocess
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from benchmarks.services import find_program, free_port, is_listening
from broker_server.dashboard import TOKEN_VARIABLE, serve_dashboard
from broker_server.database import Database
from edge_sdk.web.common import TOKEN_FILE
from tests.commands import eventually, operator

NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log access.log;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
  uwsgi_temp_path .; scgi_temp_path .;
  server {{ listen 127.0.0.1:{port}; location /fleet/ {{ proxy_pass {page}; }} }}
}}
"""


@pytest.fixture
def serve(home, vitals):
    with closing(Database.open(home)) as database:
        yield lambda: serve_dashboard(home, database, vitals, host="127.0.0.1", port=0)


@pytest.fixture
def page(serve):
    with serve() as url:
        yield url


@pytest.fixture
def proxied(page, tmp_path):
    if not (program := find_program("nginx")):
        pytest.skip("nginx is not installed")
    port, folder = free_port(), tmp_path / "nginx"
    folder.mkdir()
    (folder / "nginx.conf").write_text(NGINX.format(port=port, page=page))
    command = [program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as nginx:
        try:
            eventually(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}/fleet/"
        finally:
            nginx.terminate()


def get(url, method="GET", **headers):
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection(parts.netloc, timeout=30)) as connection:
        connection.request(method, f"{parts.path}?{parts.query}", headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def link(home, *words):
    return operator("dashboard", *words, "--home", home.path).stdout.strip()


def cookie_of(response):
    assert (response.status, response.getheader("Location")) == (303, "./")
    return response.getheader("Set-Cookie").partition(";")[0]


def test_loopback_wants_the_token_too(home, page):
    for route in ("", "metrics", "api/classes"):
        assert get(page + route).status == 401
        token = (home.path / TOKEN_FILE).read_text().strip()
        assert get(page + route, Authorization=f"Bearer {token}").status == 200
    assert get(page + "healthz").text == "ok\n"


def test_behind_a_plain_proxy_only_a_link_lets_in_and_its_log_is_of_no_use(home, proxied, tmp_path):
    routes = [proxied + route for route in ("", "metrics", "api/classes")]
    assert [get(route).status for route in routes] == [401] * 3
    signing_in = link(home, proxied.rstrip("/"))
    cookie = cookie_of(get(signing_in))
    assert [get(route, Cookie=cookie).status for route in routes] == [200] * 3
    logged = (tmp_path / "nginx" / "access.log").read_text()
    assert urlsplit(signing_in).query in logged
    assert (home.path / TOKEN_FILE).read_text().strip() not in logged
    assert "has been used" in get(signing_in).text


def test_a_link_works_once_for_all_workers_without_knowing_their_token(
    home, serve, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv(TOKEN_VARIABLE, "only-the-service-knows")
    with serve() as first, serve() as second:
        monkeypatch.delenv(TOKEN_VARIABLE)
        ticket = link(home).removeprefix(second)
        assert get(first + ticket, "HEAD").status == 401
        cookie = cookie_of(get(first + ticket))
        assert get(second, Cookie=cookie).status == 200
        assert get(second + ticket).status == 401
        again = get(second + ticket, Cookie=cookie)
        assert (again.status, again.getheader("Set-Cookie")) == (303, None)
    assert ticket.partition("=")[2] not in caplog.text


def test_a_link_expires_and_is_cleared_away(home, page):
    late, _ = link(home), link(home)
    for file in home.tickets.iterdir():
        os.utime(file, (0, file.stat().st_mtime - 601))
    for wrong in (late, f"{page}?ticket=", f"{page}?ticket=../server%ff"):
        assert get(wrong).status == 401
    link(home)
    assert len(list(home.tickets.iterdir())) == 1


def test_a_link_with_tls_gives_a_cookie_that_needs_it(home, page):
    for url, secure in (("https://fleet.example/", True), (page, False)):
        response = get(page + link(home, url).removeprefix(url))
        assert ("Secure" in response.getheader("Set-Cookie").split("; ")) == secure


def test_a_link_needs_a_dashboard_and_an_address(home, serve):
    with serve():
        for wrong in ("fleet.example:8080", "http://[", "mqtt://fleet.example"):
            refused = operator("dashboard", wrong, "--home", home.path, expect=1)
            assert "is not an address" in refused.stderr
    assert "run --http" in operator("dashboard", "--home", home.path, expect=1).stderr
