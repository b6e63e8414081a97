import hashlib
from contextlib import suppress
from io import BytesIO

import msgpack
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from edge_sdk import EncoderError, FormatError
from edge_sdk.protocol.pack import MAGIC, Pack
from tests.commands import counts, teach
from tests.edge_sdk.protocol.test_formats import any_value
from tests.encoders import picture, write_tiny_encoder


@pytest.fixture
def teacher(open_device):
    device = open_device("teacher")
    teach(device, "cat", 0, range(4))
    teach(device, "dog", 1, range(3))
    return device


@pytest.fixture
def pack(teacher, tmp_path):
    teacher.pack(tmp_path / "first.pack")
    return tmp_path / "first.pack"


def test_packs_in_any_order_carry_teaching_and_forgetting(teacher, pack, open_device, tmp_path):
    teacher.forget_class("dog")
    teacher.forget_example(teacher.examples("cat")[0].id)
    teach(teacher, "cat", 0, [8, 9])
    teacher.pack(tmp_path / "second.pack")
    for name, order in (("a", ["first", "second", "first"]), ("b", ["second", "first"])):
        pupil = open_device(name)
        for one in order:
            pupil.unpack(tmp_path / f"{one}.pack")
        assert counts(pupil) == {"cat": 5}
        assert pupil.predict(picture(0, 20)).label == "cat"
    teacher.unpack(pack)
    assert counts(teacher) == {"cat": 5}


def test_a_pack_of_another_space_is_refused(pack, open_device, tmp_path):
    pupil = open_device("pupil", write_tiny_encoder(tmp_path / "other.onnx", seed=1))
    with pytest.raises(EncoderError, match="same encoder"):
        pupil.unpack(pack)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-9], "cut short"),
        (lambda content: content[:-9] + bytes(9), "damaged"),
        (lambda content: b"", "not a pack"),
        (lambda content: b"\x80\x04pickle", "not a pack"),
    ],
)
def test_a_damaged_pack_changes_nothing(pack, open_device, damage, message):
    pupil = open_device("pupil")
    pack.write_bytes(damage(pack.read_bytes()))
    with pytest.raises(FormatError, match=f"first.pack.*{message}"):
        pupil.unpack(pack)
    assert pupil.classes() == []


@given(data=st.data())
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_value_in_any_field_is_refused_or_understood(pack, data):
    fields = msgpack.unpackb(pack.read_bytes()[len(MAGIC) + 32 :])
    fields[data.draw(st.sampled_from([*fields, "metric"]))] = data.draw(any_value)
    body = msgpack.packb(fields)
    with suppress(FormatError):
        again = Pack.read(BytesIO(MAGIC + hashlib.sha256(body).digest() + body)).encode()
        assert Pack.read(BytesIO(again)).encode() == again
