from tests.edge_sdk.encoder.conftest import path  # noqa: F401
