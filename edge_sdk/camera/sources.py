"""Where frames come from, and how to speak of it without giving a password away."""

import os
import re
import socket
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from edge_sdk.base.extras import is_installed
from edge_sdk.base.text.addresses import ESCAPES, split_url
from edge_sdk.errors import EdgeError, InputError
from edge_sdk.images.listing import VIDEO_SUFFIXES, may_be_video

SourceInput = int | str | os.PathLike[str]

_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}
_INDEX = re.compile(r"[0-9]{1,4}")
_LAST_INDEX = 99  # OpenCV reads the hundreds as the number of a backend.
# Also one whose scheme is mistyped or missing, since an error would quote a file's name.
_ADDRESS = re.compile(r"://|^(rtsps?|https?):|^[^/\\]{2,}:.*@", re.IGNORECASE)
_FORM = (
    "A stream's address looks like rtsp://user:password@host:554/path, with rtsp, rtsps, http or "
    "https. " + ESCAPES
)
_PROBE_TIMEOUT_S = 2.0


class CameraError(EdgeError):
    """A camera, a video file or a stream gives no frames."""

    _KIND = "camera"


@dataclass(frozen=True)
class Source:
    kind: Literal["camera", "file", "stream"]
    name: str
    """For messages. A stream's ends at the port, since some cameras take a password in the path."""
    target: int | str = field(repr=False)
    """For OpenCV."""
    endpoint: tuple[str, int] | None = None

    @classmethod
    def parse(cls, given: SourceInput) -> "Source":
        if not isinstance(given, int | str | os.PathLike) or isinstance(given, bool):
            raise InputError(
                f"A source is a camera's index, a path or an address, not {type(given).__name__}."
            )
        if isinstance(given, int) or _INDEX.fullmatch(os.fspath(given)):
            return _camera(int(str(given)))
        text = os.fspath(given)
        if is_address(text):
            return _stream(text.strip().strip("\"'"))
        if not os.path.exists(text):  # noqa: PTH110
            raise CameraError(f"There is no video file or camera {text!r}.")
        path = Path(text).absolute()  # FFmpeg would take "12:30.mp4" for a protocol.
        if path.is_char_device():
            return cls("camera", text, str(path))
        if not path.is_file():
            raise InputError(f"{text} is neither a video file nor a camera.")
        return cls("file", text, str(path))

    def failure(self) -> CameraError:
        """Why it gives no frames. OpenCV does not say."""
        if self.endpoint:
            try:
                socket.create_connection(self.endpoint, _PROBE_TIMEOUT_S).close()
            except OSError as error:
                return CameraError(f"Cannot reach {self.name}: {error.strerror or error}.")
            return CameraError(
                f"{self.name} takes the connection but sends no video. "
                "Check the path, the user and the password."
            )
        if self.kind == "camera":
            return CameraError(
                f"Cannot get a frame from {self.name}. Check that it is plugged in, that no other "
                "program holds it, and that this user may use it (on Linux, the group `video`)."
            )
        if not os.access(str(self.target), os.R_OK):
            return CameraError(f"Cannot read {self.name}: Permission denied.")
        return CameraError(f"{self.name} is not a video that OpenCV can decode, or it is damaged.")


def is_address(text: str) -> bool:
    return not os.path.lexists(text) and bool(_ADDRESS.search(text))


def is_source(text: str) -> bool:
    """Whether an argument that might also name images means a source. A folder "0" is a folder."""
    if not os.path.exists(text):  # noqa: PTH110
        return bool(_INDEX.fullmatch(text)) or is_address(text)
    path = Path(text)
    if not path.is_file():
        return path.is_char_device()
    return path.suffix.lower() in VIDEO_SUFFIXES or (may_be_video(path) and _moves(path))


def _moves(file: Path) -> bool:
    if not is_installed("cv2"):
        return False
    from edge_sdk.camera.opencv import Capture

    with closing(Capture(str(file.absolute()), "file")) as capture:
        return all(capture.advance() for _ in range(3))  # A photo may hold a second picture.


def _camera(index: int) -> Source:
    if not 0 <= index <= _LAST_INDEX:
        raise InputError(f"A camera's index runs from 0 to {_LAST_INDEX}; {index} is outside.")
    return Source("camera", f"camera {index}", index)


def _stream(address: str) -> Source:
    # No message here quotes the address, or chains an error that does.
    try:
        parts = split_url(address)
        port = parts.port
        (parts.hostname or "").encode("idna")
    except ValueError:
        raise InputError(_FORM) from None
    misread = parts.fragment or "@" in parts.path + parts.query
    if parts.scheme not in _PORTS or not parts.hostname or misread or not address.isprintable():
        raise InputError(_FORM)
    name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    return Source("stream", name, parts.geturl(), (parts.hostname, port or _PORTS[parts.scheme]))
