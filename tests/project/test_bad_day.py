"""The guide to a bad day, followed from its own text on a real fleet."""

import getpass
import re
import shlex
import time
from unittest import mock

import numpy as np
from PIL import Image

from tests import ROOT
from tests.commands import invoke, records, save_pictures, teach
from tests.encoders import picture
from tests.fleets import settle

STEP = re.compile(r"```sh\n(.*?)```\s*```text\n(.*?)```", re.DOTALL)
ID = re.compile(r"\b[0-9a-f]{16}\b")
VARYING = re.compile(r"\d{4}-\d\d-\d\d [\d:]+|\b[01]\.\d\d\b|[\d,]+(?= bytes)")
SCRATCH, DENT = 0, 1


def pit(shot):
    """It is a little like a scratch."""
    return (0.25 * picture(SCRATCH, shot) + 0.75 * picture(2, shot)).astype(np.uint8)


def save_pits(folder, shots):
    folder.mkdir(parents=True)
    for shot in shots:
        Image.fromarray(pit(shot)).save(folder / f"{shot}.png")


def words(text):
    return [line.split() for line in VARYING.sub("N", text).splitlines()]


def have_the_night(site, member, folder):
    one, two, three = stations = [member(site, f"station-{n}") for n in (1, 2, 3)]
    for age_days, device, label, kind in ((13, one, "scratch", SCRATCH), (12, three, "dent", DENT)):
        with mock.patch("edge_sdk.store.lessons.time") as clock:
            clock.time.return_value = time.time() - age_days * 86400
            teach(device, label, kind, range(8))
    settle(*stations)
    for image in [*(picture(n % 2, 100 + n) for n in range(120)), *map(pit, range(300, 330))]:
        two.predict(image)
    three.learn("scratch", list(map(pit, range(5))), by="night shift", note="odd marks")
    settle(*stations)
    save_pits(folder / "pits", range(10, 16))
    save_pits(folder / "test" / "pit", range(20, 30))
    for label, kind in (("scratch", SCRATCH), ("dent", DENT)):
        save_pictures(folder / "test" / label, kind, range(20, 30))
    Image.fromarray(pit(99)).save(folder / "pit.png")
    return stations


def test_the_reader_sees_what_the_guide_shows(site, member, tmp_path, monkeypatch):
    with mock.patch("broker_server.admin.history.record"):  # The enrolments were long ago.
        one, two, three = have_the_night(site, member, tmp_path)
    warnings = {row["name"]: row["warning"] for row in records(site.run("devices", "--json"))}
    assert "Drift" in warnings.pop("station-2")
    assert not any(warnings.values())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EDGE_SDK_HOME", two.status().home)
    monkeypatch.setenv("BROKER_SERVER_HOME", str(site.home))
    monkeypatch.setattr(getpass, "getuser", lambda: "fleet")
    monkeypatch.delenv("SUDO_USER", raising=False)
    page, ids = (ROOT / "docs" / "guide" / "bad-day.md").read_text(encoding="utf-8"), {}

    def real(text):
        return ID.sub(lambda id_: ids[id_[0]], text)

    steps = STEP.findall(page)
    assert len(steps) == page.count("```sh")
    for typed, shown in steps:
        printed = ""
        for line in real(typed).splitlines():
            program, *rest = shlex.split(line.removesuffix(" > /dev/null"))
            result = invoke(program, rest)
            assert result.exit_code == 0, result.output
            printed += "" if line.endswith("/dev/null") else result.stdout
        ids = dict(zip(ID.findall(shown), ID.findall(printed), strict=True)) | ids
        assert words(printed) == words(real(shown))
    settle(one, two, three)
    assert [station.predict(pit(98)).label for station in (one, two, three)] == ["pit"] * 3
    assert not any(row["warning"] for row in records(site.run("devices", "--json")))
