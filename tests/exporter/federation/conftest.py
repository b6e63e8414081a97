from tests.broker_server.rounds.conftest import office  # noqa: F401
