"""The front door for moving pictures."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from edge_sdk.base.arrays import Pixels
from edge_sdk.base.progress import Progress, no_progress
from edge_sdk.camera import picking
from edge_sdk.camera.feeds import FileFeed, LiveFeed, OwnFeed, open_feed
from edge_sdk.camera.resting import RestWatcher, Verdict
from edge_sdk.camera.sources import CameraError, Source, SourceInput
from edge_sdk.camera.steadying import Answer
from edge_sdk.camera.watching import Change, Count, CountWatcher, Following, LabelWatcher, Report
from edge_sdk.device.arguments import check_labels, check_question, check_zones
from edge_sdk.device.finding import check_confidence
from edge_sdk.device.inspecting import check_cut
from edge_sdk.errors import InputError
from edge_sdk.images.loading import ImageInput, Region, check_region, from_bgr
from edge_sdk.results import Found

if TYPE_CHECKING:
    from edge_sdk.device import Device

FRAMES_A_SECOND = 10
MOST_PICKED = 100
LIVE_PICKING_S = 5.0


class Moment(NamedTuple):
    """Where watching stands. While a report is being yielded, the frame is the one it came from."""

    watchers: Sequence[Following[Any, Any]]
    frame_bgr: Pixels | None
    position_s: float

    def losses(self) -> list[Any]:
        """Reports that take back every answer."""
        return [one.loss(self.position_s) for one in self.watchers]


class Camera:
    """A camera, a video file or a stream.

    Thread-safe: one thread may `pick` while another watches, and `close` ends both.
    """

    def __init__(self, feed: FileFeed | LiveFeed | OwnFeed, region: Region | None) -> None:
        """Use `Camera.open`."""
        self._feed = feed
        self._region = region
        self._last = Moment([], None, 0.0)

    @classmethod
    def open(
        cls,
        source: SourceInput | Iterable[ImageInput],
        *,
        region: Region | None = None,
        fps: float | None = None,
    ) -> "Camera":
        """Open a camera's index or device file, a video file, or an RTSP or HTTP address.

        Raises `CameraError` if it gives no frame. A live source that is lost later is reconnected.
        Any iterable of RGB frames will do too, and needs no OpenCV. Each of its frames is used, and
        is timed as it comes, unless `fps` gives their rate.
        """
        region = check_region(region)
        if isinstance(source, Iterable) and not isinstance(source, str | bytes):
            return cls(OwnFeed(source, fps), region)
        if fps is not None:
            raise InputError("Only an iterable of frames takes a frame rate.")
        return cls(open_feed(Source.parse(source)), region)

    def close(self) -> None:
        self._feed.close()

    def __enter__(self) -> "Camera":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def watch(
        self,
        device: "Device",
        *,
        labels: Collection[str] | None = None,
        threshold: float | None = None,
        min_probability: float | None = None,
        zones: Mapping[str, Region] | None = None,
    ) -> Iterator[Change]:
        """Yield the first steady answer and each change of it, until the file ends or `close`.

        The keywords are those of `Device.predict_zones`. Each zone has answers of its own, and
        goes through the encoder only when it has changed.
        """
        parts, question = self._parts(zones), check_question(labels, threshold, min_probability)
        device.warm_up()
        yield from self._follow(
            lambda: [LabelWatcher(device, question, where, zone) for zone, where in parts]
        )

    def find(
        self,
        device: "Device",
        *,
        labels: Collection[str] | None = None,
        threshold: float | None = None,
        min_probability: float | None = None,
        min_confidence: float | None = None,
        tiles: int | None = None,
        on_look: Callable[[Found], object] | None = None,
    ) -> Iterator[Count]:
        """As `watch`, for the counts that `Device.find` gives.

        `on_look` gets every frame's objects, steady or not, for a live view.
        """
        labels = check_question(labels, threshold, min_probability).labels
        check_confidence(min_confidence)
        options: dict[str, object] = {
            "labels": labels,
            "threshold": threshold,
            "min_probability": min_probability,
        }
        options |= {"min_confidence": min_confidence, "tiles": tiles}
        device.warm_up(find=True)
        yield from self._follow(lambda: [CountWatcher(device, self._region, **options)], on_look)

    def inspect(
        self,
        device: "Device",
        *,
        labels: Collection[str] | None = None,
        threshold: float | None = None,
        false_rejects: float | None = None,
        zones: Mapping[str, Region] | None = None,
    ) -> Iterator[Verdict]:
        """Yield one verdict whenever the view, or a zone, has changed and come to rest.

        What is there is recognised first, among `labels` if given. The other keywords are those
        of `Device.inspect`.
        """
        parts, labels = self._parts(zones), check_labels(labels)
        check_cut(threshold, false_rejects)
        cut = {"threshold": threshold, "false_rejects": false_rejects}
        device.warm_up(inspect=True)
        yield from self._follow(
            lambda: [RestWatcher(device, labels, where, zone, **cut) for zone, where in parts]
        )

    def pick(
        self,
        count: int = 10,
        *,
        duration_s: float | None = None,
        progress: Progress = no_progress,
    ) -> list[Pixels]:
        """Up to `count` sharp, varied frames, as RGB arrays for `Device.learn`.

        They come from the whole of a file, or the next five seconds of a live source, unless
        `duration_s` says otherwise.
        """
        if not (isinstance(count, int) and 1 <= count <= MOST_PICKED):
            raise InputError(f"Pick from 1 to {MOST_PICKED} frames, not {count!r}.")
        if duration_s is None:
            duration_s = math.inf if isinstance(self._feed, FileFeed) else LIVE_PICKING_S
        elif not 0 < duration_s < math.inf:
            raise InputError(f"The duration must be above 0 seconds, not {duration_s}.")
        if picked := picking.pick(self._frames_of(duration_s, progress), count):
            return picked
        raise CameraError(f"No frame came from {self._feed.name}: it is lost or closed.")

    def _parts(self, zones: Mapping[str, Region] | None) -> list[tuple[str | None, Region | None]]:
        if zones is not None and self._region:
            raise InputError("Zones are regions of the whole frame, so give zones or a region.")
        return [(None, self._region)] if zones is None else [*check_zones(zones).items()]

    def _frames_of(self, duration_s: float, progress: Progress) -> Iterator[Pixels]:
        expected_s = min(duration_s, self._feed.length_s or math.inf)
        total = math.ceil(expected_s) if expected_s < math.inf else 0
        start_s = None
        for frame in self._feed.frames(FRAMES_A_SECOND):
            if frame is None:
                break
            start_s = frame.position_s if start_s is None else start_s
            if (done_s := frame.position_s - start_s) >= duration_s:
                break
            progress("Picking frames", int(done_s), max(total, int(done_s) + 1))
            yield from_bgr(frame.bgr, region=self._region)
        progress("Picking frames", total, total)

    def _follow(
        self,
        start: Callable[[], Sequence[Following[Answer, Report]]],
        on_look: Callable[[Answer], object] | None = None,
    ) -> Iterator[Report]:
        watchers, position_s = start(), 0.0
        self._last = Moment(watchers, None, position_s)
        for frame in self._feed.frames(FRAMES_A_SECOND):
            if frame is None:
                yield from (one.loss(position_s) for one in watchers)
                watchers = start()
                continue
            position_s = frame.position_s
            self._last = Moment(watchers, frame.bgr, position_s)
            for watcher in watchers:
                report = watcher.see(frame.bgr, position_s)
                if on_look:
                    on_look(watcher.latest)
                if report:
                    yield report
        yield from filter(None, (one.finish() for one in watchers))


def moment_of(camera: Camera) -> Moment:
    return camera._last
