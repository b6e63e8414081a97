"""What a participant can learn about the others from all that the server sends it."""

import zipfile
from dataclasses import replace

import msgpack
import numpy as np
import pytest
from safetensors.numpy import load, load_file, save_file

from broker_server.access import Access
from broker_server.rounds.run import Rules
from edge_sdk.protocol.messages import FetchRequest
from tests import GOLDEN
from tests.broker_server.rounds.parts import ID, RECIPE, Office, Puppet
from tests.commands import operator

SECRETS = ["secret-rotor", "secret-valve"]
DEFAULT = Rules().quorum


def fetched(puppet):
    """The weights of its next task."""
    assert puppet.ask().task_hash
    content, file = b"", puppet.task.weights
    while len(content) < file.size:
        content += puppet.office.serve(
            puppet.name, FetchRequest(ID, file.sha256, len(content))
        ).data
    return content


def noise(seed, size=1.0):
    return np.random.default_rng(seed).normal(0, size, (200, 200)).astype(np.float32)


def likeness(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def left_of_the_average(puppet, own):
    """It needs no counts to take its own update out: least squares finds that one's share."""
    average = load(fetched(puppet))["kernel"]
    return average - own * (average * own).sum() / (own * own).sum()


def test_two_participants_make_no_round(office):
    x, y = Puppet(office, "x"), Puppet(office, "y")
    office.start(quorum=DEFAULT)
    assert x.ask().task_hash is y.ask().task_hash is None
    assert Puppet(office, "z").ask().task_hash


@pytest.mark.parametrize("loss", ["silence", "trouble", "junk", "revocation", "odd tensors"])
def test_a_round_that_loses_its_third_update_publishes_nothing(office, loss):
    x, y, z = (Puppet(office, name) for name in "xyz")
    office.start(quorum=DEFAULT)
    z.ask()
    if loss == "trouble":
        z.ask(trouble="Out of memory.")
    elif loss == "junk":
        z.send(b"junk")
    elif loss == "revocation":
        z.train(3)
        Access(office.home.access).revoke("z")
    elif loss == "odd tensors":
        z.train(3, steps=None)
    x.train(1)
    y.train(2)
    office.now += 1000
    assert (x.ask().rounds_done, office.shelf.run().weights) == (0, None)


@pytest.mark.parametrize("known_start", [True, False], ids=["checkpoint", "random start"])
@pytest.mark.parametrize(
    "sites",
    [
        [(100, 1), (100_000, 30), (100, 1)],
        [(100_000, 30), (50_000, 21), (100, 1)],
        [(100, 1), (100_000, 30), *[(100, 1)] * 6],
        [(640, 1), (2560, 2), (640, 1)],
    ],
    ids=["one giant", "two giants", "a giant in a crowd", "four times the size"],
)
def test_no_update_stands_out_of_the_average(office, tmp_path, sites, known_start):
    """Each site has a number of examples, and moves the weights by so much."""
    save_file({"kernel": noise(0, 0)}, checkpoint := tmp_path / "start.safetensors")
    crowd = [Puppet(office, f"site-{number}") for number in range(len(sites))]
    office.start(checkpoint=checkpoint if known_start else None, quorum=DEFAULT)
    updates = [noise(seed, size) for seed, (_, size) in enumerate(sites)]
    for puppet, (examples, _), update in zip(crowd, sites, updates, strict=True):
        puppet.train(0, examples, kernel=update)
    for puppet, own in zip(crowd, updates, strict=True):
        rest = left_of_the_average(puppet, own)
        assert max(likeness(rest, other) for other in updates) < 0.91
    plain = np.average(updates, axis=0, weights=[examples for examples, _ in sites])
    assert likeness(office.weights()["kernel"], plain) > 0.85


def test_an_update_that_changes_nothing_hides_nobody(office):
    x, y, idle = crowd = [Puppet(office, name) for name in "xyz"]
    office.start(quorum=DEFAULT)
    for puppet in crowd:
        puppet.train(0)
    x.train(0, kernel=noise(1))
    y.train(0, kernel=noise(2))
    idle.train(0)
    assert likeness(left_of_the_average(x, noise(1)), noise(2)) < 0.91


def test_noise_leaves_variances_positive_and_counters_whole(office):
    crowd = [Puppet(office, name) for name in "xyz"]
    office.start(quorum=DEFAULT)
    for puppet, examples, top in zip(crowd, (10, 10, 10_000), (100, 100, 1), strict=True):
        puppet.train(0, examples, variances=np.geomspace(1e-6, top, 64, dtype=np.float32))
    assert (office.weights()["variances"] > 0).all()
    assert office.weights()["steps"] == 7


def test_sites_of_like_size_weigh_as_their_counts(office):
    crowd = [Puppet(office, name) for name in "xyz"]
    office.start(quorum=DEFAULT)
    for round_ in range(2):
        updates = [noise(3 * round_ + seed) for seed in range(3)]
        for puppet, examples, update in zip(crowd, (20, 25, 30), updates, strict=True):
            puppet.train(0, examples, kernel=update)
        wanted = np.average(updates, axis=0, weights=(20, 25, 30))
        np.testing.assert_allclose(office.weights()["kernel"], wanted, atol=1e-6)


def test_a_lower_quorum_is_told_what_it_gives_up(office):
    def start(*words):
        said = operator("rounds", "start", *words, "--home", office.home.path).stderr
        operator("rounds", "stop", "--home", office.home.path)
        return said

    assert "can work out" not in start()
    assert "can work out" in start("--quorum", 2)


@pytest.mark.parametrize(
    "others",
    [SECRETS, ["guess-1", "guess-2", "secret"], [f"{number:0100}" for number in range(392)]],
    ids=["other labels", "the guessed labels", "labels that fill a message"],
)
def test_what_a_participant_is_sent_does_not_depend_on_the_others_labels(tmp_path, others):
    def overheard(folder, labels):
        office = Office(tmp_path / folder)
        crowd = [Puppet(office, "x", labels), Puppet(office, "y")]
        office.start()
        crowd[0].ask()
        guesser, heard = Puppet(office, "guesser", ["guess-1", "guess-2"]), []
        for round_ in range(3):
            heard.append(replace(guesser.ask(), run=None, task_hash=None))
            if round_:
                heard += [fetched(guesser), replace(guesser.task, run=None)]
                guesser.train(round_)
            for value, puppet in enumerate(crowd):
                puppet.train(value)
        return heard

    heard = overheard("first", others)
    assert heard[-1].labels == ("guess-1", "guess-2")
    assert load(heard[-2])["fleet_classifier.weight"].shape == (0, 3)
    assert heard == overheard("second", "ab")


def test_a_result_that_starts_the_next_run_goes_out_without_its_labels(office, tmp_path):
    x, y = Puppet(office, "x", SECRETS), Puppet(office, "y")
    office.start(rounds=1)
    x.train(1)
    y.train(3)
    result = tmp_path / "result.safetensors"
    operator("rounds", "result", "--output", result, "--home", office.home.path)
    assert b"secret" in result.read_bytes()
    office.start(RECIPE, result)
    content = fetched(y)
    assert b"secret" not in content
    assert not load(content)["fleet_classifier.weight"].size
    assert (load(content)["kernel"] == load_file(result)["kernel"]).all()


def test_a_run_of_version_1_goes_on_with_three_and_without_the_labels(tmp_path):
    """Round 2 has x's update, and here it is one of 20."""
    with zipfile.ZipFile(GOLDEN / "rounds-v1.zip") as archive:
        archive.extractall(tmp_path)
    file = tmp_path / "server" / "rounds" / "run.msgpack"
    stored = msgpack.unpackb(file.read_bytes())
    stored["rules"]["rounds"] = 20
    file.write_bytes(msgpack.packb(stored))
    office = Office(tmp_path / "server")
    Puppet(office, "gateway").train(3)
    assert office.shelf.run().rounds_done == 1
    newcomer = Puppet(office, "newcomer", "yz")
    assert b"labels" not in fetched(newcomer)
    assert newcomer.task.labels == ("y", "z")
    newcomer.train(5)
    assert office.history()[1].participants == ["gateway", "newcomer", "x"]


def test_a_run_of_version_2_goes_on(tmp_path):
    """Round 2 has the updates of x, with the labels a and b, and of y, with b and c."""
    with zipfile.ZipFile(GOLDEN / "rounds-v2.zip") as archive:
        archive.extractall(tmp_path)
    office = Office(tmp_path / "server")
    Puppet(office, "z", "cd").train(3)
    assert (office.weights()["kernel"] == 2).all()
    assert office.weights()["fleet_classifier.weight"][:, 0].tolist() == [1, 1.5, 2.5, 3]
