"""Knowledge whose teacher is elsewhere: in packs, and on its way to a new server."""

import itertools

import pytest

from edge_sdk.home.knowledge import Knowledge
from tests.commands import counts, records, sdk, teach
from tests.encoders import picture, write_tiny_encoder
from tests.fleets import settle


def mean_of(device):
    (prototype,) = Knowledge.read(device._store, device.status().space).prototypes
    return prototype.mean


@pytest.fixture
def pair(site, member):
    """Five photos of a class on one device, and a sixth on the other."""
    a, b = member(site, "a"), member(site, "b")
    teach(a, "cat", 0, range(5))
    teach(b, "cat", 0, [5])
    teach(b, "dog", 1, range(3))
    settle(a, b)
    return a, b


@pytest.fixture
def pack(tmp_path):
    numbers = itertools.count()

    def write(device):
        device.pack(path := tmp_path / f"{next(numbers)}.pack")
        return path

    return write


def test_a_pack_gives_what_its_packer_knows_and_nothing_twice(
    site, member, pair, pack, open_device
):
    onlooker = member(site, "onlooker")
    onlooker.sync()
    packs = [pack(device) for device in (*pair, onlooker)]
    for number, order in enumerate(itertools.permutations(packs)):
        remote = open_device(f"remote {number}")
        for file in order:
            remote.unpack(file)
            assert counts(remote) == {"cat": 6, "dog": 3}
        asked = picture(0, 9)
        assert remote.predict(asked).score == pytest.approx(onlooker.predict(asked).score, abs=1e-3)
    teach(remote, "cat", 0, [6, 7])
    assert counts(remote)["cat"] == 8
    onlooker.unpack(pack(remote))
    assert counts(onlooker)["cat"] == 8
    remote.join(site.enroll("remote"))
    settle(remote, onlooker)
    assert counts(remote) == counts(onlooker) == site.counts() == {"cat": 8, "dog": 3}
    assert remote.status().spares == onlooker.status().spares == ()


def test_a_class_that_came_by_pack_follows_edits(site, member, pair, pack, open_device):
    a, b = pair
    onlooker, remote = member(site, "onlooker"), open_device("remote")
    onlooker.sync()
    remote.unpack(stale := pack(onlooker))
    a.forget_example(a.examples("cat")[0].id)
    for file in (pack(a), stale):  # Before the fleet has heard of it.
        remote.unpack(file)
        assert counts(remote) == {"cat": 5, "dog": 3}
        assert remote.predict(picture(0, 9)).label == "cat"
    site.run("rename-class", "cat", "kitten", "--yes")
    site.run("remove-class", "dog", "--yes")
    settle(a, b, onlooker)
    for file in (pack(onlooker), stale):
        remote.unpack(file)
        assert counts(remote) == {"kitten": 5}
    # Their scores may differ, since a device that holds most of a class fits its own metric.
    assert mean_of(remote) == pytest.approx(mean_of(onlooker), abs=1e-3)


def test_a_device_that_has_left_its_fleet_follows_packs(site, pair, pack):
    a, b = pair
    b.leave()
    a.forget_example(a.examples("cat")[0].id)
    site.run("rename-class", "cat", "kitten", "--yes")
    a.sync()
    b.unpack(pack(a))
    assert counts(b) == {"kitten": 5, "dog": 3}
    b.join(site.enroll("b"))
    b.sync()
    assert (counts(b), b.status().spares) == ({"kitten": 5, "dog": 3}, ())


def test_a_fleet_moves_with_the_classes_whose_teachers_are_gone(site, new_site, member, pair, pack):
    gone, survivor = pair
    teach(gone, "fox", 2, range(4))
    teach(gone, "owl", 3, range(2))
    gone.sync()
    site.run("rename-class", "fox", "vixen", "--yes")
    survivor.sync()
    whole, answer = counts(survivor), survivor.predict(picture(2, 9))

    survivor.join(new_site.enroll("b"), bring_classes=True)
    survivor.sync()
    assert new_site.counts() == {"cat": 1, "dog": 3}
    assert counts(survivor) == whole == {"cat": 6, "dog": 3, "owl": 2, "vixen": 4}
    assert survivor.predict(picture(2, 9)).score == pytest.approx(answer.score, abs=1e-3)
    (status,) = records(sdk("status", "--json", "--home", survivor.status().home))
    assert status["spares"] == ["cat", "owl", "vixen"]
    assert "lacks examples that this device knows: 11 of cat, owl, vixen" in status["warning"]

    file = pack(survivor)
    assert "3 classes gained 11 examples" in new_site.run("unpack", file).stdout
    assert "0 classes" in new_site.run("unpack", file).stdout
    late = member(new_site, "late")
    settle(late, survivor)
    assert counts(late) == whole
    assert late.predict(picture(2, 9)).score == pytest.approx(answer.score, abs=1e-3)
    assert (survivor.status().spares, survivor.status().warning) == ((), None)

    gone.forget_example(gone.examples("owl")[0].id)
    gone.join(new_site.enroll("a"), bring_classes=True)
    gone.sync()
    new_site.run("rename-class", "fox", "vixen", "--yes")  # It never heard the old fleet's rename.
    settle(gone, late)
    assert counts(late) == counts(gone) == new_site.counts() == {**whole, "owl": 1}


def test_a_server_refuses_a_pack_of_another_space(site, pair, pack, open_device, tmp_path):
    stranger = open_device("stranger", write_tiny_encoder(tmp_path / "other.onnx", seed=1))
    teach(stranger, "cat", 0, range(3))
    assert "this fleet works in space" in site.run("unpack", pack(stranger), expect=1).stderr
    assert site.counts() == {"cat": 6, "dog": 3}
