from contextlib import ExitStack

import pytest

from edge_sdk.web.serving import ASK_TOKEN_VARIABLE, TOKEN_VARIABLE, serving
from tests.edge_sdk.web.clients import ASK_TOKEN, TOKEN, Client


@pytest.fixture(autouse=True)
def tokens(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    monkeypatch.setenv(ASK_TOKEN_VARIABLE, ASK_TOKEN)


@pytest.fixture
def serve(open_finder):
    """Serves a device from this process, on a free port. It stops before the device closes."""
    with ExitStack() as servers:

        def start(device, port=0, **options):
            served = serving(device, ("127.0.0.1", port), flag="--listen", **options)
            return Client(servers.enter_context(served))

        yield start


@pytest.fixture
def device(open_finder):
    return open_finder()


@pytest.fixture
def api(serve, device):
    return serve(device)
