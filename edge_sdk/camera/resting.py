"""One verdict for each item, once it has come to rest."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

from edge_sdk.base.arrays import Pixels
from edge_sdk.camera.scene import Scene
from edge_sdk.camera.watching import SETTLE_S
from edge_sdk.device import Device
from edge_sdk.errors import ImageError
from edge_sdk.images.loading import Region, view_pixels
from edge_sdk.results import Inspection

REST_S = 0.3
"""An item is at rest when the scene has not changed for this long."""
_NOTHING = Inspection(None, "unknown", reason="unrecognised")


@dataclass(frozen=True, kw_only=True)
class Verdict(Inspection):
    """The inspection of what has come to rest. The further fields are as in `Change`."""

    position_s: float
    reported_at: datetime
    connected: bool = True
    zone: str | None = None


class RestWatcher:
    """One unbroken run of frames. While something moves, no encoder runs."""

    def __init__(
        self,
        device: Device,
        labels: Collection[str] | None,
        region: Region | None,
        zone: str | None,
        **options: Any,
    ) -> None:
        """The options are those of `Device.inspect`."""
        self._device = device
        self._labels = labels
        self._region = region
        self._zone = zone
        self._options = options
        self._scene = Scene()
        self._rests_from_s, self._due_s = 0.0, math.inf
        self.latest = _NOTHING

    def see(self, frame_bgr: Pixels, position_s: float) -> Verdict | None:
        if self._scene.differs(view_pixels(frame_bgr, self._region)):
            self._scene.remember()
            self._rests_from_s, self._due_s = position_s, position_s + REST_S
        if position_s < self._due_s - 1e-6:
            return None
        is_first = self._due_s <= self._rests_from_s + REST_S
        before, self.latest, self._due_s = self.latest, self._look(frame_bgr[..., ::-1]), math.inf
        if is_first and self.latest.reason == "blurred":  # The lens may still be focusing.
            self._due_s = position_s + SETTLE_S
        is_news = is_first or self.latest.reason != before.reason
        return self._dated(self.latest, self._rests_from_s) if is_news else None

    def finish(self) -> None:
        """What still moves at the end of a file gets no verdict."""

    def loss(self, position_s: float) -> Verdict:
        return self._dated(_NOTHING, position_s, connected=False)

    def _look(self, pixels: Pixels) -> Inspection:
        """It is always recognised first, or an empty belt would fail as a damaged item."""
        try:
            label = self._device.predict(pixels, labels=self._labels, region=self._region).label
        except ImageError:  # Some encoders have no vector for a black frame.
            label = None
        if label is None:
            return _NOTHING
        return self._device.inspect(pixels, label, region=self._region, **self._options)

    def _dated(self, said: Inspection, position_s: float, *, connected: bool = True) -> Verdict:
        return Verdict(
            **vars(said),
            position_s=round(position_s, 3),
            reported_at=datetime.now(timezone.utc),
            connected=connected,
            zone=self._zone,
        )
