"""What `watch` adds to a report, so that an alert says where it is from and can be checked."""

import io
import logging
import re
import secrets
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from edge_sdk import shapes
from edge_sdk.base.arrays import Pixels
from edge_sdk.base.files import write_file
from edge_sdk.camera.resting import Verdict
from edge_sdk.camera.watching import Change, Count
from edge_sdk.errors import EdgeError, InputError

_SNAPSHOT = re.compile(r"\d{8}T\d{6}\.\d{3}Z-[0-9a-f]{16}\.jpg")
# Another camera's `watch` may write to the same folder.
_RECOUNT_EVERY_S = 60.0

Report = Change | Count | Verdict

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Event:
    report: Report
    device: str
    source: str
    event: str = field(default_factory=lambda: secrets.token_hex(8))
    """Delivery is at least once, and a repeat has the same id."""
    snapshot: str | None = None
    stopped: bool = False

    def record(self) -> shapes.Record:
        own = {name: value for name, value in vars(self).items() if name != "report"}
        return {**shapes.changed(self.report), "zone": getattr(self.report, "zone", None), **own}


class FrameFolder:
    """Keeps the frames of events, and deletes the oldest beyond a cap. It touches no other file."""

    def __init__(self, folder: Path, cap_bytes: int) -> None:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot keep snapshots in {folder}: {error.strerror}.") from error
        self._folder = folder.absolute()
        self._cap_bytes = cap_bytes
        self._kept = deque[tuple[Path, int]]()
        self._bytes = 0
        self._counted_at = -_RECOUNT_EVERY_S
        self._is_failing = False

    def keep(self, event: Event, frame_bgr: Pixels) -> str | None:
        """Gives the file's path. If it cannot be written, the event goes out without it."""
        Image.fromarray(frame_bgr[..., ::-1]).save(content := io.BytesIO(), "JPEG", quality=90)
        moment = f"{event.report.reported_at:%Y%m%dT%H%M%S.%f}"[:-3]
        file, size = self._folder / f"{moment}Z-{event.event}.jpg", content.tell()
        try:
            self._make_room(size)
            write_file(file, content.getvalue())
        except (EdgeError, OSError) as error:
            if not self._is_failing:
                log.warning("Snapshots are not being kept. %s", error)
            self._is_failing = True
            return None
        self._kept.append((file, size))
        self._bytes, self._is_failing = self._bytes + size, False
        return str(file)

    def _make_room(self, size: int) -> None:
        if size > self._cap_bytes:
            raise InputError(f"One takes {size / 1e6:.2g} MB, which is over their cap.")
        if time.monotonic() - self._counted_at >= _RECOUNT_EVERY_S:
            self._recount()
        while self._bytes + size > self._cap_bytes:
            self._kept[0][0].unlink(missing_ok=True)
            self._bytes -= self._kept.popleft()[1]

    def _recount(self) -> None:
        self._kept.clear()
        for file in sorted(self._folder.glob("*.jpg")):
            if _SNAPSHOT.fullmatch(file.name):
                with suppress(FileNotFoundError):
                    self._kept.append((file, file.stat().st_size))
        self._bytes, self._counted_at = sum(size for _, size in self._kept), time.monotonic()
