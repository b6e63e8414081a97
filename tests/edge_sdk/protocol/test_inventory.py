"""The arithmetic of what a space lacks, and the size of what a device says about it."""

from collections import Counter

import pytest

from edge_sdk.protocol.merging.inventory import Inventory, Lot
from edge_sdk.protocol.messages import MAX_OUTLOOK_BYTES
from edge_sdk.protocol.outlook import Loss, Outlook


def cats(unlisted=0, **batches):
    lots = [Lot(("cat", ""), name.encode(), count) for name, count in batches.items()]
    return Inventory.of([*lots, Lot(("cat", ""), None, unlisted)])


@pytest.mark.parametrize(
    ("here", "there", "lacking"),
    [
        pytest.param(cats(a=3, b=2), cats(a=3, b=2), 0, id="the same"),
        pytest.param(cats(a=3, b=2), cats(a=1, c=9), 4, id="other batches"),
        pytest.param(cats(a=3, b=2), cats(4), 1, id="no roster there"),
        pytest.param(cats(5, a=3), cats(a=3, c=4), 1, id="no roster here"),
        pytest.param(cats(5, a=3), cats(8), 0, id="a roster that grew too long"),
    ],
)
def test_what_another_space_lacks(here, there, lacking):
    assert sum(lot.examples for lot in here.beyond(there)) == lacking


@pytest.mark.parametrize("name", ["cat", "\x1b[2J", "🐈" * 20, "🐈" * 190])
def test_an_outlook_fits_its_field_whatever_the_classes(name):
    loss = Loss.of({f"{name} {number}": 10**6 for number in range(5000)})
    outlook = Outlook(("f" * 64,) * 3, True, "f" * 64, loss, loss, loss)
    assert len(outlook.encode()) <= MAX_OUTLOOK_BYTES
    assert Outlook.decode(outlook.encode()) == outlook
    assert str(loss).startswith("5,000,000,000 examples of ")
    assert str(loss).endswith("other classes")
    assert str(loss).isprintable()


def test_a_loss_shrinks_by_what_the_new_space_has_gained():
    loss = Loss(10, {"cat": 3, "dog": 2})
    assert loss.less(Counter(cat=3, owl=4)) == Loss(3, {"dog": 2})
