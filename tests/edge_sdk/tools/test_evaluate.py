import base64
import io
import json
import os
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from edge_sdk import Device
from edge_sdk.cli import main
from edge_sdk.recognition.cuts import Cuts
from edge_sdk.tools.evaluation import Confusion, Evaluation, Outcome, Tally
from edge_sdk.tools.report.matrix import MAX_MATRIX_CLASSES, matrix_labels
from edge_sdk.tools.report.page import MAX_THUMBNAILS, render_report
from tests.browsers import Page as Browser, chromium
from tests.commands import records, sdk
from tests.encoders import picture, write_tiny_encoder

HOSTILE = '"><img src=x onerror=alert(1)><script>&amp;'


class Page(HTMLParser):
    def __init__(self, content):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(content.decode())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def values(self, attribute):
        return [attrs[attribute] for _, attrs in self.tags if attribute in attrs]


def save(folder, kind, shots):
    folder.mkdir(parents=True, exist_ok=True)
    for shot in shots:
        Image.fromarray(picture(kind, shot)).save(folder / f"{kind}-{shot}.png")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    encoder = write_tiny_encoder(folder / "tiny.onnx", dimensions=128)
    with Device.open(folder / "home", encoder=encoder) as device:
        for kind, label in enumerate(("cat", "dog", HOSTILE)):
            device.learn(label, [picture(kind, shot) for shot in range(5)])
    return folder / "home"


@pytest.fixture
def photos(tmp_path):
    """Among the cats are two dogs and a stranger, and nobody has taught foxes."""
    folder = tmp_path / "test"
    save(folder / "cat", 0, range(10, 15))
    save(folder / "cat", 1, range(20, 22))
    save(folder / "cat", 7, [0])
    save(folder / "dog", 1, range(10, 12))
    save(folder / "fox", 8, range(3))
    return folder


def run(home, *arguments):
    return CliRunner().invoke(main, ["evaluate", "--home", str(home), *map(str, arguments)])


def test_json_counts_right_wrong_unknown_and_untaught_apart(home, photos):
    result = run(home, photos, "--json")
    assert json.loads(result.stdout) == {
        "threshold": 0.5,
        "min_probability": 0.5,
        "precision": pytest.approx(7 / 9),
        "images": 10,
        "accuracy": 0.7,
        "accuracy_at_threshold_0": pytest.approx(0.75, abs=0.051),
        "unknown_rate": 0.1,
        "untaught_images": 3,
        "untaught_unknown_rate": 1.0,
        "before": None,
        "classes": [
            {
                "label": "cat",
                "taught": True,
                "accuracy": 5 / 8,
                "right": 5,
                "wrong": 2,
                "unknown": 1,
                "unsure": 0,
            },
            {
                "label": "dog",
                "taught": True,
                "accuracy": 1.0,
                "right": 2,
                "wrong": 0,
                "unknown": 0,
                "unsure": 0,
            },
            {
                "label": "fox",
                "taught": False,
                "accuracy": None,
                "right": 0,
                "wrong": 0,
                "unknown": 3,
                "unsure": 0,
            },
        ],
        "confusions": [{"truth": "cat", "predicted": "dog", "count": 2}],
        "skipped": [],
    }
    assert "has no class 'fox'" in result.stderr
    assert "flatters" not in result.stderr


def test_text_has_classes_confusions_and_totals(home, photos):
    lines = [" ".join(line.split()) for line in run(home, photos).stdout.splitlines()]
    assert {
        "cat 62.5% 5 2 1 0",
        "fox untaught 0 0 3 0",
        "cat dog 2",
        "accuracy 70.0% of 10 images",
        "unknown or unsure 10.0% at threshold 0.5 and least probability 0.5",
        "untaught classes 100.0% refused, of 3 images",
    } <= set(lines)


def test_threshold_zero_never_says_unknown(home, photos):
    record = json.loads(run(home, photos, "--json", "--threshold", 0).stdout)
    assert (record["unknown_rate"], record["untaught_unknown_rate"]) == (0, 0)


def test_region_is_what_gets_evaluated(home, tmp_path):
    (tmp_path / "cat").mkdir()
    wide = Image.new("RGB", (256, 64))
    wide.paste(Image.fromarray(picture(0, 9)))
    wide.save(tmp_path / "cat" / "wide.png")
    assert json.loads(run(home, tmp_path, "--json").stdout)["accuracy"] == 0
    assert (
        json.loads(run(home, tmp_path, "--json", "--region", "0,0,64,64").stdout)["accuracy"] == 1
    )


def test_evaluating_on_taught_images_earns_a_warning(home, tmp_path):
    save(tmp_path / "cat", 0, range(3, 8))
    assert "was taught 2 of these images" in run(home, tmp_path).stderr


def test_broken_image_is_named_and_the_rest_are_evaluated(home, photos, tmp_path):
    (photos / "dog" / "broken.jpg").write_bytes(b"")
    result = run(home, photos, "--json", "--report", tmp_path / "report.html")
    record = json.loads(result.stdout)
    assert (result.exit_code, record["images"]) == (0, 10)
    assert record["skipped"][0]["path"].endswith("broken.jpg")
    assert "broken.jpg" in Page((tmp_path / "report.html").read_bytes()).texts


def test_nothing_to_evaluate_is_explained(home, photos, tmp_path):
    (tmp_path / "new-home").mkdir()
    (tmp_path / "bad" / "cat").mkdir(parents=True)
    (tmp_path / "bad" / "cat" / "broken.jpg").write_bytes(b"")
    for result, message in (
        (run(home, tmp_path / "bad"), "No image in"),
        (run(home, photos / "cat"), "Each class needs a subfolder"),
        (run(home, tmp_path / "missing"), "Cannot list"),
        (run(tmp_path / "new-home", photos), "knows no class yet"),
    ):
        assert (result.exit_code, result.stdout) == (1, "")
        assert message in result.stderr


def test_figures_are_printed_even_if_the_report_cannot_be_written(home, photos):
    result = run(home, photos, "--report", photos / "cat" / "0-10.png" / "report.html")
    assert result.exit_code == 1
    assert "70.0%" in result.stdout


def test_report_is_self_contained_and_shows_each_mistake(home, photos, tmp_path):
    assert run(home, photos, "--report", tmp_path / "report.html").exit_code == 0
    page = Page((tmp_path / "report.html").read_bytes())
    assert "70.0%" in page.texts
    assert {"cat as dog: 2 of 8", "fox as unknown: 3 of 3"} <= set(page.values("title"))
    assert sorted(page.values("alt")) == ["1-20.png", "1-21.png", "7-0.png"]
    assert page.values("href") == []
    for source in page.values("src"):
        content = base64.b64decode(source.removeprefix("data:image/jpeg;base64,"))
        assert Image.open(io.BytesIO(content)).size == (64, 64)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such file names")
def test_labels_and_file_names_that_look_like_html_stay_text(home, tmp_path):
    folder = tmp_path / f"set{HOSTILE}"
    save(folder / HOSTILE, 0, [9])
    save(folder / "cat", 2, [9])
    (folder / "cat" / "2-9.png").rename(folder / "cat" / (HOSTILE + os.fsdecode(b"\xff\x1b.png")))
    assert run(home, folder, "--report", tmp_path / "report.html").exit_code == 0
    page = Page((tmp_path / "report.html").read_bytes())
    assert HOSTILE in page.texts
    assert HOSTILE + r"\udcff\x1b.png" in page.values("alt")
    assert "script" not in {tag for tag, _ in page.tags}
    assert page.values("onerror") == []


def outcome(truth, best, score=0.9, *, taught=True):
    return Outcome(Path(f"{truth}.jpg"), truth, taught, best, 0.8, score)


def test_class_named_unknown_is_not_the_unknown_answer():
    outcomes = [outcome("unknown", "unknown"), outcome("unknown", "unknown", 0.1)]
    evaluation = Evaluation([*outcomes, outcome("cat", "unknown")], Cuts())
    assert evaluation.by_class == {"cat": Tally(0, 1, 0), "unknown": Tally(1, 0, 1)}
    assert evaluation.confusions == [Confusion("cat", "unknown", 1)]


@pytest.mark.parametrize(
    "only",
    [outcome("cat", "cat"), outcome("fox", "cat", 0.1, taught=False)],
    ids=["right", "untaught"],
)
def test_report_without_mistakes(only):
    page = Page(render_report(Evaluation([only], Cuts()), folder=Path(), encoder="tiny"))
    assert {"100.0%", "No class was taken for another."} <= set(page.texts)


def test_report_on_a_thousand_classes_keeps_to_the_most_confused():
    outcomes = [outcome(str(kind), str(kind)) for kind in range(1000)]
    outcomes += [outcome("999", "998")] * (MAX_THUMBNAILS + 1) + [outcome("500", "absent")]
    evaluation = Evaluation(outcomes, Cuts())
    truths, answers = matrix_labels(evaluation)
    assert len(answers) == MAX_MATRIX_CLASSES
    assert answers == [*truths, "absent"]
    assert {"500", "998", "999"} <= set(truths)
    page = Page(render_report(evaluation, folder=Path(), encoder="tiny"))
    assert page.texts.count("The file can no longer be read.") == MAX_THUMBNAILS
    assert "500.jpg" in page.texts


def test_the_report_suggests_the_cuts_that_tune_finds(home, photos, tmp_path):
    for kind, label in enumerate(("cat", "dog")):
        save(photos / label, kind, range(30, 50))
    run(home, photos, "--report", tmp_path / "report.html")
    texts = Page((tmp_path / "report.html").read_bytes()).texts
    (found,) = records(sdk("tune", photos, "--no-sizes", "--json", "--home", home))
    assert found["reached"]
    cuts = "--threshold {threshold:g} --min-probability {min_probability:g}".format(**found)
    assert f"edge-sdk configure {cuts}" in texts
    at = texts.index("0.5 (in use)")
    assert texts[at + 1 : at + 5] == ["94.0%", "4.0%", "2.0%", "100.0%"]


def test_a_browser_shows_every_mistake_of_the_worst_class_on_a_phone_too(tmp_path):
    worst, long = "two  spaces", "a-long-name-" * 6
    names = [f"{worst}/{long}{shot}.png" for shot in range(9)]
    (tmp_path / worst).mkdir()
    for name in names:
        Image.fromarray(picture(0, 0)).save(tmp_path / name)
    outcomes = [replace(outcome(worst, "class 0", 0.6), path=tmp_path / name) for name in names]
    for kind in range(60):
        outcomes += [outcome(f"class {kind}", f"class {best}") for best in (kind, kind + 1)]
    outcomes += [outcome("class 0", "class 0", 0.99)] * 20
    report = render_report(Evaluation(outcomes, Cuts()), folder=tmp_path, encoder="tiny")
    (tmp_path / "report.html").write_bytes(report)
    with chromium() as driver:
        page = Browser(driver)
        driver.get((tmp_path / "report.html").as_uri())
        assert page.texts("details[open] summary") == [f"{worst}: 9 of 9"]
        assert page.texts("details[open] figure:has(img) .file") == names
        page.shows("Suggested", "th")
        page.assert_fits_a_phone()
        with page.on_a_phone():
            name = page.find("details[open] .file")
            assert name.get_property("scrollWidth") <= name.get_property("clientWidth")
            assert page.find(".matrix td[title]").size["width"] >= 24
