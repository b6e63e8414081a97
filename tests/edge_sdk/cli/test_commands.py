import os
import subprocess
import sys

import numpy as np
import pytest

from tests.commands import operator, records, save_pictures, sdk


@pytest.fixture
def run(tmp_path, tiny_encoder, monkeypatch):
    """Calls a command on a home that knows cat and 猫 from folders of the same names."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EDGE_SDK_HOME", str(tmp_path / "home"))
    save_pictures(tmp_path / "set" / "cat", 0, range(3))
    save_pictures(tmp_path / "set" / "猫" / "nested", 1, range(2))
    sdk("learn", "set", "--encoder", tiny_encoder)
    return sdk


def test_subfolders_are_classes_and_teaching_twice_counts_once(run):
    assert "3 taught before" in run("learn", "set").stdout
    assert records(run("classes", "--json")) == [
        {"label": "cat", "count": 3, "local_count": 3, "details": {}, "retired": False},
        {"label": "猫", "count": 2, "local_count": 2, "details": {}, "retired": False},
    ]


def test_predict_and_embed_print_one_object_a_line(run):
    answers = records(run("predict", "set", "--json"))
    assert [answer["label"] for answer in answers] == ["cat"] * 3 + ["猫"] * 2
    assert list(answers[0])[:4] == ["path", "label", "score", "candidates"]
    assert list(answers[0]["candidates"][0])[:3] == ["label", "probability", "distance"]
    (whole,), (part,) = (
        records(run("embed", "set/cat/0.png", "--json", *region))
        for region in ([], ["--region", "0,0,20,20"])
    )
    assert whole["path"] == "set/cat/0.png"
    assert np.linalg.norm(whole["vector"]) == pytest.approx(1)
    assert whole["vector"] != part["vector"]


def test_explain_leads_to_the_culprit(run):
    run("learn", "--class", "cat", "set/猫/nested/0.png")
    culprit = records(run("examples", "--class", "cat", "--json"))[-1]
    assert culprit["source"].endswith("nested/0.png")
    assert culprit["id"] in run("predict", "set/猫/nested/1.png", "--explain").stdout
    assert records(run("forget", "--example", culprit["id"], "--json")) == [{"forgotten": 1}]
    assert "Forgot 3 examples" in run("forget", "--class", "cat").stdout


def test_a_broken_image_is_reported_and_nothing_usable_is_exit_1(run, tmp_path):
    (tmp_path / "set" / "cat" / "broken.jpg").write_text("no")
    (tmp_path / "empty").mkdir()
    assert "broken.jpg" in run("learn", "--class", "cat", "set/cat").stderr
    answered = run("predict", "set/cat", "--json")
    assert (len(records(answered)), "broken.jpg" in answered.stderr) == (3, True)
    for words in (["learn", "--class", "x"], ["predict"], ["embed"]):
        for path in ("set/cat/broken.jpg", "missing.jpg", "empty"):
            assert path in run(*words, path, expect=1).stderr
    assert "--class" in run("learn", "set/cat", expect=1).stderr


@pytest.mark.parametrize(
    "words",
    [
        ["learn"],
        ["status", "--home", ""],
        ["forget"],
        ["forget", "--class", "a", "--example", "b"],
        ["predict", "x", "--threshold", "2"],
        ["predict", "x", "--region", "1,2,3"],
        ["embed", "x", "--provider-option", "novalue"],
    ],
)
def test_a_wrong_call_is_exit_2(run, words):
    assert "Usage" in run(*words, expect=2).stderr


def test_labels_and_names_cannot_drive_the_terminal(run, tmp_path):
    folder = save_pictures(tmp_path / os.fsdecode(b"caf\xe9 \x1b[31m"), 2, range(2))
    label = "\x1b]0;owned\x07\nx"
    shown = run("learn", "--class", label, folder).output
    for words in (["classes"], ["examples"], ["predict", folder, "--explain"]):
        shown += run(*words).output
    assert "\\x1b]0;owned\\x07\\nx" in shown
    assert not set("\x1b\x07") & set(shown)
    assert records(run("predict", folder, "--json"))[0]["label"] == label


@pytest.mark.parametrize("text", ["[bold]x[/]", "[/oops]", ":cat:"])
def test_users_text_is_not_read_as_markup(run, text):
    assert f"Learned {text} from" in run("learn", "--class", text, "set/cat").stdout
    assert text in run("classes").stdout
    assert f": {text} (score" in run("predict", "set/cat/0.png").stdout
    assert text in run("predict", text, expect=1).stderr
    assert text in run("predict", "set", "--threshold", text, expect=2).stderr
    assert text in run(text, expect=2).stderr


def test_settings_stay_and_status_reports(run):
    run("configure", "--classifier", "euclidean", "--no-share-spread")
    assert records(run("configure", "--json")) == [
        {
            "share_spread": False,
            "share_sketches": True,
            "share_counts": False,
            "keep_pictures": True,
            "picture_cap_mb": 1000,
            "precision": "auto",
            "inbox": False,
            "threshold": "auto",
            "min_probability": "auto",
            "classifier": "euclidean",
        }
    ]
    (status,) = records(run("status", "--json"))
    assert (status["classes"], status["examples"], status["queued"], status["fleet"]) == (
        2,
        5,
        2,
        None,
    )
    assert "never" in run("status").stdout


def test_a_pack_goes_through_a_file(run, tmp_path, tiny_encoder):
    run("pack", "--output", "a.pack")
    for new in (2, 0):
        (unpacked,) = records(run("unpack", "a.pack", "--home", "other", "--json"))
        assert unpacked["classes"] == new
    answer = run("predict", "set/cat/0.png", "--home", "other", "--encoder", tiny_encoder)
    assert ": cat" in answer.stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_join_reads_a_url_as_editors_save_it(run, monkeypatch, encoding):
    monkeypatch.setattr("edge_sdk.Device.sync", lambda *_, **__: None)
    run("join", "-", stdin="mqtt://till:pw@127.0.0.1:1/shops\r\n\r\n".encode(encoding))
    assert records(run("status", "--json"))[0]["fleet"] == "mqtt://till@127.0.0.1:1/shops"


def test_with_an_encoder_no_socket_opens_and_nothing_heavy_loads(run):
    program = """if True:
        import os, sys
        sys.addaudithook(lambda event, _: event.startswith("socket.") and os._exit(3))
        from edge_sdk.cli import main
        for words in (["learn", "--class", "new", "set/cat"], ["predict", "set"]):
            main(words, standalone_mode=False)
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
        heavy = {"torch", "onnx", "paho", "tqdm", "asyncio", "sqlalchemy", "rich", "pydantic"}
        heavy |= {"click", "edge_sdk.cli.watch"}
        assert not heavy & set(sys.modules), heavy & set(sys.modules)
    """
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr


def test_a_console_that_lacks_a_labels_letters_gets_escapes(run):
    command = [sys.executable, "-m", "edge_sdk", "classes"]
    shown = subprocess.check_output(command, env={**os.environ, "PYTHONIOENCODING": "cp1252"})
    assert rb"\u732b" in shown


def test_a_pack_is_not_written_where_a_stick_should_be(run, tmp_path):
    assert "no folder" in run("pack", "--output", "media/stick/a.pack", expect=1).stderr
    assert not (tmp_path / "media").exists()


def test_a_damaged_membership_can_be_left(run, tmp_path):
    (tmp_path / "home" / "fleet.json").write_text("")
    assert "fleet.json" in run("status", expect=1).stderr
    run("leave")
    run("status")


def test_an_empty_folder_beside_images_is_named(run, tmp_path):
    (tmp_path / "empty").mkdir()
    answered = run("predict", "set/cat", "empty", "--json")
    assert len(records(answered)) == 3
    assert "There are no images in empty." in answered.stderr


@pytest.mark.parametrize("call", [(sdk,), (operator,), (operator, "rollout"), (operator, "rounds")])
def test_the_list_of_commands_cuts_no_summary_short(call):
    program, *words = call
    assert "..." not in program(*words, "--help").stdout.partition("Commands:")[2]
