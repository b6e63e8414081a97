"""Examples that were embedded by their centres follow by themselves, from their kept pictures."""

import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from PIL import Image

from edge_sdk import Device
from edge_sdk.base.progress import no_progress
from edge_sdk.encoder.preprocess import Preprocessing
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.home.renewal import Renewal
from tests.commands import counts, eventually, records, sdk, teach
from tests.edge_sdk.encoder.test_long_pictures import frame
from tests.edge_sdk.store.disks import full, read_only


def run_sql(home, statement):
    with closing(sqlite3.connect(home / "device.db")) as database, database:
        return database.execute(statement).fetchall()


def left_to_do(home):
    return len(run_sql(home, "SELECT 1 FROM vectors WHERE outdated"))


@pytest.fixture
def home(tmp_path, tiny_encoder, monkeypatch):
    """Taught six wide frames and three square pictures, all seen by their centres."""
    with (
        monkeypatch.context() as patch,
        Device.open(tmp_path / "home", encoder=tiny_encoder) as old,
    ):
        patch.setattr(Preprocessing, "retargets", lambda *_: False)
        for label, kind in (("cat", 1), ("dog", 2)):
            old.learn(label, [frame(kind, shot, 128) for shot in range(3)])
        teach(old, "owl", 3, range(3))
    run_sql(tmp_path / "home", "UPDATE vectors SET outdated = 1")
    return tmp_path / "home"


@pytest.fixture
def held_up(monkeypatch):
    """A semaphore that each kept picture waits for. Nobody waits for the work."""
    turns, embed, wait = threading.Semaphore(0), Encoder.embed, Renewal.wait

    def embed_in_turn(encoder, image, **options):
        assert not isinstance(image, bytes) or turns.acquire(timeout=60)
        return embed(encoder, image, **options)

    monkeypatch.setattr(Encoder, "embed", embed_in_turn)
    monkeypatch.setattr(Renewal, "wait", lambda self, timeout_s=0, **_: wait(self, timeout_s))
    monkeypatch.setattr("edge_sdk.home.renewal.SPELL_S", 0)
    return turns


def knows_the_edge(device):
    answers = [device.predict(frame(kind, 9, 128)) for kind in (1, 2)]
    return [(one.label, one.score > 0.8) for one in answers] == [("cat", True), ("dog", True)]


def test_the_first_answer_is_right_and_square_pictures_keep_their_vectors(home):
    before = run_sql(home, "SELECT vector FROM vectors ORDER BY example")
    with Device.open(home) as device:
        examples = device.examples()
        assert knows_the_edge(device)
        assert device.examples() == examples
    after = run_sql(home, "SELECT vector FROM vectors ORDER BY example")
    assert len(set(before) & set(after)) == 3
    assert left_to_do(home) == 0


def test_a_command_does_it_too(home, tmp_path):
    Image.fromarray(frame(2, 9, 128)).save(tmp_path / "dog.png")
    (answer,) = records(sdk("predict", "--home", home, "--json", tmp_path / "dog.png"))
    assert (answer["label"], left_to_do(home)) == ("dog", 0)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(Renewal.wait, "__defaults__", (0, no_progress))


def test_a_sync_with_a_timeout_carries_the_new_vectors(home, site, member, impatient):
    with Device.open(home) as device:
        device.join(site.enroll("till"))
        device.sync(timeout_s=60)
    (other := member(site, "other")).sync()
    assert knows_the_edge(other)


def test_a_pack_carries_the_new_vectors(home, open_device, tmp_path, impatient):
    with Device.open(home) as device:
        device.pack(tmp_path / "pack")
    (other := open_device("other")).unpack(tmp_path / "pack")
    assert knows_the_edge(other)


def test_answers_and_lessons_go_on_meanwhile(home, held_up):
    with Device.open(home) as device:
        assert not knows_the_edge(device)
        teach(device, "fox", 4, range(3))
        device.forget_example(device.examples("cat")[0].id)
        held_up.release(6)
        eventually(lambda: left_to_do(home) == 0 and knows_the_edge(device))
        assert counts(device) == {"cat": 2, "dog": 3, "fox": 3, "owl": 3}


def test_the_next_process_goes_on_where_one_stopped(home, held_up):
    with Device.open(home) as device:
        device.warm_up()
        held_up.release(2)
        eventually(lambda: left_to_do(home) <= 7)
        device._renewal._stopping.set()
        held_up.release()
    assert 3 <= left_to_do(home) <= 7
    held_up.release(3)  # With the three above, one turn for each wide picture.
    with Device.open(home) as device:
        eventually(lambda: knows_the_edge(device) and left_to_do(home) == 0)


def test_a_program_may_exit_in_the_middle_without_closing(home):
    program = "import sys, edge_sdk as e; d = e.Device.open(sys.argv[1]); "
    program += "d._renewal.begin(d.status().space)"
    done = subprocess.run([sys.executable, "-c", program, home], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("disk", [read_only, full])
def test_a_home_that_cannot_be_written_answers_and_follows_later(home, disk):
    with disk(home), Device.open(home) as device:
        assert device.predict(frame(1), threshold=0).label
    with Device.open(home) as device:
        assert knows_the_edge(device)


def test_without_kept_pictures_teaching_the_same_frames_again_does_it(home):
    with Device.open(home) as device:
        device.configure(keep_pictures=False)
        assert not knows_the_edge(device)
        for label, kind in (("cat", 1), ("dog", 2)):
            device.learn(label, [frame(kind, shot, 128) for shot in range(3)])
        assert knows_the_edge(device)
        assert counts(device) == {"cat": 3, "dog": 3, "owl": 3}


def test_a_damaged_picture_costs_only_its_own_update(home, caplog):
    run_sql(
        home, "UPDATE pictures SET content = x'ffd8ff00' WHERE example = (SELECT id FROM examples)"
    )
    with Device.open(home) as device:
        assert device.predict(frame(2, 9, 128)).label == "dog"
        assert counts(device)["cat"] == 3
    assert "keeps its old vector" in caplog.text
    assert left_to_do(home) == 0
