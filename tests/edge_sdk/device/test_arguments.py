"""A wrong argument is an `InputError` that names it, and changes nothing."""

import numpy as np
import pytest

from edge_sdk import Device, EncoderError, InputError
from tests.commands import counts, teach
from tests.encoders import picture

IMAGE = picture(0, 9)
URL = "mqtts://127.0.0.1:1"


@pytest.fixture(scope="module")
def device(tmp_path_factory, tiny_encoder):
    with Device.open(tmp_path_factory.mktemp("home"), encoder=tiny_encoder) as device:
        teach(device, "cat", 0, range(3))
        teach(device, "dog", 1, range(3))
        yield device


@pytest.mark.parametrize(
    ("name", "value", "error", "text"),
    [
        ("provider", "nonsense", EncoderError, "no provider 'nonsense'"),
        ("provider", None, InputError, "provider is text"),
        ("provider_options", "a=b", InputError, "provider_options is a dict"),
        ("threads", -3, InputError, "threads is a whole number"),
        ("threads", 0, InputError, "threads is a whole number"),
        ("threads", "2", InputError, "threads is a whole number"),
        ("threads", True, InputError, "threads is a whole number"),
        ("encoder", 3, InputError, "encoder is a path"),
        ("encoder", "mistyped.onnx", EncoderError, "mistyped.onnx"),
        ("home", 3, InputError, "home is a path"),
        ("home", "a\0b", InputError, "home is a path"),
    ],
)
def test_no_home_is_made_for_a_bad_argument(tmp_path, name, value, error, text):
    with pytest.raises(error, match=text):
        Device.open(**{"home": tmp_path / "new", name: value})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("method", "first", "options", "text"),
    [
        ("predict", [IMAGE], {"threshold": "0.5"}, "threshold is a number, not '0.5'"),
        ("predict", [IMAGE], {"threshold": np.ones(2)}, "threshold is a number"),
        ("predict", [IMAGE], {"threshold": True}, "threshold is a number"),
        ("predict", [IMAGE], {"labels": 3}, "labels is a list"),
        ("predict", [IMAGE], {"labels": [3]}, "label is text"),
        ("predict", [IMAGE], {"explain": "no"}, "explain is True or False"),
        ("predict", [IMAGE], {"region": "all"}, "region"),
        ("predict", [None], {}, "NoneType"),
        ("embed", [3], {}, "int"),
        ("classify", ["text"], {}, "32 finite numbers"),
        ("classify", [None], {}, "32 finite numbers"),
        ("classify", [[[1], [2, 3]]], {}, "32 finite numbers"),
        ("classify", [np.ones(32, complex)], {}, "32 finite numbers"),
        ("classify", [np.full(32, np.nan)], {}, "NaN"),
        ("classify", [np.full(32, 1e300)], {}, "overflow"),
        ("classify", [np.full(32, -3e38, np.float32)], {}, "overflow"),
        ("classify", [np.full(32, 1e20, np.float32)], {}, "overflow"),
        ("learn", [3, IMAGE], {}, "label is text"),
        ("learn", ["fox", IMAGE], {"variant": 3}, "variant is text"),
        ("learn", ["fox", IMAGE], {"progress": True}, "progress is a function"),
        ("warm_up", [], {"progress": None}, "progress is a function"),
        ("examples", [3], {}, "label is text"),
        ("forget_example", [3], {}, "no example 3"),
        ("forget_class", [None], {}, "label is text"),
        ("configure", [], {"picture_cap_mb": "9"}, "picture_cap_mb is a number"),
        ("configure", [], {"keep_pictures": np.ones(2)}, "keep_pictures is True or False"),
        ("configure", [], {"classifier": 3}, "classifier is 'metric' or"),
        ("switch_encoder", [None], {}, "encoder is a path"),
        ("switch_encoder", ["other.onnx"], {"force": "no"}, "force is True or False"),
        ("join", [None], {}, "url is text"),
        ("join", [URL], {"name": 3}, "name is text"),
        ("join", [URL], {"ca_file": 3}, "ca_file is a path"),
        ("sync", [], {"timeout_s": "5"}, "timeout_s is a number"),
        ("pack", [None], {}, "output is a path"),
        ("unpack", [b"content"], {}, "pack is a path"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_it_is_refused_by_name(device, method, first, options, text):
    with pytest.raises(InputError, match=text):
        getattr(device, method)(*first, **options)
    assert (counts(device), device.status().fleet) == ({"cat": 3, "dog": 3}, None)


@pytest.mark.parametrize("length", [0, 1e-40, 1e12])
@pytest.mark.filterwarnings("error")
def test_every_vector_that_is_taken_gets_finite_figures(device, length):
    result = device.classify([length] * 32, threshold=np.float32(0), explain=np.True_)
    figures = [(one.probability, one.distance) for one in result.candidates]
    assert np.isfinite([result.score, *np.ravel(figures)]).all()
