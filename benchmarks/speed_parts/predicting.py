"""Warm predictions: against torch, against a bare session, and among many classes."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed_parts.measuring import Figure, interleave
from benchmarks.speed_parts.setting import SHOTS, SUBJECTS, Setting, photo, write_classes
from edge_sdk import from_bgr
from edge_sdk.encoder.default.making import DEFAULT_SIZE, REPOSITORY, REVISION
from edge_sdk.encoder.metadata import read_info
from edge_sdk.encoder.onnxruntime_api import ort
from edge_sdk.encoder.preprocess import prepare

_PHOTOS = {"small JPEG": ((500, 375), 1.25), "8-megapixel JPEG": ((3264, 2448), 1.7)}
_FRAMES = ((640, 480), (1280, 720), (1920, 1080))
_BACKENDS = ("torchvision", "pil")


def against_torch(setting: Setting) -> Iterator[Figure]:
    from benchmarks.speed_parts.baseline import Baseline

    first = Baseline(REPOSITORY, REVISION, DEFAULT_SIZE, setting.threads)
    with setting.taught_device("home", setting.default_encoder()) as device:
        first.know({subject: device.embed(setting.jpeg(subject)) for subject in SUBJECTS})
        baselines = {backend: copy.copy(first) for backend in _BACKENDS}
        for backend, baseline in baselines.items():
            baseline.use_processor(backend)
        for name, (size, target) in _PHOTOS.items():
            path = setting.jpeg(size=size)
            contestants: dict[str, Callable[[], object]] = {"ours": partial(device.predict, path)}
            for backend, baseline in baselines.items():
                contestants[backend] = partial(baseline.predict, path)
            if size[0] > 1000:
                contestants["draft"] = partial(baselines[_BACKENDS[0]].predict, path, draft=True)
            times = interleave(contestants, setting.count(30))
            best = min(_BACKENDS, key=times.median)
            cosine = float(baselines[best].embed(path).numpy() @ device.embed(path))
            yield Figure(f"{name}, ours", times.median("ours"), "ms")
            yield Figure(f"{name}, torch with the {best} processor", times.median(best), "ms")
            yield Figure(f"{name}, agreement of the vectors", 100 * cosine, "% cosine")
            yield Figure(f"{name}, speed-up", times.ratio(best, "ours"), "times", at_least=target)
            if "draft" in times:
                speed_up = times.ratio("draft", "ours")
                yield Figure(f"{name}, speed-up if torch decodes it small too", speed_up, "times")


def against_a_bare_session(setting: Setting) -> Iterator[Figure]:
    encoder = setting.default_encoder()
    with setting.taught_device("home", encoder) as device:
        contestants: dict[object, Callable[[], object]] = {"bare": bare_run(encoder, setting)}
        for size in _FRAMES:
            frame = np.asarray(photo("coffee", size))[..., ::-1].copy()
            contestants[size] = partial(lambda frame: device.predict(from_bgr(frame)), frame)
        times = interleave(contestants, setting.count(80))
    yield Figure("session.run", times.median("bare"), "ms")
    for size in _FRAMES:
        added = 100 * (times.ratio(size, "bare") - 1)
        yield Figure(f"added on a {size[0]} x {size[1]} BGR frame", added, "%", at_most=10)


def bare_run(encoder: Path, setting: Setting) -> Callable[[], object]:
    """onnxruntime as it comes, on a tensor that is ready."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = setting.threads
    # Its workers would go on spinning in the next contestant's time.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = ort.InferenceSession(encoder, options, providers=["CPUExecutionProvider"])
    tensor = prepare(photo("coffee", (500, 375)), read_info(encoder).preprocessing)
    return partial(session.run, None, {session.get_inputs()[0].name: tensor})


def among_many_classes(setting: Setting) -> Iterator[Figure]:
    from benchmarks.local_fleet import device_with
    from edge_sdk.encoder.runtime import Encoder

    # One session serves both devices, since two differ by a percent or two for no reason.
    encoder = Encoder.open(setting.default_encoder(), provider="cpu", threads=setting.threads)
    many, path = setting.count(10_000), setting.jpeg()
    with (
        device_with(setting.scratch / "few", encoder) as small,
        device_with(setting.scratch / "many", encoder) as large,
    ):
        for device, count in ((small, SHOTS), (large, many)):
            device.unpack(write_classes(setting.scratch / "pack", encoder.info, range(count)))
        contestants = {"few": partial(small.predict, path), "many": partial(large.predict, path)}
        times = interleave(contestants, setting.count(80))
    yield Figure(f"among {SHOTS} classes", times.median("few"), "ms")
    added = 100 * (times.ratio("many", "few") - 1)
    yield Figure(f"added by {many:,} classes", added, "%", at_most=5)
