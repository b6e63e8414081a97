"""An operator who does what the roll-out page says, with real devices, loses nothing unawares."""

import shlex

import pytest

from benchmarks.services import free_port
from edge_sdk.web.common import Tickets
from tests.browsers import Page, chromium
from tests.commands import counts, operator, teach
from tests.encoders import write_tiny_encoder
from tests.fleets import sync
from tests.site import Site


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, "embedded", running=["--http", f"127.0.0.1:{free_port()}"]).start()
    yield site
    site.close()


@pytest.fixture
def page(site):
    with chromium() as driver:
        driver.get(Tickets(site.home / "tickets").link(f"http://{site.options[-1]}/") + "#rollout")
        yield Page(driver)


@pytest.fixture
def other_encoder(tmp_path):
    return write_tiny_encoder(tmp_path / "other.onnx", seed=2)


def says(page, site, *sentences):
    """Both the page and `rollout status`."""
    for words in sentences:
        page.shows(words, ".verdict")
        assert words in site.run("rollout", "status").stdout


def follow(page, step):
    (line,) = (one for one in page.texts(".verdict code") if f"rollout {step}" in one)
    operator(*shlex.split(line)[1:])


def test_the_page_offers_the_switch_only_once_nothing_would_be_lost(
    page, site, member, other_encoder
):
    till, away, private, gone = (member(site, one) for one in ("till", "away", "private", "gone"))
    private.configure(keep_pictures=False)
    for number, device in enumerate((till, away, private, gone)):
        teach(device, "cat", 0, range(3 * number, 3 * number + 3))
    sync(till, away, private, gone)
    site.run("revoke", "gone", "--yes")
    site.run("rollout", "stage", other_encoder)
    sync(till, private)
    says(
        page,
        site,
        "Activating now would lose teaching",
        "Not ready: 3 examples of cat.",
        "For away: Let it sync",
        "For gone: Waiting will not help, since it is revoked",
        "For private: Waiting will not help where no pictures were kept",
    )
    page.shows("It would lose 3 examples of cat, of which it has no pictures.", "td")
    assert "rollout activate" not in page.texts("main")[0]
    page.assert_fits_a_phone()

    private.configure(keep_pictures=True)
    teach(private, "cat", 0, range(6, 9))
    teach(till, "cat", 0, range(9, 12))
    sync(away, private, till)
    says(page, site, "Activating now would lose nothing")
    follow(page, "activate")
    says(page, site, "Not everything has followed", "For away, private, till: Let it sync")
    page.shows("Devices moved\n0%")
    sync(away, private, till)
    says(page, site, "nothing is left to do")
    assert counts(away) == site.counts() == {"cat": 12}


def test_after_a_forced_switch_and_a_rollback_it_says_what_is_next(
    page, site, member, other_encoder
):
    private = member(site, "private")
    private.configure(keep_pictures=False)
    teach(private, "cat", 0, range(3))
    private.sync()
    site.run("rollout", "stage", other_encoder)
    assert "rollout status" in site.run("rollout", "activate", "--force").stderr
    private.sync()
    says(page, site, "Missing: 3 examples of cat.", "no pictures were kept", "the previous encoder")
    follow(page, "rollback")
    says(page, site, "It last worked in space", "For private: Let it sync")
    private.sync()
    says(page, site, "nothing is left to do")
    assert counts(private) == {"cat": 3}
