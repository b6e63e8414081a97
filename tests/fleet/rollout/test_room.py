"""Large files on a disk that is too small for them."""

import errno
import hashlib
import os
from pathlib import Path

import pytest
from safetensors.numpy import save_file

from edge_sdk import Device, StorageError
from edge_sdk.base.files import sha256_of
from edge_sdk.encoder.default import making
from edge_sdk.encoder.default.fetching import download
from edge_sdk.encoder.metadata import read_info
from edge_sdk.protocol.messages import FetchRequest
from edge_sdk.store import Store
from tests.broker_server.rounds.parts import Gateway, Office
from tests.commands import counts, eventually, teach
from tests.edge_sdk.encoder.test_fetching import CONTENT, mirror, plain_environment
from tests.edge_sdk.sync.test_training_rounds import OFFER, TENSORS, carry_until, count, has_weights
from tests.encoders import picture, write_tiny_encoder
from tests.fleet.rollout.parts import Following, files_in
from tests.fleet.rollout.test_moving import relabelled

__all__ = ["mirror", "plain_environment"]

RESERVE = 2_000_000


@pytest.fixture
def disk(small_disk, tmp_path):
    return small_disk(tmp_path / "home")


@pytest.fixture
def server(office, tiny_encoder, large_encoder):
    server = office()
    server.run("rollout", "stage", tiny_encoder)
    server.run("rollout", "stage", large_encoder)
    return server


def suffixes(disk):
    return sorted(file.suffix for file in (disk.folder / "encoders").iterdir())


def test_an_encoder_that_does_not_fit_is_reported_and_fetched_once_it_does(
    site, device, disk, large_encoder
):
    device.join(site.enroll("till"))
    device.sync()
    disk.leave_free(RESERVE + 1_000_000)
    site.run("rollout", "stage", large_encoder)
    device.start_sync()
    teach(device, "dog", 1, range(2))
    device.sync()
    assert site.counts() == {"cat": 3, "dog": 2}
    assert (
        "no room for the fleet's encoder: it needs 2.1 MB" in site.run("rollout", "status").stdout
    )
    assert (suffixes(disk), device.status().bytes_received < 100_000) == ([".onnx"], True)

    disk.leave_free(RESERVE + 3_000_000)
    eventually(lambda: "1 of 1" in site.run("rollout", "status").stdout)
    assert "no room" not in site.run("rollout", "status").stdout


def test_a_disk_that_fills_in_mid_download_gets_its_room_back(device, disk, server):
    following = Following(device, server.home)

    def fill_at_half(data):
        if 1_000_000 < following.bytes_fetched < 1_050_000:
            disk.leave_free(100_000)
        return data

    assert "no room" in following.settle(fill_at_half).trouble
    assert ".partial" not in suffixes(disk)
    disk.leave_free(5_000_000)
    assert following.settle().ready
    assert suffixes(disk) == [".onnx"] * 2


def test_a_limit_that_cannot_be_seen_costs_two_tries(device, disk, server, monkeypatch):
    following, real = Following(device, server.home), Path.open

    def open_within_quota(path, *args, **options):
        if path.suffix == ".partial" and path.exists() and path.stat().st_size > 200_000:
            raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))
        return real(path, *args, **options)

    monkeypatch.setattr(Path, "open", open_within_quota)
    for _ in range(4):
        following.restart()
        assert "the disk is full" in following.settle().trouble
    assert following.bytes_fetched < 600_000
    assert ".partial" not in suffixes(disk)


def test_a_smaller_copy_is_taken_if_only_that_fits(device, disk, server, tmp_path):
    small = write_tiny_encoder(tmp_path / "small.onnx", seed=1, dimensions=48)
    server.run("rollout", "stage", relabelled(small, small, precision="int8"))
    disk.leave_free(RESERVE + 1_000_000)
    ready = Following(device, server.home).settle().ready
    assert device._encoders.info_for(ready).precision == "int8"


def test_re_embedding_waits_for_room_too(device, disk, server, large_encoder):
    following = Following(device, server.home)
    disk.leave_free(RESERVE + large_encoder.stat().st_size + 100)
    assert "no room for the new vectors of 3 examples" in following.settle().trouble
    disk.leave_free(RESERVE + 100_000)
    assert following.settle().ready


@pytest.mark.parametrize("leftover", ["partial", "staged", "called off"])
def test_a_home_that_is_full_already_frees_itself_without_a_write(
    device, disk, server, large_encoder, monkeypatch, leftover
):
    following = Following(device, server.home)
    following.settle()
    staged = disk.folder / "encoders" / f"{sha256_of(large_encoder)}.onnx"
    if leftover == "partial":
        staged.rename(staged.with_suffix(".partial"))
    elif leftover == "called off":
        server.run("rollout", "rollback")
        with device._store.writing():
            device._store.state.set_spaces(plan=following.plans.read())
    device.close()
    disk.leave_free(0)
    real = Store.writing

    def write_if_there_is_room(store, **options):
        assert disk.usage().free, "a write was tried on a full disk"
        return real(store, **options)

    monkeypatch.setattr(Store, "writing", write_if_there_is_room)
    with Device.open(disk.folder) as reopened:
        assert suffixes(disk) == [".onnx"]
        teach(reopened, "dog", 1, range(2))
        assert reopened.predict(picture(0, 9)).label == "cat"


def test_copying_an_encoder_into_a_home_leaves_the_reserve(device, disk, large_encoder):
    disk.leave_free(RESERVE + 1_000_000)
    before = files_in(disk.folder / "encoders")
    with pytest.raises(StorageError, match=r"no room.* needs 2.1 MB.* has 3.0 MB"):
        device.switch_encoder(large_encoder)
    assert (files_in(disk.folder / "encoders"), counts(device)) == (before, {"cat": 3})

    disk.leave_free(RESERVE + large_encoder.stat().st_size + 100)
    with pytest.raises(StorageError, match="new vectors"):
        device.switch_encoder(large_encoder)
    assert (files_in(disk.folder / "encoders"), counts(device)) == (before, {"cat": 3})


def test_the_default_encoder_is_not_fetched_for_a_home_without_room(disk, monkeypatch):
    monkeypatch.setattr(making, "checkpoint_file", lambda *_, **__: pytest.fail("It was fetched."))
    with Device.open(disk.folder) as new, pytest.raises(StorageError, match=r"needs 25.0 MB"):
        new.predict(picture(0, 0))


@pytest.mark.parametrize("meanwhile", [False, True], ids=["from the start", "meanwhile"])
def test_a_download_from_the_web_keeps_nothing_that_does_not_fit(mirror, disk, meanwhile):
    disk.folder.mkdir()
    disk.leave_free(5_000_000 if meanwhile else RESERVE + 500_000)
    with pytest.raises(StorageError, match="no room for the download"):
        download(
            f"{mirror.url}/file",
            disk.folder / "file",
            sha256=hashlib.sha256(CONTENT).hexdigest(),
            length=len(CONTENT),
            progress=lambda done: done and disk.leave_free(0),
        )
    assert (len(mirror.requests), list(disk.folder.glob("*.part"))) == (meanwhile, [])


def test_training_weights_wait_for_room_and_cost_no_traffic_meanwhile(disk, tmp_path):
    rounds = Office(tmp_path / "office")
    save_file(TENSORS, tmp_path / "start.safetensors")
    rounds.start(checkpoint=tmp_path / "start.safetensors", quorum=1, rounds=1)
    gateway = Gateway(disk.folder, rounds)
    disk.leave_free(RESERVE + 100_000)
    with gateway.files.taking_part():
        gateway.files.post_offer(OFFER)
        for _ in range(20):
            gateway.carry()
        assert "no room for the weights" in gateway.files.standing().note
        assert count(gateway, FetchRequest) == 0
        disk.leave_free(5_000_000)
        carry_until(gateway, has_weights)


def test_staging_leaves_the_servers_reserve_and_its_plan(
    office, small_disk, tiny_encoder, large_encoder
):
    server = office()
    server.run("rollout", "stage", tiny_encoder)
    small_disk(server.home.path).leave_free(RESERVE + 1_000_000)
    assert "no room" in server.run("rollout", "stage", large_encoder, expect=1).stderr
    assert read_info(large_encoder).space not in server.run("rollout", "status").stdout
