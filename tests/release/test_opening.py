"""What the release has stored opens whole with this tree."""

import numpy as np
import pytest

from tests import ROOT
from tests.commands import save_pictures
from tests.release.fleet import KINDS, MERGED
from tests.release.trees import RELEASE

pytestmark = pytest.mark.slow

OF_A_STATUS = "encoder", "space", "examples", "picture_bytes", "fleet", "name", "queued", "refused"


@pytest.fixture
def photos(tmp_path):
    """One that nobody has taught, of each kind."""
    return {k: save_pictures(tmp_path / k, kind, [99]) / "99.png" for k, kind in KINDS.items()}


def recognised(tree, home, photos):
    answers = tree.ask("predict", home, *photos.values(), "--threshold", 0)
    return {kind for kind, answer in zip(photos, answers, strict=True) if answer["label"] == kind}


def as_before(after, before):
    """JSON may gain keys."""
    return [{key: new[key] for key in old} for new, old in zip(after, before, strict=True)]


@pytest.mark.parametrize(
    ("name", "known", "spared"),
    [
        ("till", {"cat", "hound", "owl", "queued", "fox"}, {"fox": 3}),
        ("scale", {"cat", "hound", "owl"}, {}),
        ("island", {"cat", "hound", "owl", "new", "fox"}, {"fox": 3, "owl": 2, "cat": 6}),
    ],
)
def test_a_device_home_opens_whole(fleet, release, this, photos, name, known, spared):
    home = fleet / name

    def contents(tree):
        (status,) = tree.ask("status", home)
        return {key: status[key] for key in OF_A_STATUS}, recognised(tree, home, photos)

    before, counts = contents(release), release.counts(home)
    listed = {command: release.ask(command, home) for command in ("examples", "configure")}
    assert before[1] == known
    assert contents(this) == before
    assert this.counts(home) == counts | spared  # The release lists a spare without its count.
    for command, rows in listed.items():
        assert as_before(this.ask(command, home), rows) == rows

    this.sdk("leave", "--home", home)
    this.sdk("doctor", "--home", home)
    this.sdk("switch-encoder", fleet / "third.onnx", "--force", "--home", home)
    taught = [one["label"] for one in listed["examples"]]
    assert this.counts(home) == {label: taught.count(label) for label in taught}
    assert recognised(this, home, photos) == set(taught)


def test_a_server_home_opens_whole(fleet, release, this):
    commands = "classes", "devices", "rollout status"
    before = {command: release.survey(command, fleet / "server") for command in commands}
    assert release.fleet_counts(fleet / "server") == MERGED
    assert {one["name"]: one["access"] for one in before["devices"]}["thief"] == "revoked"
    assert before["rollout status"][0]["staged"]
    for command, rows in before.items():
        assert as_before(this.survey(command, fleet / "server"), rows) == rows
    assert this.survey("rollout status", fleet / "server")[0]["damaged_files"] == []


def test_a_backup_opens_whole(fleet, release, this):
    fleet.operate(release, "backup", "--output", fleet / "backup")
    assert this.fleet_counts(fleet / "backup") == MERGED


def test_a_pack_opens_whole(fleet, this, photos):
    for _ in range(2):
        this.sdk(
            "unpack", fleet / "till.pack", "--encoder", fleet / "old.onnx", "--home", fleet / "x"
        )
        assert this.counts(fleet / "x") == MERGED | {"fox": 3}
    assert recognised(this, fleet / "x", photos) == {*MERGED, "fox"}
    fleet.operate(this, "unpack", fleet / "till.pack")
    assert this.fleet_counts(fleet / "server") == MERGED | {"fox": 3}


def test_the_default_encoder_keeps_its_space_and_its_vectors(
    release, this, default_encoder, photos, tmp_path
):
    release.sdk("fetch-encoder", "--output", theirs := tmp_path / "default.onnx")
    spaces, vectors = set(), []
    for number, (tree, file) in enumerate(
        [(release, theirs), (this, theirs), (this, default_encoder)]
    ):
        (answer,) = tree.ask("embed", tmp_path / str(number), photos["cat"], "--encoder", file)
        spaces.add(tree.ask("status", tmp_path / str(number))[0]["space"])
        vectors.append(answer["vector"])
    assert len(spaces) == 1
    np.testing.assert_allclose(vectors, [vectors[0]] * 3, atol=1e-4)


def test_contributors_are_told_which_commit_is_the_release():
    assert RELEASE in (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
