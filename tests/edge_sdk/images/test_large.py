"""Large pictures are worked on in parts. Most tests here make "large" and "part" small."""

import hashlib
import sys
import weakref
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from edge_sdk import ImageError
from edge_sdk.base.machine import spare_bytes
from edge_sdk.encoder.preprocess import Preprocessing, prepare
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.images import decoding, views
from edge_sdk.images.kept import shrink_to_keep
from edge_sdk.images.loading import load_image, open_picture
from tests.commands import sdk
from tests.edge_sdk.images.samples import deep_png, png, saved, scene
from tests.edge_sdk.images.test_loading import AS_RECORDED, turned

COLOUR = Preprocessing(size=28, resize=32, mean=(0, 0, 0), std=(1, 1, 1))
GREY = replace(COLOUR, grey=True, squash=True, interpolation="lanczos", mean=(0,), std=(1,))


def noise(*shape, bits=8):
    kind = np.uint8 if bits == 8 else np.uint16
    return np.random.default_rng(0).integers(0, 2**bits, (203, 301, *shape), kind)


def with_one_bright_row():
    samples = noise(bits=10)
    samples[150] = 4000
    return samples


KINDS = {
    "array": lambda: noise(3),
    "RGB": lambda: saved(Image.fromarray(noise(3)), "PNG"),
    "RGBA": lambda: saved(Image.fromarray(noise(4)), "PNG"),
    "palette": lambda: saved(scene(301, 203).quantize(), "PNG", transparency=5),
    "16-bit grey": lambda: saved(Image.fromarray(with_one_bright_row()), "PNG"),
    "float": lambda: saved(Image.fromarray(noise().astype(np.float32) - 20), "TIFF"),
    "12-bit RGBA": lambda: deep_png(noise(4, bits=12)),
    **{f"turn {n}": lambda n=n: turned(noise(3), n, "PNG") for n in AS_RECORDED},
}


@pytest.fixture
def in_parts(monkeypatch):
    def start():
        for name, pixels in (("LARGE", 1000), ("STRIP", 700), ("CACHED", 500)):
            monkeypatch.setattr(views, f"{name}_PIXELS", pixels)

    return start


@pytest.mark.parametrize("region", [None, (31, 17, 400, 170)])
@pytest.mark.parametrize("kind", KINDS)
def test_parts_give_the_same_pixels_and_tensors_as_the_whole(kind, region, in_parts):
    image = KINDS[kind]()
    whole = load_image(image, region=region)
    tensors = [prepare(whole, preprocessing) for preprocessing in (COLOUR, GREY)]
    in_parts()
    picture = open_picture(image, region=region)
    assert b"".join(views.pixel_bytes(picture)) == whole.tobytes()
    assert np.array_equal(prepare(picture, COLOUR), tensors[0])
    assert np.array_equal(prepare(picture, GREY), tensors[1])


@pytest.mark.parametrize("orientation", AS_RECORDED)
def test_a_region_of_a_turned_picture_is_the_right_one(orientation, in_parts):
    in_parts()
    part = load_image(turned(noise(3), orientation, "PNG"), region=(31, 17, 100, 170))
    assert np.array_equal(part, noise(3)[17:187, 31:131])


def test_the_kept_copy_is_the_same_from_parts(in_parts):
    content = saved(scene(1100, 1030).convert("RGBA"), "BMP")
    kept = shrink_to_keep(load_image(content).convert("RGB"))
    in_parts()
    assert shrink_to_keep(open_picture(content, region=(0, 0, 1100, 1030))) == kept


def test_an_example_keeps_the_hash_by_which_duplicates_are_known(open_device, in_parts):
    in_parts()
    device = open_device()
    device.learn("noise", turned(noise(3), 6, "PNG"))
    stored = hashlib.sha256(b"(301, 203)" + noise(3).tobytes()).digest()[:16]
    with device._store.reading():
        assert device._store.examples.twins(stored, None)
    assert device.learn("noise", noise(3)).skipped[0].duplicate


@pytest.mark.parametrize("step", ["crop", "convert", "tobytes", "reduce", "resize", "save"])
def test_learn_skips_a_picture_at_whichever_step_the_memory_runs_out(
    step, open_device, in_parts, monkeypatch, tmp_path
):
    device, real = open_device(), getattr(Image.Image, step)
    Image.fromarray(noise()).save(tmp_path / "large.png")
    device.learn("warm", scene(8, 8))
    in_parts()

    def run_out(picture, *arguments, **options):
        if picture.size != (8, 8) and picture.width > 16:
            raise MemoryError
        return real(picture, *arguments, **options)

    monkeypatch.setattr(Image.Image, step, run_out)
    learned = device.learn("a", [tmp_path / "large.png", scene(8, 8)])
    assert len(learned.example_ids) == 1
    assert [one.reason for one in learned.skipped] == ["too large for this machine's memory."]


def test_nothing_is_decoded_while_a_large_picture_is_held(
    open_device, in_parts, monkeypatch, tmp_path
):
    paths = [tmp_path / f"{number}.jpg" for number in range(3)]
    for number, path in enumerate(paths):
        scene(96 + number, 64).save(path, "PNG")
    device, real, pictures, held = open_device(), Encoder.load, [], []
    in_parts()

    def load(encoder, image, **options):
        held.append(sum(picture() is not None for picture in pictures))
        pictures.append(weakref.ref(picture := real(encoder, image, **options)))
        return picture

    monkeypatch.setattr(Encoder, "load", load)
    device.learn("a", paths)
    assert held == [0, 0, 0]


def test_a_picture_for_which_the_system_would_kill_is_not_decoded(monkeypatch):
    monkeypatch.setattr(decoding, "spare_bytes", lambda: 900_000_000)
    with pytest.raises(ImageError, match="too large for this machine's memory"):
        load_image(png(15800, 15800))
    with pytest.raises(ImageError, match="cannot be decoded"):  # A byte a pixel does fit.
        load_image(png(15800, 15800, colour_type=0))


def test_a_command_that_runs_out_of_memory_elsewhere_shows_no_traceback(monkeypatch, tmp_path):
    monkeypatch.setattr("edge_sdk.Device.classes", lambda _: bytearray(sys.maxsize))
    assert "memory ran out" in sdk("classes", "--home", tmp_path, expect=1).stderr


MACHINE = {"proc/meminfo": "MemTotal: 9000 kB\nMemAvailable:   5000 kB\nSwapFree:  1 kB\n"}
SERVICE = {
    "proc/self/cgroup": "0::/slice/till\n",
    "sys/fs/cgroup/slice/till/memory.max": "max\n",
    "sys/fs/cgroup/slice/till/memory.stat": "anon 10\n",
    "sys/fs/cgroup/slice/memory.max": "7000\n",
    "sys/fs/cgroup/slice/memory.stat": "file 4000\ninactive_anon 5\nanon 2000\n",
}
OLD_CONTAINER = {
    "proc/self/cgroup": "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "7000\n",
    "sys/fs/cgroup/memory/memory.stat": "rss 1\ntotal_rss 3000\n",
}


@pytest.mark.parametrize(
    ("files", "spare"),
    [
        pytest.param({}, None, id="not Linux"),
        pytest.param(MACHINE, 5001 * 1024, id="no limit"),
        pytest.param(MACHINE | SERVICE, 5000 + 1024, id="a parent group's limit"),
        pytest.param(MACHINE | OLD_CONTAINER, 4000 + 1024, id="version 1"),
    ],
)
def test_spare_memory_is_the_least_that_any_limit_leaves(files, spare, tmp_path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert spare_bytes(tmp_path) == spare
