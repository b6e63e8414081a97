"""Downloads a file whose hash is known: once, however many processes ask, and resuming if cut."""

import http.client
import os
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from edge_sdk.base.deadlines import within
from edge_sdk.base.files import move_into_place, sha256_of
from edge_sdk.base.room import NoRoomError, noticing_a_full_disk, require_room
from edge_sdk.errors import EdgeError

# A missing network must show at once, but a mirror may fetch the whole file before it answers.
CONNECT_TIMEOUT_S = 8.0
READ_TIMEOUT_S = 300.0
BUSY_PATIENCE_S = 60.0

_BLOCK_BYTES = 1 << 18
_BUSY = http.HTTPStatus.TOO_MANY_REQUESTS
_WHAT = "the download"


class DownloadError(EdgeError):
    """The file did not arrive whole. What did arrive is kept for the next try."""


def download(
    url: str, path: Path, *, sha256: str, length: int, progress: Callable[[int], None]
) -> None:
    """Make `path` hold the file. `progress` is given the bytes that have arrived.

    If it does not fit, this keeps no part of it and raises `NoRoomError`.
    """
    partial = path.with_name(path.name + ".part")
    with _turn(path, partial, progress):
        if path.exists() and sha256_of(path) == sha256:
            return
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "true", "yes"):
            raise DownloadError("HF_HUB_OFFLINE forbids it.")
        # If the bytes of an earlier try turn out bad, as after a power cut, start afresh.
        for _ in range(2 if _size_of(partial) else 1):
            if _size_of(partial) < length:
                try:
                    with noticing_a_full_disk(path.parent, _WHAT):
                        _fetch_rest(url, partial, length, progress)
                except NoRoomError:
                    partial.unlink(missing_ok=True)
                    raise
            if sha256_of(partial) == sha256:
                move_into_place(partial, path)
                return
            partial.unlink()
    raise DownloadError(f"{_host_of(url)} sent something else: its SHA-256 is not {sha256}.")


@contextmanager
def _turn(path: Path, partial: Path, progress: Callable[[int], None]) -> Iterator[None]:
    """Wait for another process that downloads the file, for as long as it gets on."""
    lock = FileLock(path.with_name(path.name + ".lock"))
    arrived, since = 0, time.monotonic()
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.5)
        except Timeout:
            if _size_of(partial) != arrived:
                arrived, since = _size_of(partial), time.monotonic()
                progress(arrived)
            elif time.monotonic() - since > 2 * READ_TIMEOUT_S:
                raise DownloadError(f"Another process holds {lock.lock_file}.") from None
    try:
        yield
    finally:
        lock.release()


def _fetch_rest(url: str, partial: Path, length: int, progress: Callable[[int], None]) -> None:
    done = _size_of(partial)
    require_room(partial.parent, length - done, _WHAT)
    with _network_errors(url):
        response = _ask(url, {"Range": f"bytes={done}-"} if done else {})
    if response.status != http.HTTPStatus.PARTIAL_CONTENT:
        done = 0
    with response, partial.open("ab" if done else "wb") as file:
        while done < length:
            progress(done)
            require_room(partial.parent, length - done, _WHAT)
            with _network_errors(url):
                block = response.read1(min(_BLOCK_BYTES, length - done))
            if not block:
                break
            done += file.write(block)
    if done == length:
        progress(done)
    # A whole answer that is too short, such as a sign-in page, is left to fail the hash.
    elif response.length != 0:
        raise DownloadError(f"{_host_of(url)} broke off after {done:,} of {length:,} bytes.")


def _ask(url: str, headers: dict[str, str]) -> Any:
    """A hub limits each address's rate, and a whole site may share one. A token lifts that."""
    opener, token, waited_s = urllib.request.build_opener(_Handler, _Redirects), _token(url), 0.0
    while True:
        request = urllib.request.Request(url, headers=headers)
        if token:
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        try:
            return opener.open(request, timeout=READ_TIMEOUT_S)
        except urllib.error.HTTPError as error:
            error.close()
            after = error.headers.get("Retry-After", "")
            pause_s = max(float(after), 0.1) if after.isdecimal() else max(waited_s, 1)
            if error.code == http.HTTPStatus.UNAUTHORIZED and token:
                token = ""  # The file is public, so a token that has expired need not stop us.
            elif error.code == _BUSY and (waited_s := waited_s + pause_s) <= BUSY_PATIENCE_S:
                time.sleep(pause_s)
            else:
                raise


def _token(url: str) -> str:
    """It never crosses a network unencrypted."""
    parts, token = urlsplit(url), os.environ.get("HF_TOKEN", "").strip()
    is_safe = parts.scheme == "https" or parts.hostname in ("127.0.0.1", "::1", "localhost")
    return token if is_safe and token.isascii() and token.isprintable() else ""


class _Redirects(urllib.request.HTTPRedirectHandler):
    """Python 3.10 does not follow 308, which is 307 made permanent."""

    def http_error_308(self, req: Any, fp: Any, code: int, msg: str, headers: Any) -> Any:
        return self.http_error_307(req, fp, 307, msg, headers)


@contextmanager
def _network_errors(url: str) -> Iterator[None]:
    try:
        yield
    except urllib.error.HTTPError as error:
        advice = " Wait some minutes, or set HF_TOKEN." if error.code == _BUSY else ""
        cause = f"{_host_of(url)} answered {error.code} {error.reason}.{advice}"
        raise DownloadError(cause) from error
    except (ValueError, http.client.InvalidURL):  # Their text could repeat a password.
        raise DownloadError("Its address is not of the form https://HOST/PATH.") from None
    except (OSError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", error)
        raise DownloadError(f"Cannot reach {_host_of(url)}: {reason}.") from error


class _Handler(urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
    """urllib has one timeout for everything. This gives connecting a short one of its own."""

    def do_open(self, http_class: Any, req: urllib.request.Request, **arguments: Any) -> Any:
        class Connection(http_class):  # type: ignore[misc]
            def connect(self) -> None:
                self.timeout = CONNECT_TIMEOUT_S / 2  # For each of the host's addresses.
                within(CONNECT_TIMEOUT_S, super().connect)
                self.sock.settimeout(READ_TIMEOUT_S)

        return super().do_open(Connection, req, **arguments)


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _host_of(url: str) -> str:
    return url.partition("://")[2].partition("/")[0].rpartition("@")[2]
