"""A warm prediction and its accuracy, beside torch and OpenVINO at each of their precisions."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from PIL import Image

from benchmarks.speed_parts import baseline
from benchmarks.speed_parts.baseline import TORCH_PRECISIONS, Baseline, Step
from benchmarks.speed_parts.measuring import Figure, interleave
from benchmarks.speed_parts.setting import SUBJECTS, Setting
from benchmarks.speed_parts.sizes import accuracy_of
from benchmarks.vectors import CachedEncoder
from edge_sdk.encoder.default.catalogue import DEFAULT_SIZE, default_info
from edge_sdk.encoder.default.making import REPOSITORY, REVISION
from edge_sdk.encoder.runtime import Encoder

_LARGE = (3264, 2448)
_BY_HAND = baseline.by_hand(DEFAULT_SIZE)


def against_peers(setting: Setting) -> Iterator[Figure]:
    """Ours has the default settings. Each peer gets whichever preparation is quickest."""
    networks, small, large = _networks(setting), setting.jpeg(), setting.jpeg(size=_LARGE)
    with setting.taught_device("home") as device:
        known = {subject: device.embed(setting.jpeg(subject)) for subject in SUBJECTS}
        prepare = _quickest_preparation(setting, small)
        peers = {name: Baseline(network, prepare, known) for name, network in networks.items()}
        contestants: dict[str, Callable[[], object]] = {"ours": partial(device.predict, small)}
        contestants |= {name: partial(peer.predict, small) for name, peer in peers.items()}
        times = interleave(contestants, setting.count(40))
        yield Figure(f"ours, {device.status().precision}", times.median("ours"), "ms")
        for name in peers:
            yield Figure(name, times.median(name), "ms")
            yield Figure(f"{name}, against ours", times.ratio(name, "ours"), "times")
        best = min((name for name in peers if name.startswith("torch")), key=times.median)
        yield Figure(f"speed-up over {best}", times.ratio(best, "ours"), "times", at_least=1.5)

        draft = default_info(DEFAULT_SIZE).preprocessing.min_side
        contestants = {"ours": partial(device.predict, large)}
        contestants["whole"] = partial(peers[best].predict, large)
        contestants["small"] = partial(peers[best].predict, large, draft=draft)
        times = interleave(contestants, setting.count(20))
        yield Figure("8 megapixels, ours", times.median("ours"), "ms")
        for name in ("whole", "small"):
            speed_up = times.ratio(name, "ours")
            yield Figure(f"8 megapixels, speed-up if torch decodes it {name}", speed_up, "times")


def accuracy_of_peers(setting: Setting) -> Iterator[Figure]:
    """Their vectors go through our classifier, so that only the networks differ."""
    for name, network in _networks(setting).items() if setting.data else ():
        embed = Baseline(network, _BY_HAND, {}).embed
        encoder = SimpleNamespace(info=default_info(DEFAULT_SIZE), provider=name, embed=embed)
        cached = CachedEncoder(cast(Encoder, encoder), setting.kept / name)
        yield Figure(f"{name}, accuracy", accuracy_of(setting, cached), "%")


def _networks(setting: Setting) -> dict[str, Step]:
    on_torch = partial(baseline.on_torch, REPOSITORY, REVISION, DEFAULT_SIZE, setting.threads)
    networks = {f"torch {precision}": on_torch(precision) for precision in TORCH_PRECISIONS}
    if find_spec("openvino") and find_spec("nncf"):
        on_openvino = partial(baseline.on_openvino, setting.default_encoder(), setting.threads)
        networks["OpenVINO float32"] = on_openvino()
        networks["OpenVINO int8"] = on_openvino(_calibration(setting))
    return networks


def _calibration(setting: Setting) -> Iterator[Any]:
    """A training photo of each class that it will be asked about, if there is a data set."""
    lessons = setting.photos().train if setting.data else {}
    stock = [path for subject in SUBJECTS for path in setting.lesson(subject)]
    for path in [paths[-1] for paths in lessons.values()] or stock:
        with Image.open(path) as picture:
            yield _BY_HAND(picture)


def _quickest_preparation(setting: Setting, path: Path) -> Step:
    own = partial(baseline.by_processor, REPOSITORY, REVISION, DEFAULT_SIZE)
    steps = [_BY_HAND, own("torchvision"), own("pil")]
    with Image.open(path) as picture:
        times = interleave({step: partial(step, picture) for step in steps}, setting.count(20))
    return min(steps, key=times.median)
