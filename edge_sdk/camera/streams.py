"""Reaches a camera on the network: checks its certificate, and asks it for snapshots."""

import hashlib
import io
import os
import re
import socket
import ssl
import string
import time
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.error import URLError
from urllib.parse import quote, unquote, urlsplit

import numpy as np

from edge_sdk.base.arrays import Pixels
from edge_sdk.base.text.addresses import proxy_for
from edge_sdk.camera import opencv
from edge_sdk.camera.sources import CameraError, Source
from edge_sdk.errors import ImageError
from edge_sdk.images.formats import identify
from edge_sdk.images.loading import load_image

SNAPSHOT_EVERY_S = 0.5
MAX_SNAPSHOT_BYTES = 64 * 2**20
# Some streams are just one JPEG after another.
_NEXT_JPEG = re.compile(rb"\xff\xd9[\s\0]*\xff\xd8\xff")
_MOST_PADDING_BYTES = 4096
_FAILURES = OSError, HTTPException, ValueError


def open_stream(source: Source) -> "opencv.Capture | Snapshots":
    """Raises `CameraError` if it is not to be trusted."""
    assert source.endpoint
    scheme, host = urlsplit(source.name).scheme, source.endpoint[0]
    try:
        if scheme == "rtsps":
            with socket.create_connection(source.endpoint, opencv.TIMEOUT_S) as plain:
                _trust().wrap_socket(plain, server_hostname=host).close()
        elif scheme != "rtsp":
            snapshots = Snapshots(str(source.target))
            if snapshots.fetch() and snapshots.frame_bgr() is not None:
                return snapshots
    except _FAILURES as error:  # FFmpeg is more lenient with cameras that bend the rules.
        _refuse_certificate(source, error.reason if isinstance(error, URLError) else error)
    if scheme in ("rtsps", "https"):
        _have_ffmpeg_check(source)
    if scheme.startswith("http") and os.environ.get("http_proxy") and not proxy_for(scheme, host):
        # FFmpeg would use that proxy, and only the environment can tell it not to.
        listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
        os.environ["no_proxy"] = ",".join(dict.fromkeys(filter(None, [*listed.split(","), host])))
    return opencv.Capture(source.target, source.kind)


class Snapshots:
    """As a `Capture`, for an address that gives one picture a request."""

    length_s = position_s = 0.0

    def __init__(self, address: str) -> None:
        parts = urlsplit(address)
        self._address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._login = unquote(parts.username or ""), unquote(parts.password or "")
        proxy = proxy_for(parts.scheme, parts.hostname or "")
        self._proxies = {parts.scheme: proxy} if proxy else {}
        self._trust = _trust() if parts.scheme == "https" else None
        self._content, self._is_new, self._due = b"", False, 0.0

    def fetch(self) -> bool:
        """False if the answer is no picture. A slow camera gets a rest as long as its work."""
        asked = time.monotonic()
        with self._opener().open(_encoded(self._address), timeout=opencv.TIMEOUT_S) as answer:
            start = answer.read(64)
            is_stream = "multipart" in answer.headers.get("Content-Type", "")
            if is_stream or not identify(io.BytesIO(start)):
                return False
            content = bytearray(start)
            while block := answer.read1(2**18):
                content += block
                if len(content) > MAX_SNAPSHOT_BYTES or time.monotonic() > asked + opencv.TIMEOUT_S:
                    return False
                latest = len(content) - len(block) - _MOST_PADDING_BYTES
                if answer.length is None and _NEXT_JPEG.search(content, max(latest, 0)):
                    return False
        self._content, self._is_new = bytes(content), True
        self._due = asked + max(SNAPSHOT_EVERY_S, 2 * (time.monotonic() - asked))
        return True

    def advance(self) -> bool:
        if not self._is_new:
            time.sleep(max(self._due - time.monotonic(), 0))
            with suppress(*_FAILURES):
                self.fetch()
        has_advanced, self._is_new = self._is_new, False
        return has_advanced

    def frame_bgr(self) -> Pixels | None:
        with suppress(ImageError):
            return np.asarray(load_image(self._content))[..., ::-1].copy()
        return None

    def close(self) -> None:
        """Each request has closed its own connection."""

    def _opener(self) -> urllib.request.OpenerDirector:
        """The password goes only to this host, and only in the form that it asks for."""
        passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
        if any(self._login):
            passwords.add_password(None, urlsplit(self._address).netloc, *self._login)
        return urllib.request.build_opener(
            urllib.request.ProxyHandler(self._proxies),
            urllib.request.HTTPSHandler(context=self._trust),
            _Digest(passwords),
            urllib.request.HTTPBasicAuthHandler(passwords),
        )


class _Digest(urllib.request.HTTPDigestAuthHandler):
    def __init__(self, passwords: urllib.request.HTTPPasswordMgr) -> None:
        super().__init__(passwords)
        self.retried = 5  # Which leaves one try. Cameras lock out whoever keeps guessing.

    def get_algorithm_impls(self, algorithm: str) -> Any:
        if algorithm != "SHA-256":  # Python has that from 3.14 on.
            return super().get_algorithm_impls(algorithm)

        def digest(text: str) -> str:
            return hashlib.sha256(text.encode()).hexdigest()

        return digest, lambda secret, text: digest(f"{secret}:{text}")


def _encoded(address: str) -> str:
    return quote(address, safe=string.punctuation)


def _trust() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Few cameras' certificates would pass.
    return context


def _refuse_certificate(source: Source, error: object) -> None:
    if isinstance(error, ssl.SSLCertVerificationError):
        raise CameraError(
            f"The certificate of {source.name} is not trusted: {error.verify_message.rstrip('.')}. "
            "Set SSL_CERT_FILE to it or to its CA's, and use a host name that it lists."
        ) from None


def _have_ffmpeg_check(source: Source) -> None:
    """Its connection is another than the one that we have checked."""
    if not opencv.checks_certificates():
        raise CameraError(
            f"This OpenCV cannot check the certificate of {source.name}. Install 5.1 or newer, or "
            "use the camera's snapshot address."
        )
    paths = ssl.get_default_verify_paths()  # Its own are those of the machine that built it.
    for variable, path in (("SSL_CERT_FILE", paths.cafile), ("SSL_CERT_DIR", paths.capath)):
        if path:
            os.environ.setdefault(variable, path)
