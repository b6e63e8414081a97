"""Pairs of writing commands, as real processes that start at the same instant.

A seeded sample runs by default, and every pair with EDGE_FEWSHOT_ALL_PAIRS=1.
"""

import multiprocessing
import os
import random
import re
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import combinations_with_replacement

import pytest

from broker_server.access import Access
from broker_server.database import Database
from broker_server.home import ServerHome
from broker_server.plan.plans import Plans
from broker_server.rounds.operator import describe_run
from broker_server.worker import Worker
from edge_sdk import Device
from edge_sdk.base.files import sha256_of
from edge_sdk.encoder.metadata import read_info
from edge_sdk.mqtt.url import FleetUrl
from edge_sdk.protocol.plan import Space
from tests.broker_server.requests import ask, seal, sync
from tests.commands import counts, operator, records, save_pictures, teach
from tests.encoders import picture, write_tiny_encoder
from tests.fleet.rollout.racer import run_with_another, share_a_barrier
from tests.site import Site

SEED = 22
# In each command, {n} is 1 for the first of the pair and 2 for the second.
ON_A_DEVICE = {
    "learn": "learn --class new-{n} {given}/pictures-{n}",
    "forget": "forget --class dog --yes",
    "unpack": "unpack {given}/fox.pack",
    "pack": "pack --output out.pack",
    "configure": "configure --no-share-spread --classifier euclidean",
    "switch": "switch-encoder {given}/encoder-{n}.onnx",
    "join": "join {url} --name till-{n}",
    "leave": "leave",
    "sync": "sync",
}
ON_A_SERVER = {
    "enroll": "enroll drill",
    "revoke": "revoke till --withdraw --yes",
    "rename": "rename-class cat cat-{n} --yes",
    "remove": "remove-class cat --yes",
    "stage": "rollout stage {given}/encoder-{n}.onnx",
    "activate": "rollout activate --force",
    "rollback": "rollout rollback",
    "backup": "backup --output backup",
    "move": "move-database sqlite:///{here}/moved-{n}.db",
    "mosquitto": "mosquitto --output mosquitto --fleet fleet-{n}",
    "rounds": "rounds start --rounds {n}",
}
CLEAR_REFUSALS = re.compile(
    "Another command|exists|no class|no pictures of|is in space|works in space|joined no fleet"
    "|Enrolled already|A run is under way|no roll-out to take back"
)


def pairs_of(commands, *always):
    every = list(combinations_with_replacement(commands, 2))
    if "EDGE_FEWSHOT_ALL_PAIRS" not in os.environ:
        every = sorted({*always, *random.Random(SEED).sample(every, 8)})
    return [pytest.param(pair, id="+".join(pair)) for pair in every]


@pytest.fixture(scope="module")
def given(tmp_path_factory, tiny_encoder):
    folder = tmp_path_factory.mktemp("given")
    for n in (1, 2, 3):
        write_tiny_encoder(folder / f"encoder-{n}.onnx", seed=n, ballast_bytes=500_000)
        save_pictures(folder / f"pictures-{n}", 10 + n, range(3))
    with Device.open(folder / "teacher", encoder=tiny_encoder) as teacher:
        teach(teacher, "fox", 2, range(2))
        teacher.pack(folder / "fox.pack")
    return folder


@pytest.fixture(scope="module")
def race(given):
    """Runs a pair in two processes, and gives what each one that succeeded has printed."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, context, share_a_barrier, (context.Barrier(2),)) as pool:

        def run(program, commands, pair, here, **values):
            lines = [
                [word.format(n=n, given=given, here=here, **values) for word in line.split()]
                for n, line in enumerate(map(commands.get, pair), 1)
            ]
            ends = list(pool.map(run_with_another, [program] * 2, lines, [here] * 2))
            assert any(status == 0 for status, _ in ends), ends
            for status, output in ends:
                assert status == 0 or (status == 1 and CLEAR_REFUSALS.search(output)), output
                assert "None" not in output
            return {(pair[at], at + 1): out for at, (status, out) in enumerate(ends) if not status}

        yield run


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, tiny_encoder):
    with closing(Site(tmp_path_factory.mktemp("fleet"), "embedded")) as site:
        site.run("rollout", "stage", tiny_encoder)
        yield f"mqtt://127.0.0.1:{site.start().port}"


@pytest.mark.parametrize("pair", pairs_of(ON_A_DEVICE, ("switch", "switch"), ("learn", "switch")))
def test_a_pair_on_a_device_leaves_it_whole(race, given, fleet, open_device, tmp_path, pair):
    with open_device() as device:
        teach(device, "cat", 0, range(3))
        teach(device, "dog", 1, range(3))
        if {"sync", "leave"} & set(pair):
            device.join(fleet)
    done = race("edge_sdk", ON_A_DEVICE, pair, tmp_path, url=fleet)

    names, device = [name for name, _ in done], open_device(encoder=None)
    expected = {"cat": 3} | ({} if "forget" in names else {"dog": 3})
    expected |= {f"new-{n}": 3 for name, n in done if name == "learn"}
    assert {label: len(device.examples(label)) for label in expected} == expected
    assert len(device.examples()) == sum(expected.values())
    assert counts(device).keys() >= {*expected, *(["fox"] if "unpack" in names else [])}
    assert device.predict(picture(0, 9), labels=["cat"], threshold=0).label == "cat"
    assert names.count("forget") <= 1
    (file,) = (tmp_path / "home" / "encoders").iterdir()
    assert sha256_of(file) == file.stem
    asked_for = [given / f"encoder-{n}.onnx" for name, n in done if name == "switch"]
    if asked_for and "join" not in names:
        assert device.status().space in {read_info(one).space for one in asked_for}
    if "configure" in names:
        assert device.configure().classifier == "euclidean"
    if len({"join", "leave"} & set(names)) == 1:
        assert bool(device.status().fleet) == ("join" in names)
    if "pack" in names:
        reader = open_device("reader", encoder=None)
        reader.unpack(tmp_path / "out.pack")
        assert "cat" in counts(reader)


@pytest.mark.parametrize("pair", pairs_of(ON_A_SERVER, ("backup", "backup"), ("enroll", "enroll")))
def test_a_pair_on_a_server_leaves_it_whole(race, given, tiny_encoder, tmp_path, pair):
    home, info = ServerHome.create(tmp_path / "home"), read_info(tiny_encoder)
    space = Space(info.space, info.dimensions, info.normalised)
    with closing(Database.open(home)) as database:
        worker = Worker(database, Plans(home), Access(home.access))
        for device, label in (("oven", "cat"), ("oven", "fox"), ("till", "dog")):
            ask(worker, sync(seal(label, space=space), space=space), device)
    operator("rollout", "stage", given / "encoder-3.onnx", "--home", home.path)
    Access(home.access).enroll("till")
    done = race("broker_server", ON_A_SERVER, pair, tmp_path)

    names, plan = [name for name, _ in done], Plans(home).current()
    with closing(Database.open(home)) as database, database.reading() as transaction:
        labels = set(transaction.classes(space.id))
    cats = {f"cat-{n}" for name, n in done if name == "rename"}
    assert labels - {"fox", "dog"} == (cats or ({"cat"} if "remove" not in names else set()))
    assert ("dog" in labels) == ("revoke" not in names) != Access(home.access).is_revoked("till")
    assert Plans(home).damaged_files() == []
    assert plan.serial == 1 + sum("Nothing is staged" not in out for out in _rollouts(done))
    for (name, n), output in done.items():
        if name == "enroll":
            secret = FleetUrl.parse(re.search(r"mqtt://drill\S+", output)[0]).password
            assert Access(home.access).find("drill").accepts(secret)
        elif name == "backup":
            listed = records(operator("classes", "--json", "--home", tmp_path / "backup"))
            assert f"with {len(listed)} class" in output
            assert Plans(ServerHome(tmp_path / "backup")).damaged_files() == []
        elif name == "rounds":
            assert describe_run(home).rules.rounds == n
        elif name == "mosquitto":
            fleet = FleetUrl.parse(home.settings().url).topics.fleet
            assert f"{fleet}/" in (tmp_path / "mosquitto" / "acl").read_text()
            passwords = (tmp_path / "mosquitto" / "passwords").read_text()
            assert ("till:" in passwords) == ("revoke" not in names)
            assert ("drill:" in passwords) == ("enroll" in names)


def _rollouts(done):
    return [out for (name, _), out in done.items() if name in ("stage", "activate", "rollback")]
