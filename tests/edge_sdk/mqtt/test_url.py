from contextlib import suppress

import pytest
from hypothesis import given, strategies as st

from edge_sdk import InputError
from edge_sdk.camera.messages import Destination
from edge_sdk.mqtt.url import FleetUrl
from edge_sdk.protocol.topics import Topics
from tests.commands import sdk


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mqtt://host", FleetUrl("mqtt", "host", 1883)),
        (' "MQTTS://Host/"\r\n', FleetUrl("mqtts", "host", 8883)),
        ("ws://[::1]:81/shops", FleetUrl("ws", "::1", 81, topics=Topics("shops"))),
        (
            "wss://a:p%40ss@h?prefix=x/y&path=/m",
            FleetUrl("wss", "h", 443, "a", "p@ss", Topics(prefix="x/y"), "/m"),
        ),
    ],
)
def test_urls_as_people_write_them(text, expected):
    assert FleetUrl.parse(text) == expected == FleetUrl.parse(expected.with_password())


@pytest.mark.parametrize(
    "text",
    [
        "a:SECRET@host",
        "http://a:SECRET@host",
        "mqtt://a:SECRET@host:port",
        "mqtt://a:SECRET@",
        "mqtt://a:SECRET/x@host",
        "mqtt://a:12/SECRET@host",
        "mqtt://a:12#SECRET@host",
        "mqtt://a:SECRET@host/a/b",
        "mqtt://a:SECRET@host/+",
        "mqtt://a:SECRET@host?password=SECRET",
        "mqtt://a:SECRET@host\nmqtt://other",
    ],
)
def test_a_bad_url_is_refused_without_showing_its_password(text):
    with pytest.raises(InputError) as refusal:
        FleetUrl.parse(text)
    assert "SECRET" not in str(refusal.value)
    assert refusal.value.__cause__ is None


@given(st.text(min_size=1), st.text(min_size=1))
def test_any_credentials_survive_and_stay_out_of_sight(username, password):
    url = FleetUrl("mqtt", "host", 1, username, f"SECRET{password}")
    assert FleetUrl.parse(url.with_password()) == url
    assert ":SECRET" not in str(url)
    assert "password" not in repr(url).replace(repr(username), "")


@given(st.text(st.sampled_from(list("ab1:/@[]?#%=&.+ é\ud800"))))
def test_any_text_is_refused_or_understood(text):
    with suppress(InputError):
        url = FleetUrl.parse(f"mqtt://{text}")
        assert FleetUrl.parse(url.with_password()) == url


@pytest.mark.parametrize("password", ["pear[42]tree", "]", "a@b", "100%", "ｐ＠ß℀", "a:b\\c"])
def test_signs_in_a_password_that_mean_nothing_there_need_no_escape(password):
    assert FleetUrl.parse(f"mqtt://till:{password}@[::1]:1883/shops").password == password
    assert Destination.parse(f"mqtt://till:{password}@hub/seen").broker.password == password


@pytest.mark.parametrize(
    "text", ["ws://host/mqtt", "wss://a:b@host:8084/ws/", "wss://host/v1/mqtt"]
)
def test_a_websockets_path_is_not_taken_for_the_fleet(open_device, text):
    with pytest.raises(InputError, match=r"fleet's name.*\?path="):
        open_device().join(text)


def test_a_fleet_that_is_really_called_so_keeps_its_url():
    stored = FleetUrl.parse("ws://host/mqtt")
    assert FleetUrl.parse(stored.with_password(), is_typed=True) == stored


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_url_in_another_encoding_is_named_as_that(tmp_path, encoding):
    piped = "mqtt://till:" + "é" * (encoding == "cp1252") + "@127.0.0.1:1\r\n"
    said = sdk("join", "-", "--home", tmp_path, stdin=piped.encode(encoding), expect=1)
    assert "not UTF-8 text" in said.stderr
