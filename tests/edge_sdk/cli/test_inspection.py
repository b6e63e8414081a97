"""`learn --good`, `inspect`, `calibrate` and `evaluate --good`, as commands."""

from html import escape

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image

from edge_sdk.tools.inspection_evaluation import auroc
from tests.commands import records, sdk
from tests.items import item, save_items, shows_the_hole

LABEL = "<b>red"


@pytest.fixture
def taught(tmp_path, monkeypatch, open_finder):
    open_finder()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EDGE_SDK_HOME", str(tmp_path / "home"))
    save_items(tmp_path / "test" / "good", range(200, 210))
    save_items(tmp_path / "test" / "hole", range(100, 104), hole=True)
    good = save_items(tmp_path / "good", range(12))
    return sdk("learn", "--class", LABEL, "--good", good, "--false-rejects", "2%")


def test_teach_inspect_and_draw(taught):
    assert "not 2%. Teach 37 more" in taught.stderr and "not 5%" not in taught.stderr
    said = sdk("inspect", "test/hole", "good/0.png", "--json", "--draw", "drawn")
    bad, *_, good = records(said)
    assert list(bad)[:6] == ["path", "label", "verdict", "score", "threshold", "regions"]
    assert (bad["verdict"], good["verdict"], said.stderr.count("Teach 37 more")) == (
        "fail",
        "pass",
        1,
    )
    assert shows_the_hole(bad["regions"][0]["box"])

    def change(stem, **options):
        drawn = np.array(Image.open(f"drawn/{stem}-inspected.jpg"), int)[:192]
        return np.abs(drawn - item(stem, **options))[92:100, 88:104].mean()

    assert change(0) < 5 < 30 < change(100, hole=True)
    assert sdk("inspect", "good/0.png").stdout.startswith(f"good/0.png: {LABEL}: pass (score 0.")
    assert "yes" in sdk("examples").stdout


def test_each_zone_gets_a_verdict(taught):
    Image.fromarray(np.hstack([item(0), item(100, hole=True)])).save("two.png")
    zones = "--zone", "a=0,0,192,192", "--zone", "b=192,0,999,192"
    first, second = records(sdk("inspect", "two.png", *zones, "--json", "--draw", "."))
    assert [(one["zone"], one["verdict"]) for one in (first, second)] == [
        ("a", "pass"),
        ("b", "fail"),
    ]
    assert shows_the_hole(second["regions"][0]["box"], (192, 0))


def test_a_threshold_from_an_evaluation_can_be_stored(taught, tmp_path):
    words = "evaluate", "--class", LABEL, "--good", "test/good", "--bad", "test"
    (result,) = records(sdk(*words, "--json", "--report", "report.html"))
    assert (result["good"], result["bad"], result["auroc"], result["caught"]) == (10, 4, 1, 1)
    lax, *_, strict = result["choices"]
    assert lax["falsely_rejected"] == 0 < strict["falsely_rejected"]
    sdk("calibrate", "--class", LABEL, "--threshold", strict["threshold"])
    assert "falsely rejected" in sdk(*words, "--report", "report.html").stdout
    (result,) = records(sdk(*words, "--json"))
    page = (tmp_path / "report.html").read_text()
    assert (result["falsely_rejected"], page.count("<img")) == (
        strict["falsely_rejected"],
        len(result["mistakes"]),
    )
    assert (escape(LABEL) in page, LABEL in page, page.count("<polyline")) == (True, False, 2)
    (reset,) = records(sdk("calibrate", "--class", LABEL, "--reset", "--json"))
    assert "not 5%" in reset["warning"]
    assert "makes them no test" in sdk(*words[:4], "good", "--report", "report.html").stderr


def test_mistaken_flags_are_named(taught):
    for line, message in {
        "learn --good test": "needs --class",
        "learn --class a good --false-rejects 1%": "without --good",
        "inspect good --false-rejects 5": "Write 5% or 0.05",
        "inspect good --false-rejects 0.1 --threshold 1": "does not go with --threshold",
        "calibrate --class a": "Give either",
        "evaluate --good good": "--class with --good",
        "evaluate": "Give either a FOLDER",
        "watch 0 --find --inspect": "does not go with --find",
    }.items():
        assert message in sdk(*line.split(), expect=2).stderr
    sdk("learn", "--class", "plain", "test/good")
    assert (
        "--class plain --good PATH"
        in sdk("evaluate", "--class", "plain", "--bad", "test", expect=1).stderr
    )


@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=9)] * 2)
def test_auroc_is_the_share_of_pairs_in_order(good, bad):
    pairs = [(b > g) + (b == g) / 2 for g in good for b in bad]
    assert auroc(good, bad) == pytest.approx(np.mean(pairs))
