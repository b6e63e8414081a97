"""Wide frames that the release saw by their centres are learned again, for the whole fleet."""

import pytest
from PIL import Image

from tests.edge_sdk.encoder.test_long_pictures import frame

pytestmark = pytest.mark.slow


def test_a_sync_after_the_upgrade_mends_the_class_on_every_device(fleet, release, this):
    def answer(tree, name):
        return tree.ask("predict", fleet / name, fleet / "asked.png")[0]["label"]

    (fleet / "wide").mkdir()
    for shot in range(3):
        Image.fromarray(frame(11, shot, 128)).save(fleet / "wide" / f"{shot}.png")
    Image.fromarray(frame(11, 9, 128)).save(fleet / "asked.png")
    release.sdk("learn", "--class", "crate", fleet / "wide", "--home", fleet / "till")
    with fleet.serving(this):
        fleet.sync(release, "till")
        fleet.sync(this, "scale")
        assert answer(this, "scale") != "crate"
        fleet.sync(this, "till", "scale")
        assert answer(this, "scale") == "crate"
        assert this.fleet_counts(fleet / "server")["crate"] == 3
