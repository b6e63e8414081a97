import pytest

from tests.commands import counts, records, teach
from tests.encoders import picture
from tests.fleets import settle


@pytest.fixture
def pair(site, member):
    """Two devices in step: one taught cat and kitten, the other cat and dog."""
    one, two = member(site, "one"), member(site, "two")
    teach(one, "cat", 0, range(3))
    teach(one, "kitten", 1, range(2), variant="asleep")
    teach(two, "cat", 0, range(3, 7))
    teach(two, "dog", 2, range(5))
    settle(one, two)
    return one, two


def test_forgetting_reaches_the_fleet_and_spares_the_others(site, pair):
    one, two = pair
    assert one.forget_class("cat") == 3
    two.forget_example(two.examples("dog")[0].id)
    assert counts(one)["cat"] == 4
    settle(one, two)
    assert site.counts() == counts(one) == counts(two) == {"cat": 4, "dog": 4, "kitten": 2}


def test_removal_takes_examples_and_pictures_but_not_unseen_teaching(site, pair):
    one, two = pair
    teach(two, "cat", 0, [50])
    asked = site.run("remove-class", "cat", stdin="y\n")
    assert "7 examples from 2 devices" in asked.stderr
    site.run("remove-class", "kitten", "--yes")
    settle(one, two)
    assert counts(one) == counts(two) == {"cat": 1, "dog": 5}
    assert (one.examples(), one.status().picture_bytes) == ([], 0)


def test_renaming_merges_and_late_arrivals_follow(site, pair, member):
    one, two = pair
    teach(one, "kitten", 1, [7])
    assert "merges" in site.run("rename-class", "kitten", "cat", "--yes").stderr
    newcomer = member(site, "newcomer")
    teach(newcomer, "kitten", 1, [8])
    settle(one, two, newcomer)
    assert site.counts() == counts(two) == {"cat": 11, "dog": 5}
    assert two.predict(picture(1, 9), threshold=0).label == "cat"
    assert {example.label for example in one.examples()} == {"cat"}
    assert records(site.run("classes", "--json"))[0]["variants"] == {"asleep": 2}

    teach(one, "kitten", 3, range(2))  # Knowing of the rename, somebody wants the name again.
    one.forget_class("cat")
    settle(one, two)
    assert counts(two) == {"cat": 5, "dog": 5, "kitten": 2}


def test_two_classes_can_swap_names(site, pair):
    for old, new in (("cat", "spare name"), ("dog", "cat"), ("spare name", "dog")):
        site.run("rename-class", old, new, "--yes")
    settle(*pair)
    assert counts(pair[0]) == {"cat": 5, "dog": 7, "kitten": 2}


def test_revoking_keeps_the_teaching_unless_it_withdraws(site, pair):
    site.run("revoke", "one", "--yes")
    assert site.counts()["cat"] == 7
    assert "the 5 examples that" in site.run("revoke", "one", "--withdraw", "--yes").stderr
    pair[1].sync()
    assert counts(pair[1]) == {"cat": 4, "dog": 5}


def test_destructive_commands_change_nothing_unless_confirmed(site, pair):
    before = site.counts()
    for words in (
        ["remove-class", "cat"],
        ["rename-class", "cat", "dog"],
        ["revoke", "one", "--withdraw"],
    ):
        for answer in ("n\n", ""):
            assert "--yes" in site.run(*words, stdin=answer, expect=1).stderr
    for words in (["remove-class", "cta"], ["rename-class", "cta", "x"], ["revoke", "three"]):
        assert "lists them" in site.run(*words, "--yes", expect=1).stderr
    pair[0].sync()
    assert site.counts() == before


def test_a_pack_counts_once_when_both_devices_join(site, member, tmp_path):
    teacher, carrier = member(site, "teacher"), member(site, "carrier")
    taught = teach(teacher, "cat", 0, range(5))
    teacher.pack(tmp_path / "cat.pack")
    carrier.unpack(tmp_path / "cat.pack")
    teach(teacher, "cat", 0, [5])
    teacher.forget_example(taught.example_ids[0])
    carrier.sync()
    assert site.counts() == {"cat": 5}
    settle(teacher, carrier)
    assert site.counts() == counts(carrier) == counts(teacher) == {"cat": 5}


def test_a_pack_carries_the_fleets_classes_to_a_site_without_a_broker(pair, open_device, tmp_path):
    pair[0].pack(tmp_path / "fleet.pack")
    remote = open_device("remote")
    assert remote.unpack(tmp_path / "fleet.pack").classes == 3
    assert remote.predict(picture(2, 9)).label == "dog"
    teach(remote, "dog", 5, [0])
    remote.forget_class("dog")  # Its own mistake, which no spare can hold.
    assert remote.predict(picture(2, 9)).label == "dog"
    remote.unpack(tmp_path / "fleet.pack")
    assert "dog" in remote.status().spares
