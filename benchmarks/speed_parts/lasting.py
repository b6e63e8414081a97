"""Long jobs: a large lesson, many predictions, and doing nothing."""

import itertools
import time
from collections.abc import Callable, Iterator

import numpy as np
import psutil

from benchmarks.local_fleet import running_server
from benchmarks.speed_parts.measuring import Figure, Finished, interleave, run_python
from benchmarks.speed_parts.setting import Setting, tiles, write_classes
from edge_sdk.encoder.metadata import read_info

_CLASS_SIZE = 10
_PREDICTIONS_A_LESSON = 500


def large_lessons(setting: Setting) -> Iterator[Figure]:
    """`edge-sdk learn`. Times are processor time, less that of a run with one image."""
    few = setting.count(50, least=2)
    encoder, folders = setting.small_encoder(), []
    for kind in range(10 * few):
        folders.append(setting.scratch / "images" / f"{kind:05}" / f"class {kind}")
        folders[-1].mkdir(parents=True)
        for shot in range(_CLASS_SIZE):
            tiles(kind, shot, 256).save(folders[-1] / f"{shot}.jpg")

    def learn(*arguments: object) -> Finished:
        home = setting.scratch / f"home-{time.monotonic_ns()}"
        options = "--home", home, "--encoder", encoder, "--threads", setting.threads
        return run_python("-m", "edge_sdk", "learn", *options, *arguments)

    start_s = min(learn("--class", "one", folders[0] / "0.jpg").cpu_s for _ in range(3))
    for shape, flags in (("one class", ("--class", "all")), (f"classes of {_CLASS_SIZE}", ())):
        # The short run comes before and after the long one, so that drift cancels.
        before, large, after = (
            learn(*flags, *(folder.parent for folder in folders[:count]))
            for count in (few, 10 * few, few)
        )
        images = few * _CLASS_SIZE
        small_ms = 1000 * ((before.cpu_s + after.cpu_s) / 2 - start_s) / images
        large_ms = 1000 * (large.cpu_s - start_s) / (10 * images)
        for count, run, ms in ((images, before, small_ms), (10 * images, large, large_ms)):
            yield Figure(f"{count:,} images as {shape}, time each", ms, "ms")
            yield Figure(f"{count:,} images as {shape}, peak memory", run.peak_mb, "MB")


def large_photos(setting: Setting) -> Iterator[Figure]:
    """A list is decoded ahead of the encoder, on another core; an iterator is not."""
    paths = [setting.jpeg(size=(3264 - shot, 2448)) for shot in range(10)]
    labels = map(str, itertools.count())
    with setting.open_device("home", setting.default_encoder(precision="int8")) as device:
        contestants: dict[str, Callable[[], object]] = {
            "ahead": lambda: device.learn(next(labels), paths),
            "in turn": lambda: device.learn(next(labels), iter(paths)),
        }
        times = interleave(contestants, setting.count(5))
    yield Figure("an 8-megapixel JPEG", times.median("ahead") / len(paths), "ms")
    yield Figure("speed-up from decoding ahead", times.ratio("in turn", "ahead"), "times")


def many_predictions(setting: Setting) -> Iterator[Figure]:
    """Another device teaches all along, always the same classes, so knowledge does not grow."""
    encoder, total = setting.small_encoder(), setting.count(20_000, least=20)
    frames = [np.asarray(tiles(kind, 0, 480)) for kind in range(8)]
    process, resident_mb = psutil.Process(), []
    with (
        running_server(setting.scratch / "server") as server,
        setting.taught_device("home", encoder) as device,
    ):
        device.join(server.url, name="device")
        device.start_sync()
        teacher = "--home", setting.scratch / "teacher"
        run_python("-m", "edge_sdk", "join", *teacher, "--name", "teacher", server.url)
        for done in range(total):
            if done % _PREDICTIONS_A_LESSON == 0:
                tiles(done % 3, done).save(image := setting.scratch / "lesson.png")
                lesson = "--encoder", encoder, "--class", f"class {done % 3}", image
                run_python("-m", "edge_sdk", "learn", *teacher, *lesson)
            device.predict(frames[done % len(frames)])
            if done + 1 in (total // 10, total):
                resident_mb.append(process.memory_info().rss / 1e6)
        device.sync()
        heard = sum(known.count - known.local_count for known in device.classes())
        yield Figure("lessons that arrived meanwhile", heard, "lessons")
        yield Figure(f"memory after {total // 10:,} predictions", resident_mb[0], "MB")
        yield Figure(f"memory after {total:,} predictions", resident_mb[1], "MB")


def idling(setting: Setting) -> Iterator[Figure]:
    """A device that has predicted, among enough classes for it to keep watch on its home."""
    encoder = setting.default_encoder(precision="int8")
    with (
        running_server(setting.scratch / "server") as server,
        setting.open_device("home", encoder) as device,
    ):
        classes = range(setting.count(2_000))
        device.unpack(write_classes(setting.scratch / "pack", read_info(encoder), classes))
        device.join(server.url, name="device")
        device.start_sync()
        device.sync()
        device.predict(setting.jpeg())
        time.sleep(setting.count(5))  # The server's metric follows.
        seconds, before = setting.count(30), time.process_time()
        time.sleep(seconds)
        share = 100 * (time.process_time() - before) / seconds
    yield Figure("idle, with sync running", share, "% of a core", at_most=1)
