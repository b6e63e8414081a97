"""Warm predictions: against a bare session, and among many classes."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed_parts.measuring import Figure, interleave
from benchmarks.speed_parts.setting import SHOTS, Setting, photo, write_classes
from edge_sdk import from_bgr
from edge_sdk.encoder.metadata import read_info
from edge_sdk.encoder.onnxruntime_api import ort
from edge_sdk.encoder.preprocess import prepare

_FRAMES = ((640, 480), (1280, 720), (1920, 1080))


def against_a_bare_session(setting: Setting) -> Iterator[Figure]:
    encoder = setting.default_encoder(precision="int8")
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
    encoder = Encoder.open(
        setting.default_encoder(precision="int8"), provider="cpu", threads=setting.threads
    )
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
