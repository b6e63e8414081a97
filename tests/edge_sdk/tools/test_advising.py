"""Unsure answers, `tune` and `review`, on classes that overlap as products on a shelf do."""

import numpy as np
import pytest
from PIL import Image

from edge_sdk import Device
from edge_sdk.recognition.cuts import Cuts
from edge_sdk.tools.review import review
from edge_sdk.tools.tuning import tune
from tests.commands import records, save_pictures, sdk, teach
from tests.encoders import picture

KINDS = 18


def product(kind, shot):
    """Three kinds at a time look much alike, and each shot has some clutter of its own."""
    mixture = 0.5 * picture(100 + kind // 3, 0) + 0.17 * picture(kind, 0)
    return (mixture + 0.33 * picture(1000 + 100 * kind + shot, 0)).astype(np.uint8)


def stock(device, kinds=range(KINDS), shots=range(8)):
    for kind in kinds:
        device.learn(f"item {kind}", [product(kind, shot) for shot in shots])
    return device


def answers(device, kinds=range(KINDS), shots=range(50, 80), **cuts):
    return [(f"item {k}", device.predict(product(k, s), **cuts)) for k in kinds for s in shots]


def precision(said):
    return np.mean([truth == one.label for truth, one in said if one.label])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("products")
    for kind in range(KINDS):
        (root / f"item {kind}").mkdir()
        for shot in range(20, 45):
            Image.fromarray(product(kind, shot)).save(root / f"item {kind}" / f"{shot}.png")
    return root


@pytest.fixture
def shop(open_device):
    return stock(open_device())


@pytest.fixture
def run(tmp_path):
    return lambda *words, **options: sdk(*words, "--home", tmp_path / "home", **options)


def test_by_default_a_class_is_named_only_if_it_is_likelier_right_than_wrong(shop, run, folder):
    said, always = answers(shop), answers(shop, threshold=0)
    for _, one in said:
        reason = "unsure" if one.candidates[0].probability < 0.5 else None
        assert one.reason == ("unknown" if one.score < 0.5 else reason)
        assert (one.label is None, len(one.candidates)) == (one.reason is not None, 5)
    assert any(one.reason == "unsure" for _, one in said)
    assert all(one.label for _, one in always)
    assert precision(said) > precision(always)
    assert not any(one.label for _, one in answers(shop, [0], threshold=0, min_probability=1))
    assert ": unsure (item " in run("predict", folder / "item 0", "--min-probability", 1).stdout


def test_a_home_stores_its_cuts_and_a_threshold_of_0_still_names_a_class(shop, run):
    run("configure", "--min-probability", "1")
    assert not any(one.label for _, one in answers(shop, [0]))
    assert all(one.label for _, one in answers(shop, [0], threshold=0))
    run("configure", "--min-probability", "auto", "--threshold", "0")
    assert all(one.label for _, one in answers(shop))
    assert "neither a number from 0 to 1" in run("configure", "--threshold", "nan", expect=2).stderr


def test_a_device_that_taught_nothing_scores_look_alikes_lower_than_their_fit(
    open_device, tmp_path
):
    stock(open_device("teacher"), [k for k in range(KINDS) if k % 3]).pack(tmp_path / "a.pack")
    (device := open_device()).unpack(tmp_path / "a.pack")
    lowered = []
    for kind in range(KINDS):
        for shot in range(50, 60):
            said = device.predict(product(kind, shot), threshold=0)
            alone = device.predict(product(kind, shot), labels=[said.label])
            assert said.score <= alone.score
            lowered.append(alone.score - said.score)
    by_kind = np.reshape(lowered, (-1, 3, 10)).mean(axis=(0, 2))
    assert by_kind[0] > max(by_kind[1:]) > 0


@pytest.mark.parametrize("right", [0.85, 0.95])
def test_tuned_cuts_hold_on_pictures_that_tune_did_not_see(shop, run, folder, right):
    (found,) = records(run("tune", folder, "--right", right, "--apply", "--json"))
    assert (found["reached"], found["sizes"], found["trials"]) == (True, [], 25 * KINDS)
    assert shop.status().min_probability == found["min_probability"]
    said = answers(shop)
    assert precision(said) == pytest.approx(right, abs=0.05)
    assert np.mean([bool(one.label) for _, one in said]) == pytest.approx(
        found["answered"], abs=0.1
    )


def test_tuning_to_keep_trades_right_answers_for_refused_look_alikes(shop, folder):
    most, fewer = (tune(shop, folder, keep=share) for share in (0.95, 0.8))
    assert 0.95 <= most.figures.kept < 0.97
    assert fewer.figures.refused > most.figures.refused + 0.1


def test_leaving_examples_out_is_about_as_hard_as_new_pictures(shop, run):
    found = tune(shop, right=0.9)
    assert (found.trials, found.warnings) == (8 * KINDS, ())
    unseen = np.mean([bool(one.label) for _, one in answers(shop)])
    assert found.present_figures.answered == pytest.approx(unseen, abs=0.1)
    assert precision(answers(shop, **found.cuts._asdict())) > 0.88
    assert "To use them: edge-sdk configure --threshold" in run("tune").stdout
    assert (shop.status().threshold, shop.status().min_probability) == Cuts()


def kinds_of(found):
    return {warning.kind for warning in found.warnings}


def test_tune_warns_of_evidence_that_is_too_little_too_alike_or_no_test(open_device, tmp_path):
    few = stock(open_device("few"), range(3), range(3))
    assert kinds_of(tune(few)) == {"few-trials"}
    few.pack(tmp_path / "a.pack")
    (listener := open_device("listener")).unpack(tmp_path / "a.pack")
    found = tune(listener)
    assert (found.cuts, found.figures.answered, kinds_of(found)) == (
        (0.5, 0.9),
        None,
        {"few-trials"},
    )
    filmed = open_device("filmed")
    for kind in range(3):
        teach(filmed, str(kind), kind, range(40))
    assert kinds_of(tune(filmed)) == {"alike-trials"}
    save_pictures(tmp_path / "test" / "0", 0, range(35, 45))
    save_pictures(tmp_path / "test" / "fox", 9, [0])
    assert kinds_of(tune(filmed, tmp_path / "test")) >= {"taught-images", "untaught-images"}


def test_a_share_that_no_cuts_reach_stores_nothing(shop, run, folder, tmp_path):
    (tmp_path / "swapped").mkdir()
    (tmp_path / "swapped" / "item 9").symlink_to(folder / "item 0")
    said = run("tune", tmp_path / "swapped", "--apply", expect=1)
    assert "No cuts reach 95.0%" in said.stderr
    assert shop.configure().min_probability == "auto"


@pytest.mark.slow
def test_tune_tries_a_larger_size_and_its_command_switches(default_encoder, run, tmp_path):
    with Device.open(tmp_path / "home", size=112, threads=1) as device:
        device.configure(precision="int8")
        for kind in range(2):
            teach(device, str(kind), kind, range(3))
    present, larger = records(run("tune", "--size", 140, "--json"))[0]["sizes"]
    assert (present["size"], present["command"], present["accuracy"]) == (112, None, 1)
    assert (larger["accuracy"], larger["latency_ms"] > 0) == (1, True)
    assert "Now using" in run(*larger["command"].split()[1:]).stdout
    assert records(run("tune", "--no-sizes", "--json"))[0]["sizes"] == []


def test_review_puts_a_wrong_label_first_and_its_command_mends_it(shop, run):
    (wrong,) = shop.learn("item 0", product(9, 30)).example_ids
    first = records(run("review", "--json"))[0]
    assert (first["kind"], first["label"], first["example_ids"]) == (
        "mislabelled",
        "item 0",
        [wrong],
    )
    assert f"`edge-sdk move {wrong} --class '{first['other']}'`" in run("review").stdout
    run("move", wrong, "--class", first["other"])
    assert all(one.label != "item 0" for one in review(shop) if one.kind == "mislabelled")


def test_review_names_confused_pairs_few_and_similar_photos_and_typos(open_device, tmp_path, run):
    device = stock(open_device(), range(0, KINDS, 3))
    device.learn("banana", [product(30, shot) for shot in range(8)])
    device.learn("bananna", [product(30, shot) for shot in range(8, 14)])
    device.learn("lone", product(40, 0))
    teach(device, "filmed", 50, range(10))
    found = {(one.kind, one.label): one for one in review(device)}
    assert found["confused", "bananna"].other == found["typo", "bananna"].other == "banana"
    assert (found["few-photos", "lone"].photos, found["similar-photos", "filmed"].photos) >= (4, 3)
    assert "`edge-sdk rename-class bananna banana`" in run("review", "--all").stdout
    device.pack(tmp_path / "a.pack")
    (listener := open_device("listener")).unpack(tmp_path / "a.pack")
    heard = {(one.kind, one.label) for one in review(listener)}
    assert heard >= {("confused", "bananna"), ("few-photos", "lone"), ("typo", "bananna")}


def test_photos_go_to_the_classes_that_are_crowded(open_device):
    device = stock(open_device(), [0, 1, 2, 3, 6, 9, 12, 15], range(5))
    advised = {one.label: one.photos for one in review(device, 6) if one.photos}
    assert sum(advised.values()) == 6
    assert sum(advised.get(f"item {kind}", 0) for kind in range(3)) >= 4


@pytest.mark.parametrize("classes", [0, 1])
def test_a_home_with_hardly_anything_is_reviewed_and_tuned_without_a_fault(
    open_device, run, classes
):
    stock(open_device(), range(classes), range(2))
    assert len(records(run("review", "--json"))) == classes
    said = run("tune", expect=1 - classes)
    assert ("too few pictures" if classes else "knows no class yet") in said.stderr


def test_cuts_that_answer_nothing_are_not_stored(open_device, tmp_path):
    device = stock(open_device(), range(3), range(2))
    words = "--right", "100%", "--no-sizes", "--apply", "--json"
    said = sdk("tune", *words, "--home", tmp_path / "home", expect=1)
    assert (records(said)[0]["reached"], device.configure().min_probability) == (False, "auto")


def test_review_finds_a_whole_lesson_of_something_untaught(open_device, tmp_path):
    teach(device := open_device(), "cat", 0, range(8))
    teach(device, "dog", 1, range(8))
    assert "apart" not in {one.kind for one in review(device)}
    wrong = teach(device, "cat", 2, range(6)).example_ids
    advice = review(device)[0]
    assert (advice.kind, advice.label, set(advice.example_ids)) == ("apart", "cat", set(wrong))
    assert wrong[0] in sdk("review", "--home", tmp_path / "home").stdout
