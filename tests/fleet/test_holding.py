"""A held lesson works on its device, and nothing of it leaves until it is shared."""

import pytest

from edge_sdk import ImageError, InputError
from edge_sdk.protocol.pack import read_pack
from tests.commands import counts, records, save_pictures, sdk, teach
from tests.encoders import picture
from tests.fleets import settle
from tests.items import item, items
from tests.scenes import teach_trays, tray, write_voc


def test_nothing_held_leaves_by_sync_or_by_pack_until_it_is_shared(
    site, member_with_patches, tmp_path
):
    teacher = member_with_patches(site, "teacher")
    cat = teach(teacher, "cat", 0, range(70), hold=True, by=" day shift ", note="")
    teacher.learn("gasket", items(range(4)), good=True, hold=True)
    frames = teacher.learn_boxes(*tray(0, labels=["red"]), hold=True)
    teacher.sync()
    teacher.pack(tmp_path / "all.pack")
    assert not read_pack(tmp_path / "all.pack").items
    assert records(site.run("lessons", "--json")) == []
    assert (teacher.status().held, teacher.status().queued, counts(teacher)["cat"]) == (4, 0, 70)

    shared = teacher.share([cat.lesson, frames.classes[0].lesson])
    assert [one.label for one in shared] == ["cat", "red", None]
    teacher.sync()
    listed = records(site.run("lessons", "--json"))
    assert {(one["id"], one["label"], one["count"], one["by"], one["note"]) for one in listed} == {
        (cat.lesson, "cat", 70, "day shift", None),
        (frames.classes[0].lesson, "red", 4, None, None),
        (frames.lesson, None, 1, None, None),
    }
    assert [one.state for one in teacher.lessons()] == ["shared", "held", "shared", "shared"]


def test_forgetting_a_held_lesson_gives_back_the_answers_and_the_fleet_never_changed(site, member):
    teacher, pupil = member(site, "teacher"), member(site, "pupil")
    for kind, label in enumerate(["cat", "dog"]):
        teach(teacher, label, kind, range(4))
    settle(teacher, pupil)
    before = [one.predict(picture(1, 99)) for one in (teacher, pupil)]
    held = teach(teacher, "cat", 1, range(2, 8), hold=True)
    dog = teacher.lessons()[1].id
    assert [one.reason.partition(",")[0] for one in held.skipped] == [
        f"it is taught as 'dog' in lesson {dog}"
    ] * 2
    with pytest.raises(ImageError, match="changes no other"):
        teach(teacher, "owl", 1, [0], hold=True)
    assert [one.kind for one in teach(teacher, "cat", 1, [7]).warnings] == ["held"]
    moved = teacher.move_example(held.example_ids[0], "owl")
    settle(teacher, pupil)
    assert pupil.predict(picture(1, 99)) == before[1]
    assert teacher.forget_lesson(held.lesson) == 3
    teacher.forget_example(moved)
    settle(teacher, pupil)
    assert [one.predict(picture(1, 99)) for one in (teacher, pupil)] == before
    assert (teacher.status().held, teacher.share()) == (0, [])


def test_small_lessons_are_pooled_only_with_their_like(open_device):
    device = open_device()
    plain = [teach(device, "cat", 0, [n]).lesson for n in range(10)]
    others = [
        teach(device, "cat", 0, [20 + n], **how).lesson
        for n, how in enumerate([{"hold": True}, {"by": "x"}, {}])
    ]
    assert (len(set(plain)), len({*plain, *others})) == (9, 12)
    assert [one.id for one in device.lessons() if one.state == "held"] == others[:1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda device: device.share(["cat"]), "not a lesson's id"),
        (lambda device: device.share(7), "a list of lessons"),
        (lambda device: device.forget_lesson("0" * 16), "no lesson 0000"),
        (lambda device: teach(device, "cat", 0, [1], note="x" * 201), "note has 201 characters"),
        (lambda device: teach(device, "cat", 0, [1], by=3), "name is text"),
        (lambda device: teach(device, "cat", 0, [1], hold="no"), "hold"),
    ],
)
def test_bad_arguments_change_nothing(open_device, call, message):
    teach(device := open_device(), "cat", 0, [0], hold=True)
    with pytest.raises(InputError, match=message):
        call(device)
    assert [(one.count, one.state) for one in device.lessons()] == [(1, "held")]


def test_evaluate_shows_each_class_before_and_after(open_device, tmp_path):
    home = ("--home", (device := open_device()).status().home)
    for kind, label in enumerate(["cat", "dog", "owl"]):
        save_pictures(tmp_path / "test" / label, kind, range(50, 54))
    teach(device, "cat", 0, range(4), hold=True)
    assert records(sdk("evaluate", tmp_path / "test", "--json", *home))[0]["before"] is None
    device.share()
    teach(device, "dog", 1, range(4))
    (plain,) = records(sdk("evaluate", tmp_path / "test", "--json", *home))
    folder = save_pictures(tmp_path / "owls", 2, range(4))
    (learned,) = records(sdk("learn", "--class", "owl", folder, "--hold", "--json", *home))
    (tried,) = records(sdk("evaluate", tmp_path / "test", "--json", *home))
    assert {**tried["before"], "before": None} == plain
    assert {
        one["label"]: (one["accuracy_before"], one["accuracy"]) for one in tried["classes"]
    } == {
        "cat": (1, 1),
        "dog": (1, 1),
        "owl": (None, 1),
    }
    assert device.figures() == []
    assert learned["lesson"] in sdk("lessons", *home).stdout
    assert "Forgot 4 examples" in sdk("forget", "--lesson", learned["lesson"], *home).stdout

    teach(device, "cat", 2, range(4), hold=True)
    shown = " ".join(sdk("evaluate", tmp_path / "test", *home).stdout.split())
    assert "untaught classes 0.0% refused, of 4 images refused before 100.0% of 4" in shown


def test_evaluate_shows_finding_and_inspection_before_and_after(open_finder, tmp_path):
    home = ("--home", (device := open_finder()).status().home)
    teach_trays(device, tmp_path / "a", range(3), labels=["red"])
    device.learn("gasket", items(range(6)), good=True)
    boxes = "evaluate", "--boxes", write_voc(tmp_path / "test", {"0": tray(50)}), *home
    (tmp_path / "bad").mkdir()
    item(100, hole=True).save(tmp_path / "bad" / "0.png")
    damage = "evaluate", "--class", "gasket", "--bad", tmp_path / "bad", *home
    plain = [records(sdk(*words, "--json"))[0] for words in (boxes, damage)]
    device.learn_boxes(write_voc(tmp_path / "b", {f"{n}": tray(n) for n in range(3, 6)}), hold=True)
    device.learn("gasket", [item(n, hole=True) for n in range(100, 103)], good=True, hold=True)
    for words, was in zip((boxes, damage), plain, strict=True):
        (now,) = records(sdk(*words, "--json"))
        assert {**now["before"], "before": None} == was != {**now, "before": None}
        assert "Before the held lessons" in sdk(*words).stdout
