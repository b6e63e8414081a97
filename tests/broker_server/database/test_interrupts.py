"""A KeyboardInterrupt may land on any line of a transaction, SQLAlchemy's included."""

from contextlib import closing

import pytest

from broker_server.database import Database
from tests.interrupting import in_another_thread, interruptions


@pytest.mark.filterwarnings("ignore")  # Of what the interrupt has left to the garbage collector.
def test_a_transaction_that_is_interrupted_anywhere_leaves_nothing_open(home, database):
    def count(database):
        with database.writing() as transaction:
            transaction.fleet.renames += 1
            transaction.save_fleet()
        return transaction.fleet.renames

    parts = ["/broker_server/", "/edge_sdk/", "/contextlib", "/sqlalchemy/engine/util"]
    if not database.shared:  # Each try costs a new connection, and PostgreSQL's are slow.
        parts += ["/sqlalchemy/engine/base", "/sqlalchemy/pool/"]

    def write_path(file):
        return any(part in file for part in parts)

    tried = 0
    with closing(Database.open(home)) as other:
        for error in interruptions(lambda: count(database), write_path, every_pass=False):
            tried += 1
            before = in_another_thread(lambda: count(other))
            assert in_another_thread(lambda: count(database)) == before + 1, error
            assert count(database) == before + 2, error
            with other.reading() as transaction:
                assert transaction.fleet.renames == before + 2, error
    assert tried > 100
