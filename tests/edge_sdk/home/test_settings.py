"""A device that was told to keep no pictures does not start to because its database was lost."""

import pytest

from edge_sdk import Device, InputError, Settings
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


def test_a_copy_that_lacks_a_later_setting_still_keeps_the_others(tmp_path):
    Device.open(tmp_path).close()
    (tmp_path / "settings.json").write_text('{"v": 1, "keep_pictures": false}')
    (tmp_path / "device.db").write_bytes(b"damaged" * 100)
    sdk("doctor", "--start-afresh", "--home", tmp_path)
    with Device.open(tmp_path) as device:
        assert device.configure() == Settings(keep_pictures=False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classifier": "knn"}, "'metric' or 'euclidean', not 'knn'"),
        ({"picture_cap_mb": -1}, "from 0 to"),
        ({"picture_cap_mb": float("nan")}, "from 0 to"),
        ({"keep_picture": False}, "no setting keep_picture;"),
    ],
)
def test_one_bad_setting_changes_none(open_device, change, message):
    device = open_device()
    with pytest.raises(InputError, match=message):
        device.configure(share_spread=False, **change)
    assert device.configure() == Settings()
