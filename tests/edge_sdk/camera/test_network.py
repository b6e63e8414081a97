"""Cameras on the network: snapshots, slow streams, certificates and proxies."""

import hashlib
import os
import ssl
from contextlib import closing
from unittest.mock import patch
from urllib.error import HTTPError

import numpy as np
import pytest
import trustme
from werkzeug.http import parse_dict_header

from benchmarks.services import free_port
from edge_sdk.camera import Camera, CameraError, opencv
from edge_sdk.camera.streams import SNAPSHOT_EVERY_S, Snapshots
from tests.commands import counts, sdk
from tests.edge_sdk.camera.films import CAT, DOG, OWL, Stream
from tests.edge_sdk.camera.test_camera import is_like
from tests.encoders import picture


@pytest.fixture(autouse=True)
def environment():
    with patch.dict(os.environ):
        yield


def test_a_snapshot_address_is_watched_and_learned_from_at_a_polite_rate(device, home, stream):
    stream.login = "admin:pear[42]tree"
    address = stream.name.replace("//", f"//{stream.login}@") + "/snapshot"
    with Camera.open(address) as camera:
        changes = ((one.label, one.connected) for one in camera.watch(device))
        assert next(changes) == ("cat", True)
        stream.pixels, stream.refusals = picture(DOG, 9), [503]
        assert next(changes) == ("dog", True)
        assert np.diff(stream.snapshots).mean() > 0.5 * SNAPSHOT_EVERY_S
        stream.pixels = None
        assert next(changes) == (None, False)
    stream.pixels = picture(OWL, 9)
    sdk("learn", "--class", "owl", address, "--duration", "1", "--home", home)
    assert counts(device)["owl"] == 1
    with pytest.raises(CameraError, match="the user and the password"):
        Camera.open(address.replace("pear", "plum"))


def test_a_slow_sources_frame_counts_while_it_stands(device, stream, monkeypatch):
    monkeypatch.setattr("edge_sdk.camera.streams.SNAPSHOT_EVERY_S", 8)
    with Camera.open(f"{stream.name}/snapshot") as camera:
        assert (next(camera.watch(device)).label, len(stream.snapshots)) == ("cat", 1)


@pytest.mark.parametrize("path", ["/video", "/snapshot"])
def test_no_proxy_comes_before_a_camera_on_the_local_network(stream, path):
    os.environ.update(http_proxy=f"http://127.0.0.1:{free_port()}", no_proxy="", NO_PROXY="")
    with Camera.open(stream.name + path) as camera:
        assert is_like(camera.pick(1, duration_s=0.1)[0], CAT)


@pytest.fixture
def secure(tmp_path):
    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with closing(Stream(picture(CAT, 9), context)) as camera:
        yield camera


@pytest.mark.parametrize("address", ["https://{}/video", "https://{}/snapshot", "rtsps://{}/live"])
def test_a_certificate_that_is_not_trusted_is_refused_with_advice(secure, address):
    with pytest.raises(CameraError, match=r"is not trusted.*SSL_CERT_FILE"):
        Camera.open(address.format(secure.name.partition("//")[2]))
    assert (secure.sent, secure.snapshots) == (0, [])


@pytest.mark.parametrize("path", ["/video", "/snapshot"])
def test_a_trusted_one_is_taken_unless_ffmpeg_could_not_check_it(secure, tmp_path, path):
    os.environ["SSL_CERT_FILE"] = str(tmp_path / "ca.pem")
    if path == "/snapshot" or opencv.checks_certificates():
        with Camera.open(secure.name + path) as camera:
            assert is_like(camera.pick(1, duration_s=0.1)[0], CAT)
    if path == "/video":
        with (
            patch.object(opencv.cv2, "__version__", "4.11.0"),
            pytest.raises(CameraError, match="cannot check the certificate"),
        ):
            Camera.open(secure.name + path)


@pytest.mark.skipif(not opencv.checks_certificates(), reason="such addresses are refused")
def test_ffmpegs_own_connection_is_checked_too(secure):
    with closing(opencv.Capture(f"{secure.name}/video", "stream")) as capture:
        assert not capture.advance()


@pytest.mark.parametrize("algorithm", ["MD5", "SHA-256"])
def test_a_digest_login_is_tried_once(stream, algorithm):
    tries, snap = [], stream._snap

    def digest(*parts):
        return hashlib.new(algorithm.replace("-", ""), ":".join(parts).encode()).hexdigest()

    def check(handler):
        given = parse_dict_header(handler.headers.get("Authorization", "")[7:])
        tries.extend([given] if given else [])
        right = digest(digest("me", "cam", "a[b"), "once", digest("GET", "/snapshot"))
        if given.get("response") == right:
            return snap(handler)
        handler.send_response(401)
        challenge = f'Digest realm="cam", nonce="once", algorithm={algorithm}'
        handler.send_header("WWW-Authenticate", challenge)
        return handler.end_headers()

    stream._snap = check
    assert Snapshots(stream.name.replace("//", "//me:a%5Bb@") + "/snapshot").fetch()
    with pytest.raises(HTTPError):
        Snapshots(stream.name.replace("//", "//me:wrong@") + "/snapshot").fetch()
    assert len(tries) == 2
