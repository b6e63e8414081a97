"""Fixtures for whole fleets: a server, its broker, and devices that have joined."""

from contextlib import ExitStack, closing

import pytest


def sync(*devices):
    for device in devices:
        device.sync()


def settle(*devices):
    """Until each has heard what the others had to say."""
    sync(*devices, *devices)


def open_site(*arguments, **options):
    from tests.site import Site  # Some installs that .ci/providers checks have no server.

    return closing(Site(*arguments, **options))


@pytest.fixture
def make_site(tmp_path):
    with ExitStack() as sites:
        yield lambda *a, **k: sites.enter_context(open_site(tmp_path, *a, **k))


@pytest.fixture
def site(make_site):
    return make_site("embedded").start()


@pytest.fixture
def new_site(tmp_path):
    with open_site(tmp_path / "new", "embedded") as site:
        site.home.mkdir(parents=True)
        yield site.start()


@pytest.fixture(params=["embedded", "mosquitto"])
def any_site(request, make_site):
    """The default, with SQLite; and Mosquitto with PostgreSQL."""
    postgres = request.getfixturevalue("postgres") if request.param == "mosquitto" else None
    return make_site(request.param, postgres=postgres).start()


@pytest.fixture
def member(open_device):
    """Opens a device and joins it to a site, under credentials of its own."""

    def join(site, name, **options):
        device = open_device(name, **options)
        device.join(site.enroll(name))
        return device

    return join


@pytest.fixture
def member_with_patches(open_finder):
    """As `member`, with the tiny patch encoder too."""

    def join(site, name):
        (device := open_finder(name)).join(site.enroll(name))
        return device

    return join
