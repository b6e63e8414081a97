import pytest

from broker_server.dashboard import TOKEN_VARIABLE
from broker_server.dashboard.app import make_app
from broker_server.vitals import Vitals

TOKEN = "0123456789abcdef-token"


@pytest.fixture(autouse=True)
def no_token_in_the_environment(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)


@pytest.fixture
def vitals():
    vitals = Vitals()
    vitals.turn()
    return vitals


@pytest.fixture
def client(home, database, vitals, monkeypatch):
    """Sees every change at once."""
    monkeypatch.setattr("broker_server.dashboard.memo._MOST_CHARGED_S", 0)
    client = make_app(home, database, vitals, token=TOKEN).test_client()
    client.post("/", data={"token": TOKEN})
    return client


@pytest.fixture
def api(client):
    def get(route, **parameters):
        response = client.get(f"/api/{route}", query_string=parameters)
        assert response.status_code == 200, response.text
        return response.json

    return get
