import itertools
from contextlib import closing

import numpy as np
import pytest

from broker_server.access import Access
from broker_server.admin import edits
from broker_server.database import Database
from broker_server.home import ServerHome
from broker_server.merging import fitting
from broker_server.plan.plans import Plans
from broker_server.worker import Worker
from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.items.edits import EVERY_EXAMPLE, Withdrawal
from edge_sdk.protocol.merging.prototype import Prototype
from edge_sdk.protocol.messages import SyncRequest
from edge_sdk.protocol.plan import Space
from edge_sdk.recognition.fitting import fit_metric
from tests.broker_server.requests import SPACE, ask, seal, sync, unit_vectors


@pytest.fixture(autouse=True)
def _time_for_every_fit(monkeypatch):
    monkeypatch.setattr(fitting, "_FIT_BURST_S", 1e6)


def test_any_order_of_arrival_gives_the_same_bits_and_the_plain_mean(tmp_path, new_database_url):
    vectors = unit_vectors(2100)
    parts = [seal("cat", share) for share in np.split(vectors, [1024, 2048, 2099])]
    results = set()
    for number, order in enumerate(list(itertools.permutations(parts))[::5]):
        home = ServerHome.create(tmp_path / str(number))
        with closing(Database.open(home, new_database_url())) as database:
            workers = itertools.cycle(
                [Worker(database, Plans(home), Access(home.access)) for _ in "ab"]
            )
            for part in (*order, order[0]):
                reply = ask(next(workers), sync(part))
        results.add((reply.hash, *reply.prototypes))
    ((_, body),) = results
    assert Prototype.decode(body).count == 2100
    np.testing.assert_allclose(Prototype.decode(body).mean, vectors.mean(axis=0), rtol=2**-10)


def test_a_download_comes_in_pages_and_then_only_what_changed(worker):
    space = Space("wide", 384, normalised=True)
    for first in range(0, 200, 40):
        parts = [
            seal(f"class {n}", unit_vectors(1, n, space), space) for n in range(first, first + 40)
        ]
        ask(worker, sync(*parts, space=space))
    pages = [ask(worker, sync(space=space), "new")]
    while pages[-1].hash is None:
        pages.append(
            ask(
                worker, sync(space=space, cursor=pages[-1].cursor, receipt=pages[-1].receipt), "new"
            )
        )
    assert (len(pages), sum(len(page.prototypes) for page in pages)) == (4, 200)
    worker.heads(1)
    ask(worker, sync(seal("class 7", space=space), space=space))
    update = ask(
        worker, sync(space=space, cursor=pages[-1].cursor, receipt=pages[-1].receipt), "new"
    )
    (head,) = worker.heads(2)
    assert head.prototypes == update.prototypes
    assert [Prototype.decode(body).label for body in head.prototypes] == ["class 7"]
    assert worker.heads(3) == []


def test_the_metric_is_republished_only_for_a_real_change_or_an_edit(worker, database):
    parts = {(f"class {n}", ""): [seal(f"class {n}", unit_vectors(50, n))] for n in range(20)}
    first = ask(worker, sync(*(part for (part,) in parts.values()))).metric
    assert first == FileRef.of(fit_metric(parts).encode())
    one_more = seal("class 0", unit_vectors(1, 99))
    assert ask(worker, sync(one_more)).metric == first

    edits.remove_class(database, "class 19")
    del parts["class 19", ""]
    parts["class 0", ""].append(one_more)
    assert ask(worker, sync()).metric == FileRef.of(fit_metric(parts).encode())


def test_withdrawing_a_whole_batch_repeats_no_withdrawal(worker, database):
    part = seal("cat")
    ask(worker, sync(part))
    for ids in (part.ids, (EVERY_EXAMPLE,)):
        with database.writing() as transaction:
            edits.make_edits(transaction, [Withdrawal(part.batch.id, "cat", ids)])
    assert len(ask(worker, sync()).edits) == 2


def test_a_late_request_of_an_earlier_run_is_no_second_device(worker):
    def twins(runs):
        requests = (SyncRequest(bytes(8), run.encode() * 8, space=SPACE) for run in runs)
        return [ask(worker, request.encode()).twin for request in requests]

    assert not any(twins("abaabb"))
    assert twins("cdcdcd") == [False] * 4 + [True] * 2
