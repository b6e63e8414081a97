"""Which copy of the default encoder a home runs, and at which size. Only the clock is made up."""

import numpy as np
import pytest

from edge_sdk import Device, EncoderError, InputError
from edge_sdk.base.files import sha256_of
from edge_sdk.encoder.default import making
from edge_sdk.encoder.default.catalogue import default_info
from edge_sdk.encoder.metadata import read_info
from edge_sdk.home.spaces import precision
from exporter.photographs import photographs
from tests.commands import counts, records, save_pictures, sdk, teach
from tests.encoders import picture

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("default_encoder")]

# A fleet's devices make these files themselves, so they must not change unawares.
BYTES = {"int8": "685aff77c0a2e56d", "float32": "30241dd3d21569b2"}


class Machine:
    def __init__(self, monkeypatch):
        self.name, self.seconds, self.timed = "first", {"int8": 1, "float32": 2}, []
        monkeypatch.setattr(precision, "processor_features", lambda: self.name)
        monkeypatch.setattr(precision, "seconds_a_picture", self.time)

    def time(self, file, runtime):
        self.timed.append(copy := read_info(file).precision)
        if self.seconds[copy] is None:
            raise EncoderError("it fails the probe")
        return self.seconds[copy]


@pytest.fixture
def machine(monkeypatch):
    return Machine(monkeypatch)


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """Call it, and the checkpoint is neither in the cache nor to be had."""

    def go():
        monkeypatch.setattr(making, "user_folder", lambda _: tmp_path / "no cache")
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")

    return go


def running(home, **options):
    with Device.open(home, threads=1, **options) as device:
        device.embed(picture(0, 0))
        return device.status().precision


def held(home):
    return [read_info(file).precision for file in (home / "encoders").iterdir()]


def test_both_copies_have_the_same_bytes_everywhere_and_agree(tmp_path):
    vectors = []
    for copy, sha256 in BYTES.items():
        sdk("fetch-encoder", "--size", 112, "--precision", copy, "-o", file := tmp_path / "a.onnx")
        assert sha256_of(file).startswith(sha256)
        with Device.open(tmp_path / copy, encoder=file) as device:
            vectors.append(list(map(device.embed, photographs())))
    assert np.multiply(*vectors).sum(axis=1).min() > 0.99


def test_a_new_home_times_both_copies_for_real_and_keeps_one(tmp_path):
    assert [running(tmp_path, size=112)] == held(tmp_path)


def test_auto_decides_once_and_again_on_other_hardware(tmp_path, machine):
    with Device.open(tmp_path, size=112) as device:
        teach(device, "cat", 0, range(2))
    assert (running(tmp_path), held(tmp_path), len(machine.timed)) == ("int8", ["int8"], 2)
    machine.name, machine.seconds["int8"] = "second", 3
    assert [running(tmp_path), running(tmp_path), *held(tmp_path)] == ["float32"] * 3
    assert len(machine.timed) == 4
    with Device.open(tmp_path) as device:
        assert device.predict(picture(0, 1)).label == "cat"


def test_a_copy_that_fails_its_probe_is_not_taken(tmp_path, machine):
    machine.seconds["int8"] = None
    assert running(tmp_path, size=112) == "float32"


def test_two_providers_do_not_replace_each_others_copy(tmp_path, machine, monkeypatch):
    running(tmp_path, size=112)
    machine.seconds["float32"] = 0.1
    for _ in range(2):
        with monkeypatch.context() as other:
            other.setattr(precision.Choice, "provider", lambda _: "cuda")
            assert running(tmp_path) == "float32"
        assert [running(tmp_path), *held(tmp_path)] == ["int8"] * 2
    assert len(machine.timed) == 4


def test_without_the_checkpoint_a_home_goes_on_as_it_is(tmp_path, machine, offline):
    running(home := tmp_path / "home", size=112)
    offline()
    machine.name = "second"
    assert running(home) == "int8"
    with Device.open(home) as device:
        with pytest.raises(EncoderError, match="download"):
            device.configure(precision="float32")
        assert device.configure().precision == "auto"
        assert device.embed(picture(0, 0)).shape == (384,)


def test_the_setting_takes_effect_at_once_in_every_process(tmp_path, machine):
    with Device.open(tmp_path, size=112) as app:
        before = app.embed(picture(0, 0))
        sdk("configure", "--precision", "float32", "--home", tmp_path)
        assert 0.98 < before @ app.embed(picture(0, 0)) < 0.9999
    assert held(tmp_path) == ["float32"]
    assert records(sdk("status", "--json", "--home", tmp_path))[0]["precision"] == "float32"


def test_a_given_file_runs_as_it_is(tmp_path, machine, default_encoder):
    assert running(tmp_path, encoder=default_encoder) == "float32"
    sdk("configure", "--precision", "int8", "--home", tmp_path)
    assert (running(tmp_path), machine.timed) == ("float32", [])


def test_a_size_is_for_a_new_home_and_switching_moves_the_classes(tmp_path, machine):
    home, images = ("--home", tmp_path / "home"), save_pictures(tmp_path / "cat", 0, range(2))
    for _ in range(2):
        sdk("learn", "--class", "cat", images, "--size", 126, *home)
    refused = sdk("learn", "--class", "cat", images, "--size", 140, *home, expect=1)
    assert "switch-encoder --size 140" in refused.stderr
    sdk("switch-encoder", "--size", 140, *home)
    with Device.open(home[1], size=140) as device:
        assert (device.status().space, counts(device)) == (default_info(140).space, {"cat": 2})
    assert (held(home[1]), len(machine.timed)) == (["int8"], 2)


@pytest.mark.parametrize("size", [98, 170, 462, 224.0, "224"])
def test_a_wrong_size_leaves_no_home(tmp_path, size):
    with pytest.raises(InputError, match="multiple of 14"):
        Device.open(tmp_path / "home", size=size)
    assert not (tmp_path / "home").exists()


def test_a_fleet_moves_to_a_size_and_only_a_device_without_the_checkpoint_downloads(
    site, member, machine, offline
):
    maker, fetcher = member(site, "maker"), member(site, "fetcher")
    teach(maker, "cat", 0, range(2))
    maker.sync()
    site.run("rollout", "stage", "--size", 112)
    maker.sync()
    offline()
    fetcher.sync()
    site.run("rollout", "activate")
    for device in (maker, fetcher):
        device.sync()
        assert (device.status().space, device.status().precision) == (
            default_info(112).space,
            "int8",
        )
        assert device.predict(picture(0, 1)).label == "cat"
    assert maker.status().bytes_received < 100_000
    assert 22e6 < fetcher.status().bytes_received < 25e6
