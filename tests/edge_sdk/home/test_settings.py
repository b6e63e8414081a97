"""A device that was told to keep no pictures does not start to because its database was lost."""

import pytest

from edge_sdk import Device
from tests.commands import sdk, teach


@pytest.mark.parametrize("copied", ["by configure", "on opening"])
def test_the_settings_outlive_the_database(tmp_path, tiny_encoder, copied):
    with Device.open(tmp_path, encoder=tiny_encoder) as device:
        chosen = device.configure(keep_pictures=False, share_spread=False, picture_cap_mb=5)
    if copied == "on opening":  # As a home of an earlier release is.
        (tmp_path / "settings.json").unlink()
        Device.open(tmp_path).close()
    (tmp_path / "device.db").write_bytes(b"")
    sdk("doctor", "--start-afresh", "--home", tmp_path)
    with Device.open(tmp_path) as device:
        teach(device, "cat", 0, range(2))
        assert (device.configure(), device.status().picture_bytes) == (chosen, 0)


def test_a_damaged_copy_is_written_again(tmp_path):
    with Device.open(tmp_path) as device:
        device.configure(share_spread=False)
    good = (tmp_path / "settings.json").read_bytes()
    (tmp_path / "settings.json").write_bytes(good[:9])
    Device.open(tmp_path).close()
    assert (tmp_path / "settings.json").read_bytes() == good
