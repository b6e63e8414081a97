import json
from contextlib import suppress

import msgpack
import pytest
from hypothesis import given, strategies as st

from edge_sdk import FormatError
from tests import GOLDEN
from tests.edge_sdk.protocol.samples import SAMPLES

GOLDEN = {
    name: sample
    for file in (GOLDEN).glob("protocol-v*.json")
    for name, sample in json.loads(file.read_text()).items()
}

every_format = pytest.mark.parametrize("name", SAMPLES)
any_value = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=8)
    | st.binary(max_size=34),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=6), inner, max_size=3)
    ),
    max_leaves=4,
)


def fields_of(name):
    return msgpack.unpackb(bytes.fromhex(GOLDEN[name]))


@every_format
def test_the_golden_bytes_are_written_and_read(name):
    value, decode = SAMPLES[name]
    assert value.encode().hex() == GOLDEN[name]
    assert decode(bytes.fromhex(GOLDEN[name])).encode().hex() == GOLDEN[name]


@every_format
def test_unknown_fields_are_ignored(name):
    extended = msgpack.packb({**fields_of(name), "from the future": [1, {"x": b""}]})
    assert SAMPLES[name][1](extended).encode().hex() == GOLDEN[name]


@every_format
def test_an_unknown_version_is_named(name):
    with pytest.raises(FormatError, match="format version 3"):
        SAMPLES[name][1](msgpack.packb({**fields_of(name), "v": 3}))


@every_format
@pytest.mark.parametrize(
    "payload",
    [b"", b"\x91" * 40_000, b"\xdd\xff\xff\xff\xff", b"\x81\x90\x01", b"\xc0", bytes(50_000)],
    ids=["empty", "deep", "huge array", "list as key", "nil", "oversized"],
)
def test_hostile_msgpack_is_refused(name, payload):
    with pytest.raises(FormatError):
        SAMPLES[name][1](payload)


def assert_refused_or_stable(decode, payload):
    """Whatever is accepted can be written again, and then reads the same."""
    with suppress(FormatError):
        again = decode(payload).encode()
        assert decode(again).encode() == again


@every_format
@given(data=st.data())
def test_any_value_in_any_field_is_refused_or_understood(name, data):
    fields = fields_of(name)
    fields[data.draw(st.sampled_from(sorted(fields)))] = data.draw(any_value)
    assert_refused_or_stable(SAMPLES[name][1], msgpack.packb(fields))


@every_format
@given(data=st.data())
def test_damaged_bytes_are_refused_or_understood(name, data):
    payload = bytearray.fromhex(GOLDEN[name])
    at = data.draw(st.integers(0, len(payload) - 1))
    payload[at : at + data.draw(st.integers(0, 3))] = data.draw(st.binary(max_size=3))
    assert_refused_or_stable(SAMPLES[name][1], bytes(payload))
