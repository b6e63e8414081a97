"""The operator suspends, resumes and withdraws lessons, and has some wait for approval."""

import shutil
from dataclasses import replace

import pytest

from edge_sdk import ImageError, InputError
from tests.commands import counts, eventually, operator, records, save_pictures, sdk, teach
from tests.encoders import picture
from tests.fleets import settle, sync
from tests.items import item, items
from tests.scenes import teach_trays, tray


def answers(*devices):
    shots = [picture(kind, 99) for kind in range(4)]
    return [[one.predict(shot, explain=True) for shot in shots] for one in devices]


def states(site, *filters):
    return {one["id"]: one["state"] for one in records(site.run("lessons", "--json", *filters))}


def test_undoing_a_bad_day_gives_back_every_bit_and_so_does_resuming(any_site, member):
    good, bad, pupil = fleet = [member(any_site, name) for name in ("good", "bad", "pupil")]
    for kind, label in enumerate("abc"):
        teach(good, label, kind, range(6))
    teach(bad, "a", 0, range(10, 14))
    settle(*fleet)
    before = answers(*fleet)
    day = [teach(bad, label, kind, range(20, 25)).lesson for label, kind in [("a", 1), ("d", 3)]]
    settle(*fleet)
    after = answers(*fleet)
    assert before != after

    assert "Nothing was changed" in any_site.run("suspend", *day, expect=1, stdin="n\n").stderr
    said = any_site.run("suspend", *day, "--yes")
    assert "10 examples of a (5), d (5), in 2 lessons from bad" in said.stderr
    sync(*fleet)
    assert answers(*fleet) == before
    assert (bad.status().suspended, bad.status().spares, len(bad.examples())) == (2, (), 14)
    assert [one.local_count for one in bad.classes()] == [4, 0, 0]
    assert [w.kind for w in teach(bad, "d", 3, range(20, 25)).warnings] == ["suspended"]
    with pytest.raises(InputError, match="broker-server resume"):
        bad.share(day)

    pupil.start_sync()
    any_site.run("resume", "--device", "bad", "--yes")
    eventually(lambda: "d" in counts(pupil))
    sync(*fleet)
    assert answers(*fleet) == after


def test_suspensions_outlast_a_restore_and_a_lost_database(site, member, tmp_path):
    teacher, pupil = member(site, "teacher"), member(site, "pupil")
    cat, dog = (teach(teacher, label, kind, range(3)).lesson for kind, label in enumerate("cd"))
    settle(teacher, pupil)
    site.run("suspend", dog, "--yes")
    site.run("backup", "--output", tmp_path / "backup")
    site.run("resume", dog, "--yes")
    site.run("suspend", cat, "--yes")
    sync(teacher, pupil)
    for backup in (tmp_path / "backup" / "merge.db", None):
        site.kill_server()
        site.lose_database()
        if backup:
            shutil.copy(backup, site.home)
        site.start_server()
        settle(pupil, teacher)
        assert states(site) == {cat: "suspended", dog: "active"}
        assert site.counts() == counts(teacher) == counts(pupil) == {"d": 3}
    site.run("resume", cat, "--yes")
    sync(pupil)
    assert counts(pupil) == {"c": 3, "d": 3}
    done = [one["action"] for one in records(site.run("history", "--json"))]
    assert done == ["enroll", "enroll", "suspend", "backup", "resume", "suspend", "resume"]


def test_pictures_that_a_suspended_lesson_had_moved_can_be_moved_back(site, member):
    teacher, pupil = member(site, "teacher"), member(site, "pupil")
    for kind, label in enumerate(["cat", "dog"]):
        teach(teacher, label, kind, range(4))
    bad = teach(teacher, "dog", 0, range(2))
    teacher.sync()
    site.run("suspend", bad.lesson, "--yes")
    sync(teacher, pupil)
    assert counts(pupil) == {"cat": 2, "dog": 4}
    sdk("move", *bad.example_ids, "--class", "cat", "--home", teacher.status().home)
    sync(teacher, pupil)
    assert counts(teacher) == counts(pupil) == {"cat": 4, "dog": 4}


def test_a_device_that_has_left_can_teach_a_suspended_lesson_as_it_is_advised(
    site, member, tmp_path
):
    teacher, photos = member(site, "teacher"), save_pictures(tmp_path / "photos", 0, range(3))
    lesson = teacher.learn("cat", photos).lesson
    teacher.sync()
    site.run("suspend", lesson, "--yes")
    teacher.sync()
    teacher.leave()
    home = "--home", teacher.status().home
    assert (
        f"edge-sdk forget --lesson {lesson}" in sdk("learn", "--class", "cat", photos, *home).stderr
    )
    sdk("forget", "--lesson", lesson, *home)
    sdk("learn", "--class", "cat", photos, *home)
    assert counts(teacher) == {"cat": 3}


def test_withdrawing_erases_what_is_suspended_and_it_can_be_taught_afresh(site, member):
    teacher = member(site, "teacher")
    lesson = teach(teacher, "cat", 0, range(3)).lesson
    teacher.sync()
    site.run("suspend", "--class", "cat", "--yes")
    assert "3 examples" in site.run("withdraw", "--state", "suspended", "--yes").stdout
    teacher.sync()
    assert (teacher.examples(), teacher.lessons(), states(site)) == ([], [], {lesson: "withdrawn"})
    assert "No such lesson is suspended" in site.run("resume", lesson, "--yes").stdout
    again = teach(teacher, "cat", 0, range(3))
    teacher.sync()
    assert (again.warnings, site.counts()) == ((), {"cat": 3})


def test_the_finder_follows_the_lessons_of_its_boxes(site, member_with_patches, tmp_path):
    one, two, _ = fleet = [member_with_patches(site, name) for name in ("one", "two", "pupil")]
    teach_trays(one, tmp_path / "a", range(3))

    def found():
        settle(*fleet)
        return [device.find(tray(50)[0]) for device in fleet]

    before = found()
    day = teach_trays(two, tmp_path / "b", range(3, 7))
    first, *rest = (lesson.lesson for lesson in day.classes)
    after = found()
    site.run("suspend", first, "--yes")
    assert states(site)[day.lesson] == "active"
    assert "4 frames" in site.run("suspend", *rest, "--yes").stdout
    assert found() == before != after
    site.run("resume", first, *rest, "--yes")
    assert found() == after
    site.run("withdraw", day.lesson, "--yes")
    two.sync()
    assert (two.frames(), states(site)[day.lesson]) == ([], "withdrawn")


def test_a_reference_follows_even_where_the_bad_lesson_scored_the_first_anew(
    site, member_with_patches
):
    teacher, _ = fleet = [member_with_patches(site, name) for name in ("teacher", "pupil")]
    teacher.learn("red", items(range(4)), good=True)

    def verdicts():
        settle(*fleet)
        return [device.inspect(item(100, hole=True), "red") for device in fleet]

    before = verdicts()
    lesson = teacher.learn("red", [item(n, hole=True) for n in range(100, 112)], good=True).lesson
    after = verdicts()
    assert [[one.verdict for one in some] for some in (before, after)] == [
        ["fail"] * 2,
        ["pass"] * 2,
    ]
    site.run("suspend", lesson, "--yes")
    assert verdicts() == before
    site.run("resume", lesson, "--yes")
    assert verdicts() == after


def test_lessons_wait_for_approval_and_a_lost_database_changes_nobodys_state(
    site, member, tmp_path
):
    new, old = member(site, "new"), member(site, "old")
    teach(new, "earlier", 0, range(3))
    new.sync()
    site.run("configure", "--approve", "new")
    approved, waiting = (teach(new, f"l{n}", n, range(3)).lesson for n in (1, 2))
    teach(old, "trusted", 3, range(3))
    settle(new, old)
    assert counts(new) == counts(old) == {"earlier": 3, "trusted": 3}
    assert states(site, "--state", "waiting") == dict.fromkeys([approved, waiting], "suspended")
    site.run("resume", approved, "--yes")
    sync(new, old)

    for first, second in ((new, old), (old, new)):
        site.kill_server()
        site.lose_database()
        site.start_server()
        teach(new, f"meanwhile {first is new}", 4 + (first is new), range(3))
        settle(first, second)
        assert site.counts() == counts(new) == {"earlier": 3, "l1": 3, "trusted": 3}
    assert len(states(site, "--state", "waiting")) == 3

    site.run("configure", "--approve", "all")
    folder = save_pictures(tmp_path / "owl", 9, range(2))
    said = sdk("learn", "--class", "owl", folder, "--home", old.status().home)
    assert "waits to approve" in said.stderr


def test_a_pack_carries_a_suspension_to_its_fleet_and_no_lesson_to_another(
    site, new_site, member, open_device, tmp_path
):
    teacher, pupil = member(site, "teacher"), member(site, "pupil")
    _, dog = (teach(teacher, label, kind, range(3)).lesson for kind, label in enumerate("cd"))
    settle(teacher, pupil)
    site.run("suspend", dog, "--yes")
    site.run("pack", "--output", pack := tmp_path / "fleet.pack")
    pupil.unpack(pack)
    teach(stranger := member(new_site, "stranger"), "owl", 2, range(2))
    stranger.sync()
    stranger.unpack(pack)
    assert (counts(pupil), counts(stranger)) == ({"c": 3}, {"c": 3, "owl": 2})
    operator("unpack", pack, "--home", moved := tmp_path / "moved")
    operator("resume", dog, "--yes", "--home", moved)
    assert [one["label"] for one in records(operator("classes", "--json", "--home", moved))] == [
        *"cd"
    ]


def test_what_one_fleet_suspended_stays_out_of_the_next_until_it_is_shared(site, new_site, member):
    teacher = member(site, "teacher")
    _, dog = (teach(teacher, label, kind, range(3)).lesson for kind, label in enumerate("cd"))
    teacher.sync()
    site.run("suspend", dog, "--yes")
    teacher.sync()
    teacher.join(new_site.enroll("teacher"), bring_classes=True)
    assert teacher.share() == []
    teacher.sync()
    assert new_site.counts() == counts(teacher) == {"c": 3}
    teacher.share([dog])
    teacher.sync()
    assert new_site.counts() == counts(teacher) == {"c": 3, "d": 3}


def test_knowledge_is_equal_exactly_when_classes_metric_and_cuts_are(
    site, member, open_device, tmp_path
):
    def id_of(device):
        return device.predict(picture(0, 99)).knowledge

    teacher, pupil = member(site, "teacher"), member(site, "pupil")
    cat, dog = (teach(teacher, label, kind, range(4)).lesson for kind, label in enumerate("cd"))
    settle(teacher, pupil)
    pupil.pack(tmp_path / "fleet.pack")
    (island := open_device("island")).unpack(tmp_path / "fleet.pack")
    first = id_of(island)
    assert id_of(teacher) == id_of(pupil) == first
    seen = {first}
    for change in ({"threshold": 0.4}, {"threshold": "auto", "classifier": "euclidean"}):
        pupil.configure(**change)
        seen.add(own := id_of(pupil))
        assert list(states(site, "--knowledge", own)) == [cat, dog]
    owl = teach(teacher, "owl", 2, range(4), hold=True).lesson
    assert "never had" in site.run("lessons", "--knowledge", id_of(teacher), expect=1).stderr
    teacher.share()
    site.run("rename-class", "c", "cat", "--yes")
    teacher.sync()
    assert len(seen | {id_of(teacher)}) == 4
    assert list(states(site, "--knowledge", id_of(teacher))) == [cat, dog, owl]
    then = records(site.run("lessons", "--json", "--knowledge", first))
    assert [(one["label"], one["count"]) for one in then] == [("c", 4), ("d", 4)]


def test_explaining_names_the_lessons_and_devices_of_a_class_taught_elsewhere(site, member):
    one, two, pupil = fleet = [member(site, name) for name in ("one", "two", "pupil")]
    first, second = teach(one, "cat", 0, range(5)), teach(two, "cat", 0, range(5, 8))
    settle(*fleet)
    own = teach(pupil, "cat", 0, [9], hold=True)
    said = pupil.predict(picture(0, 99), explain=True)
    assert [tuple(vars(origin).values()) for origin in said.lessons] == [
        (first.lesson, "one", 5),
        (second.lesson, "two", 3),
        (own.lesson, "pupil", 1),
    ]
    assert pupil.predict(picture(0, 99)) == replace(said, lessons=(), neighbours=())


def test_a_lesson_that_needs_approval_takes_no_picture_from_one_that_counts(
    site, member_with_patches
):
    teacher = member_with_patches(site, "teacher")
    dent = teach(teacher, "dent", 0, range(3)).lesson
    frame, boxes = tray(0, labels=["red"])
    teacher.learn_boxes(frame, boxes)
    teacher.sync()
    before = site.counts()
    assert "'techer'" in site.run("configure", "--approve", "teacher,techer").stderr
    teacher.sync()
    with pytest.raises(ImageError, match=f"in lesson {dent}, and one that needs approval"):
        teach(teacher, "scratch", 0, range(3))
    with pytest.raises(ImageError, match="needs approval"):
        teacher.learn_boxes(frame, boxes[:1])
    teach(teacher, "pti", 1, range(3))
    teacher.sync()
    assert len(teach(teacher, "pit", 1, range(3)).example_ids) == 3
    teacher.sync()
    assert site.counts() == before


def test_teaching_what_was_withdrawn_leaves_the_log_of_the_first_time(site, member):
    first, second = member(site, "first"), member(site, "second")
    teach(first, "cat", 0, range(3), by="day shift")
    first.sync()
    then = first.predict(picture(0, 9)).knowledge
    first.forget_class("cat")
    settle(first, second)
    teach(second, "cat", 0, range(3), by="night shift")
    second.sync()
    listed = records(site.run("lessons", "--json"))
    assert [(one["by"], one["state"]) for one in listed] == [
        ("day shift", "withdrawn"),
        ("night shift", "active"),
    ]
    assert second.predict(picture(0, 9)).knowledge == then
    rested_on = records(site.run("lessons", "--knowledge", then, "--json"))
    assert [one["device"] for one in rested_on] == ["first", "second"]


def test_renaming_and_removing_reckon_with_lessons_that_are_out(site, member):
    teacher = member(site, "teacher")
    teach(teacher, "cat", 0, range(2))
    out = [
        teach(teacher, label, 1, range(n, n + 3)).lesson for n, label in [(0, "cat"), (3, "kat")]
    ]
    teacher.sync()
    site.run("suspend", *out, "--yes")
    assert "merges 'kat' (3 examples in" in site.run("rename-class", "kat", "cat", "--yes").stderr
    said = site.run("remove-class", "cat", "--yes").stderr
    assert "2 examples from 1 device, and 6 examples in suspended" in said


def test_a_suspension_by_filters_says_how_to_undo_it_and_filters_approve_nothing_unasked(
    site, member
):
    teacher = member(site, "teacher")
    earlier, later = (teach(teacher, label, n, range(3)).lesson for n, label in enumerate("ab"))
    teacher.sync()
    site.run("suspend", earlier, "--yes")
    assert f"resume {later}\n" in site.run("suspend", "--device", "teacher", "--yes").stderr
    site.run("configure", "--approve", "all")
    teach(teacher, "c", 2, range(3))
    teacher.sync()
    site.run("resume", "--device", "teacher", "--yes")
    assert [*site.counts()] == ["a", "b"]
    site.run("resume", "--state", "waiting", "--yes")
    assert [*site.counts()] == ["a", "b", "c"]
