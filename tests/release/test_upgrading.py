"""A fleet is upgraded server first, and loses nothing if a device is quicker."""

import pytest

from tests.release.fleet import DELIVERED, MERGED

pytestmark = pytest.mark.slow


def without_spares(counts):
    return {label: count for label, count in counts.items() if label != "fox"}


def test_an_upgraded_fleet_delivers_its_queues_once_and_ends_its_roll_out(fleet, this):
    with fleet.serving(this):
        fleet.sync(this, "till", "scale", "till")
        assert this.fleet_counts(fleet / "server") == this.counts(fleet / "scale") == DELIVERED
        assert this.counts(fleet / "till") == DELIVERED | {"fox": 3}
        assert this.ask("status", fleet / "till")[0]["queued"] == 0
        this.sdk("sync", "--home", fleet / "thief", expect=1)

        assert "3 examples of fox" in fleet.operate(this, "rollout", "activate", expect=1).stderr
        fleet.sync(this, "gone", "till")
        fleet.operate(this, "rollout", "activate")
        fleet.sync(this, "till")
        (plan,) = this.survey("rollout status", fleet / "server")
        assert this.ask("status", fleet / "till")[0]["space"] == plan["active"]
        assert this.counts(fleet / "till") == DELIVERED | {"fox": 3}

    fleet.lose_database()
    with fleet.serving(this):
        fleet.sync(this, "till", "scale")
        assert this.fleet_counts(fleet / "server") == DELIVERED


def test_a_released_device_goes_on_with_a_new_server(fleet, release, this):
    def check(expected):
        fleet.sync(release, "till")
        fleet.sync(this, "scale")
        fleet.sync(release, "till")
        assert this.fleet_counts(fleet / "server") == expected
        assert without_spares(this.counts(fleet / "scale")) == expected
        assert without_spares(release.counts(fleet / "till")) == expected
        (status,) = release.ask("status", fleet / "till")
        assert (status["queued"], status["refused"], status["last_error"]) == (0, 0, None)

    with fleet.serving(this):
        check(DELIVERED)
        fleet.teach(release, "till", "new", range(3))
        fleet.forget_one(release, "till", "new")
        fleet.teach(this, "scale", "owl", range(2, 5))
        fleet.forget_one(this, "scale", "owl")
        check(DELIVERED | {"new": 2, "owl": 4})
        fleet.operate(this, "rename-class", "new", "newt", "--yes")
        fleet.operate(this, "remove-class", "queued", "--yes")
        check(expected := {"cat": 5, "hound": 3, "newt": 2, "owl": 4})
        assert {one["label"] for one in release.ask("examples", fleet / "till")} == {
            *("cat", "hound", "newt")
        }
        fleet.join(release, "late")
        assert release.counts(fleet / "late") == expected

    fleet.lose_database()
    with fleet.serving(this):
        check(expected)
        fleet.teach(release, "till", "newt", range(3, 5), kind="new")
        check(expected | {"newt": 4})
        release.sdk("sync", "--home", fleet / "thief", expect=1)


def test_released_devices_alone_rebuild_a_new_servers_database(fleet, release, this):
    with fleet.serving(this):
        pass
    fleet.lose_database()
    with fleet.serving(this):
        fleet.sync(release, "scale", "till", "scale")
        assert this.fleet_counts(fleet / "server") == release.counts(fleet / "scale") == DELIVERED


def test_released_devices_follow_a_new_servers_roll_out(fleet, release, this):
    with fleet.serving(this):
        refusal = fleet.operate(this, "rollout", "activate", expect=1).stderr
        assert "scale: It has not synced lately" in refusal
        fleet.sync(release, "till", "scale")
        for step in (["activate", "--force"], ["rollback"]):
            fleet.operate(this, "rollout", *step)
            fleet.sync(release, "till", "scale")
            (plan,) = this.survey("rollout status", fleet / "server")
            assert release.ask("status", fleet / "scale")[0]["space"] == plan["active"]
            assert release.counts(fleet / "scale") == DELIVERED


def test_a_new_device_keeps_its_queue_until_the_server_is_upgraded(fleet, release, this):
    with fleet.serving(release):
        fleet.teach(this, "till", "new", range(3))
        (before,) = this.ask("status", fleet / "till")
        assert "earlier release" in this.sdk("sync", "--home", fleet / "till", expect=1).stderr
        (after,) = this.ask("status", fleet / "till")
        assert "earlier release" in after["last_error"]
        assert after["queued"] >= before["queued"] >= 3  # It also re-embeds for the staged space.
        assert after["refused"] == 0
        assert release.fleet_counts(fleet / "server") == MERGED
    with fleet.serving(this):
        fleet.sync(this, "till")
        assert this.fleet_counts(fleet / "server") == DELIVERED | {"new": 3}
        assert this.ask("status", fleet / "till")[0]["queued"] == 0


def test_the_releases_lessons_are_listed_and_a_released_device_follows_a_suspension_once_upgraded(
    fleet, release, this
):
    listed = [one for one in this.survey("lessons", fleet / "server") if one["count"]]
    assert sorted((one["label"], one["device"], one["count"]) for one in listed) == [
        ("cat", "scale", 3),
        ("cat", "till", 3),
        ("hound", "till", 3),
        ("owl", "scale", 2),
    ]
    assert {(one["taught_at"], one["state"]) for one in listed} == {(None, "active")}
    with fleet.serving(this):
        fleet.sync(release, "till", "scale", "till")
        said = fleet.operate(this, "suspend", "--device", "scale", "--yes")
        assert "Version 0.1.0 cannot follow" in said.stderr
        fleet.sync(release, "till", "scale")
        fleet.sync(this, "till", "scale")
        for name in ("till", "scale"):
            assert without_spares(this.counts(fleet / name)) == {"cat": 2, "hound": 3, "queued": 2}
        fleet.operate(this, "resume", "--device", "scale", "--yes")
        fleet.sync(this, "scale")
        assert this.counts(fleet / "scale") == DELIVERED
        (said,) = this.ask("predict", fleet / "scale", "--explain", fleet / "pictures/dog-0/0.png")
        assert [one["device"] for one in said["lessons"]] == ["till"]
        assert this.survey(f"lessons --knowledge {said['knowledge']}", fleet / "server")
