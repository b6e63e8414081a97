import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def encoders():
    """The folder in which .ci/providers put the default encoder and its quantised copies."""
    return Path(os.environ["EDGE_FEWSHOT_ENCODERS"])
