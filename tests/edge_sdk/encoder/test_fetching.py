import hashlib
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from typer.testing import CliRunner

from edge_sdk.cli.console.advice import with_flags
from edge_sdk.cli.fetch_encoder import fetch_encoder
from edge_sdk.encoder.default import fetching as module, making
from edge_sdk.encoder.default.catalogue import default_size_of
from edge_sdk.encoder.default.fetching import DownloadError, download
from edge_sdk.encoder.metadata import read_info
from edge_sdk.errors import EncoderError

CONTENT = random.Random(0).randbytes(700_000)


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers["Range"]))
        time.sleep(server.delay_s)
        server.tokens.append(self.headers["Authorization"])
        if server.refusals:
            status, after = server.refusals.pop(0)
            self.send_response(status)
            self.send_header("Retry-After", after)
            self.end_headers()
            return
        if self.path.startswith("/moved"):
            self.send_response(int(self.path[6:] or 302))
            self.send_header("Location", "/file")
            self.end_headers()
            return
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and server.ranges else 0
        self.send_response(206 if start else server.status)
        self.send_header("Content-Length", str(len(server.content) - start))
        self.end_headers()
        with suppress(ConnectionError):  # The client may have given up.
            self.wfile.write(server.content[start : server.cut_at])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("HF_HUB_OFFLINE", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def mirror():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        vars(server).update(content=CONTENT, requests=[], delay_s=0, status=200)
        vars(server).update(tokens=[], refusals=[])
        vars(server).update(cut_at=None, ranges=True, url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def fetch(url, folder):
    arrived = []
    download(
        url,
        folder / "file",
        sha256=hashlib.sha256(CONTENT).hexdigest(),
        length=len(CONTENT),
        progress=arrived.append,
    )
    assert (folder / "file").read_bytes() == CONTENT
    return arrived


def test_follows_a_redirect_and_reports_progress(mirror, tmp_path):
    arrived = fetch(f"{mirror.url}/moved", tmp_path)
    assert arrived == sorted(arrived)
    assert (arrived[0], arrived[-1]) == (0, len(CONTENT))


def test_the_token_goes_to_the_hub_but_not_along_a_permanent_move(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret\n")
    fetch(f"{mirror.url}/moved308", tmp_path)
    assert mirror.tokens == ["Bearer hf_secret", None]
    assert module._token("http://mirror.example/file") == ""


def test_a_busy_hub_is_waited_for_and_a_stale_token_dropped(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_stale")
    mirror.refusals += [(429, "3600")]
    with pytest.raises(DownloadError, match=r"429.*HF_TOKEN"):
        fetch(f"{mirror.url}/file", tmp_path)
    mirror.refusals += [(401, ""), (429, "0"), (429, "Thu, 31 Dec 2026 12:00:00 GMT")]
    fetch(f"{mirror.url}/file", tmp_path)
    assert mirror.tokens[1:] == ["Bearer hf_stale", None, None, None]


def test_callers_at_the_same_time_download_once(mirror, tmp_path):
    mirror.delay_s = 0.7
    with ThreadPoolExecutor() as pool:
        list(pool.map(fetch, [f"{mirror.url}/file"] * 3, [tmp_path] * 3))
    assert len(mirror.requests) == 1


def test_first_byte_may_take_longer_than_connecting(mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "CONNECT_TIMEOUT_S", 1)
    mirror.delay_s = 1.2
    assert fetch(f"{mirror.url}/file", tmp_path)


def test_silent_server_is_given_up(mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "READ_TIMEOUT_S", 0.1)
    mirror.delay_s = 1
    with pytest.raises(DownloadError, match="timed out"):
        fetch(f"{mirror.url}/file", tmp_path)


def test_name_look_up_that_hangs_is_given_up(mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "CONNECT_TIMEOUT_S", 0.1)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: time.sleep(2) or [])
    with pytest.raises(DownloadError, match="timed out"):
        fetch(f"{mirror.url}/file", tmp_path)


@pytest.mark.parametrize("ranges", [True, False], ids=["resumes", "server ignores ranges"])
def test_cut_download_is_finished_next_time(mirror, tmp_path, ranges):
    mirror.cut_at, mirror.ranges = 300_000, ranges
    with pytest.raises(DownloadError, match="broke off after 300,000"):
        fetch(f"{mirror.url}/moved", tmp_path)
    mirror.cut_at = None
    fetch(f"{mirror.url}/moved", tmp_path)
    assert mirror.requests[-1] == ("/file", "bytes=300000-")


@pytest.mark.parametrize("name", ["file", "file.part"])
@pytest.mark.parametrize("length", [1000, len(CONTENT), len(CONTENT) + 1])
def test_damage_in_the_cache_is_repaired(mirror, tmp_path, name, length):
    (tmp_path / name).write_bytes(bytes(length))
    assert fetch(f"{mirror.url}/file", tmp_path)


@pytest.mark.parametrize(
    "content", [CONTENT[::-1], b"<html>Sign in</html>"], ids=["altered", "sign-in page"]
)
def test_other_content_is_refused_and_not_kept(mirror, tmp_path, content):
    mirror.content = content
    with pytest.raises(DownloadError, match="SHA-256"):
        fetch(f"{mirror.url}/file", tmp_path)
    assert {path.name for path in tmp_path.iterdir()} <= {"file.lock"}


def test_refusal_is_named(mirror, tmp_path):
    mirror.status, mirror.content = 404, b""
    with pytest.raises(DownloadError, match="answered 404"):
        fetch(f"{mirror.url}/file", tmp_path)


def test_offline_mode_asks_nobody(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(DownloadError, match="HF_HUB_OFFLINE"):
        fetch(f"{mirror.url}/file", tmp_path)
    assert not mirror.requests


def test_no_network_says_what_to_do(closed_port, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed_port}")
    monkeypatch.setattr(making, "user_folder", lambda _: tmp_path / "cache")
    with pytest.raises(EncoderError, match=r"Cannot reach 127\.0\.0\.1") as raised:
        making.fetch_default(tmp_path / "home" / "encoder.onnx")
    assert "fetch-encoder --size 168 --output" in with_flags(raised.value)
    assert not (tmp_path / "home").exists()


@pytest.mark.slow
@pytest.mark.parametrize("writable", [True, False], ids=["cached", "no usable cache folder"])
def test_default_encoder_comes_from_the_mirror(
    default_encoder, mirror, tmp_path, monkeypatch, writable
):
    (checkpoint,) = making.user_folder("cache").glob("*.safetensors")
    mirror.content = checkpoint.read_bytes()
    if not writable:
        (tmp_path / "cache").touch()
    monkeypatch.setenv("HF_ENDPOINT", mirror.url + "/")
    monkeypatch.setattr(making, "user_folder", lambda _: tmp_path / "cache")
    for size in (168, 112):
        output = tmp_path / "out" / f"{size}.onnx"
        result = CliRunner().invoke(fetch_encoder, ["--output", str(output), "--size", str(size)])
        assert result.exit_code == 0, result.output
        assert default_size_of(read_info(output).space) == size
    assert (tmp_path / "out" / "168.onnx").read_bytes() == default_encoder.read_bytes()
    assert len(list((tmp_path / "out").iterdir())) == 2
    path = f"/facebook/dinov2-small/resolve/{making.REVISION}/model.safetensors"
    assert mirror.requests == [(path, None)] * (1 if writable else 2)
