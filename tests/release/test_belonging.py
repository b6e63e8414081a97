"""What the release wrote names no fleet and has no keys, and is still told from another fleet's."""

import shutil
from dataclasses import replace

import pytest

from tests.release.fleet import DELIVERED, MERGED

pytestmark = pytest.mark.slow


def test_a_home_rejoins_under_another_name_and_forgets_what_it_was_taught(fleet, release, this):
    release.sdk("leave", "--home", fleet / "scale")
    this.sdk("forget", "--class", "owl", "--yes", "--home", fleet / "scale")
    with fleet.serving(this):
        url = fleet.operate(this, "enroll", "renamed").stdout.strip()
        this.sdk("join", url, "--home", fleet / "scale")
        assert this.fleet_counts(fleet / "server").keys() == MERGED.keys() - {"owl"}


def test_a_home_is_asked_before_it_joins_another_fleet_at_its_old_address(fleet, this):
    shutil.rmtree(fleet / "server")
    fleet.operate(this, "rollout", "stage", fleet / "old.onnx")
    with fleet.serving(this):
        url = fleet.operate(this, "enroll", "till").stdout.strip()
        refusal = this.sdk("join", url, "--home", fleet / "till", expect=1)
        assert "another fleet" in refusal.stderr


def test_a_renamed_class_from_a_pack_joins_another_fleet_under_its_new_name(fleet, this):
    other = replace(fleet, folder=fleet / "other")
    other.operate(this, "rollout", "stage", fleet / "old.onnx")
    with other.serving(this):
        other.join(this, "resident")
        other.teach(this, "resident", "dog", range(2), kind="fox")
        this.sdk("unpack", fleet / "till.pack", "--home", other / "carrier")
        other.join(this, "carrier")
        counts = this.fleet_counts(other / "server")
    assert (counts["dog"], counts["hound"]) == (2, 3)


def test_revoking_an_upgraded_unpacker_leaves_what_it_handed_on(fleet, release, this):
    release.sdk("pack", "--output", fleet / "island.pack", "--home", fleet / "island")
    release.sdk("unpack", fleet / "island.pack", "--home", fleet / "scale")
    with fleet.serving(this):
        fleet.sync(release, "scale")
        fleet.sync(this, "scale")
        fleet.operate(this, "revoke", "scale", "--withdraw", "--yes")
        counts = this.fleet_counts(fleet / "server")
    assert (counts["new"], "owl" in counts) == (2, False)


@pytest.mark.parametrize("with_key", [False, True])
def test_a_backup_from_before_the_upgrade_takes_the_upgraded_devices(
    fleet, release, this, with_key
):
    fleet.operate(release, "backup", "--output", fleet / "backup")
    with fleet.serving(this):
        fleet.sync(this, "till")
        fleet.operate(this, "remove-class", "owl", "--yes")
        fleet.sync(this, "till")
    if with_key:
        shutil.copy(fleet / "server" / "identity.json", fleet / "backup")
    with this.serving(fleet / "backup", fleet.port):
        fleet.sync(release, "scale")
        fleet.sync(this, "till")
        counts = this.fleet_counts(fleet / "backup")
    assert counts == {label: n for label, n in DELIVERED.items() if label != "owl" or not with_key}
