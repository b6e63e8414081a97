import pytest
from typer.testing import CliRunner

import exporter.cli
from tests.commands import operator, records, sdk

DEVICE_READERS = [
    *("predict tree", "embed tree", "evaluate tree", "watch clip.mp4", "classes", "examples"),
    *("status", "pack -o a.pack", "forget --class a", "sync", "leave", "bench"),
    *("configure", "evaluate tree --encoder tiny.onnx", "sync --encoder tiny.onnx"),
]
SERVER_READERS = [
    *("classes", "devices", "backup -o copy", "revoke a -y", "rename-class a b -y --force"),
    *("remove-class a -y --force", "move-database sqlite:///other.db", "rollout status"),
    *("rollout activate", "rollout rollback", "rounds status", "rounds stop", "rounds result -o w"),
]


@pytest.mark.parametrize(
    ("run", "words"),
    [*((sdk, words) for words in DEVICE_READERS), *((operator, words) for words in SERVER_READERS)],
)
@pytest.mark.parametrize("mistyped", ["hmoe/line-3", "tree"], ids=["missing", "other files"])
def test_a_reading_command_makes_no_home(run, words, mistyped, tmp_path):
    before = set(tmp_path.rglob("*"))
    refused = run(*words.split(), "--home", mistyped, expect=1)
    assert f"home at {tmp_path / mistyped}. Check --home." in refused.stderr
    assert (refused.stdout, set(tmp_path.rglob("*"))) == ("", before)


def test_doctor_checks_the_install_without_making_a_home(tmp_path):
    checked = sdk("doctor", "--home", "hmoe", "--encoder", "tiny.onnx")
    assert f"There is no device home at {tmp_path / 'hmoe'}." in checked.stderr
    assert "passes the probe" in checked.stdout
    assert not (tmp_path / "hmoe").exists()


def test_a_participant_makes_no_home(tmp_path):
    refused = CliRunner().invoke(exporter.cli.main, ["federate", "--home", "hmoe"])
    assert "There is no device home" in refused.stderr
    assert not (tmp_path / "hmoe").exists()


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (sdk, "learn tree --encoder tiny.onnx"),
        (sdk, "predict tree --encoder tiny.onnx"),
        (sdk, "embed tree --encoder tiny.onnx"),
        (sdk, "switch-encoder tiny.onnx"),
        (sdk, "configure --no-keep-pictures"),
        (sdk, "configure --picture-cap-mb 0"),
        (operator, "enroll till --yes"),
        (operator, "rollout stage tiny.onnx"),
        (operator, "rounds start --yes"),
        (operator, "mosquitto -o mosquitto"),
    ],
)
def test_a_command_that_makes_a_home_says_so_once(run, words, tmp_path):
    made = run(*words.split(), "--home", "new")
    assert f"home at {tmp_path / 'new'} yet, so this makes a new one." in made.stderr
    assert "There is no" not in run("classes", "--home", "new").stderr


@pytest.mark.parametrize("run", [sdk, operator])
def test_an_empty_folder_or_a_variable_may_name_a_new_home(run, tmp_path, monkeypatch):
    (tmp_path / "volume" / "lost+found").mkdir(parents=True)
    ready = run("classes", "--json", "--home", "volume")
    for variable in ("EDGE_SDK_HOME", "BROKER_SERVER_HOME"):
        monkeypatch.setenv(variable, "named")
    for result in (ready, run("classes", "--json")):
        assert (result.stdout, "makes a new one" in result.stderr) == ("", True)


def test_the_default_home_is_made_without_a_word():
    status = sdk("status", "--json")
    assert (records(status)[0]["classes"], status.stderr) == (0, "")
    assert operator("classes", "--json").output == ""


def test_a_devices_home_is_not_taken_for_a_servers():
    sdk("learn", "tree", "--encoder", "tiny.onnx", "--home", "device")
    operator("rollout", "stage", "tiny.onnx", "--home", "server")
    assert "no server home" in operator("classes", "--home", "device", expect=1).stderr
    assert "no device home" in sdk("classes", "--home", "server", expect=1).stderr


def test_an_operator_who_names_the_database_needs_no_home(tmp_path, monkeypatch):
    monkeypatch.setenv("BROKER_SERVER_DATABASE", f"sqlite:///{tmp_path / 'fleet.db'}")
    assert "makes a new one" in operator("classes", "--home", "laptop").stderr
