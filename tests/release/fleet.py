"""A fleet with a past, all of it written by the release."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from tests.commands import save_pictures

KINDS = {"cat": 0, "hound": 1, "fox": 2, "owl": 3, "queued": 4, "junk": 5, "spam": 6, "new": 7}
MERGED = {"cat": 6, "hound": 3, "owl": 2}
"""What the server holds. The foxes were lost with a database, and live on as spares."""
DELIVERED = {"cat": 5, "hound": 3, "owl": 2, "queued": 2}
"""The same, once it has the till's queue."""


@dataclass(frozen=True)
class Fleet:
    folder: Path
    port: int

    def __truediv__(self, name):
        return self.folder / name

    def copy(self, folder):
        return replace(self, folder=shutil.copytree(self.folder, folder))

    def serving(self, tree):
        return tree.serving(self / "server", self.port)

    def operate(self, tree, *words, **how):
        return tree.operator(*words, "--home", self / "server", **how)

    def join(self, tree, name):
        url = self.operate(tree, "enroll", name).stdout.strip()
        tree.sdk("join", url, "--home", self / name)

    def sync(self, tree, *names):
        for name in names:
            tree.sdk("sync", "--home", self / name)

    def teach(self, tree, name, label, shots, *options, kind=None):
        pictures = self / "pictures" / f"{label}-{shots[0]}"
        save_pictures(pictures, KINDS[kind or label], shots)
        tree.sdk("learn", "--class", label, pictures, *options, "--home", self / name)

    def forget_one(self, tree, name, label):
        example = tree.ask("examples", self / name, "--class", label)[0]
        tree.sdk("forget", "--example", example["id"], "--home", self / name)

    def lose_database(self):
        for file in (self / "server").glob("merge.db*"):
            file.unlink()


def write_history(fleet, release):
    release.write_tiny_encoders(*(fleet / f"{name}.onnx" for name in ("old", "new", "third")))
    fleet.operate(release, "rollout", "stage", fleet / "old.onnx")
    with fleet.serving(release):
        for name in ("gone", "till"):
            fleet.join(release, name)
        fleet.teach(release, "gone", "fox", range(3))
        fleet.sync(release, "gone", "till")
    fleet.lose_database()
    with fleet.serving(release):
        for name in ("scale", "thief"):
            fleet.join(release, name)
        fleet.teach(release, "till", "cat", range(4), "--variant", "asleep")
        fleet.teach(release, "till", "dog", range(3), kind="hound")
        fleet.teach(release, "scale", "cat", range(4, 7))
        fleet.teach(release, "scale", "owl", range(2))
        fleet.teach(release, "scale", "junk", range(2))
        fleet.teach(release, "thief", "spam", range(2))
        fleet.forget_one(release, "till", "cat")
        fleet.sync(release, "till", "scale", "thief")
        fleet.operate(release, "rename-class", "dog", "hound", "--yes")
        fleet.operate(release, "remove-class", "junk", "--yes")
        fleet.operate(release, "revoke", "thief", "--withdraw", "--yes")
        fleet.sync(release, "scale")
        fleet.operate(release, "rollout", "stage", fleet / "new.onnx")
        fleet.sync(release, "till")
    release.sdk("pack", "--output", fleet / "till.pack", "--home", fleet / "till")
    fleet.teach(release, "till", "queued", range(2))
    fleet.forget_one(release, "till", "cat")
    fleet.teach(release, "island", "new", range(3), "--encoder", fleet / "old.onnx")
    fleet.forget_one(release, "island", "new")
    release.sdk("unpack", fleet / "till.pack", "--home", fleet / "island")
