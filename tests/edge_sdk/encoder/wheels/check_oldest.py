from importlib.metadata import requires, version

import pytest

from edge_sdk.encoder.runtime import Encoder
from tests.edge_sdk.encoder.wheels.reference import LEAST_COSINE, least_cosine


@pytest.mark.parametrize("package", ["onnxruntime", "pillow", "numpy"])
def test_this_is_the_oldest_release_allowed(package):
    requirement = next(each for each in requires("edge-fewshot") if each.startswith(package))
    assert f">={version(package).removesuffix('.0')}" in requirement


@pytest.mark.parametrize("copy", LEAST_COSINE)
def test_default_encoder_agrees_with_the_newest_runtime(encoders, copy):
    encoder = Encoder.open(encoders / f"{copy}.onnx")
    assert least_cosine(encoder, encoders, copy) >= LEAST_COSINE[copy]
