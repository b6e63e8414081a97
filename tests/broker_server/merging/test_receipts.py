import random

from broker_server.merging.receipts import Receipts

CHANCE = random.Random(0)


def exchange(stored, shown):
    """What the server stores afterwards, the next receipt, and whether it knew the one shown."""
    receipts = Receipts(stored)
    is_known = receipts.edits_given(shown) is not None
    issued = receipts.issue(0, CHANCE, after=shown)
    return receipts.to_bytes(), issued, is_known


def test_a_long_upload_does_not_cost_a_twin_its_receipt():
    stored, idle, _ = exchange(b"", None)
    busy = None
    for _ in range(100):
        stored, busy, _ = exchange(stored, busy)
    assert exchange(stored, idle)[2]
    assert exchange(stored, busy)[2]


def test_a_receipt_outlasts_any_number_of_lost_replies():
    stored, held, _ = exchange(b"", None)
    for _ in range(100):
        stored, _, is_known = exchange(stored, held)
        assert is_known


def test_the_room_for_a_devices_receipts_is_bounded():
    stored = b""
    for _ in range(50):
        held = None
        for _ in range(20):
            stored, held, _ = exchange(stored, held)
    assert len(stored) == 1024
