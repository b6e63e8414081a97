"""Real stores, machines and workers, held in memory so that they can be copied and destroyed."""

import functools
import sqlite3
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import sqlalchemy as sa

from broker_server.access import Access
from broker_server.database import Database
from broker_server.database.identity import KEY_BYTES, Identity
from broker_server.database.sqlite import Sqlite
from broker_server.plan.plans import Plans
from broker_server.worker import Worker
from edge_sdk.home.belonging import go_by
from edge_sdk.home.ledger import Ledger
from edge_sdk.protocol.plan import Space
from edge_sdk.store import Store, connect, create_schema
from edge_sdk.sync.rules.conversation import Conversation
from edge_sdk.sync.rules.replica import Replica
from tests.simulation.lines import Line

LABELS = ("a", "b", "c", "d")
MOST_DEVICES = 4
MOST_EXAMPLES = 48
SPACE = Space("aaaa", MOST_EXAMPLES + 1, normalised=False)
NEXT_SPACE = Space("bbbb", MOST_EXAMPLES + 1, normalised=False)


def vector_of(example, *, odd=False):
    """The last number puts an odd example far from its class."""
    vector = np.eye(1, SPACE.dimensions, example, dtype=np.float32)[0]
    vector[-1] = 4 * odd
    return vector


def copy_of(connection):
    copy = connect(":memory:")
    connection.backup(copy)
    return copy


@dataclass
class Model:
    """What a disk must hold, tracked apart from the product. It is copied along with the disk."""

    examples: set = field(default_factory=set)
    withdrawn: set = field(default_factory=set)
    held: set = field(default_factory=set)

    def copy(self):
        return Model(set(self.examples), set(self.withdrawn), set(self.held))

    def absorb(self, other):
        self.examples |= other.examples - other.held
        self.withdrawn |= other.withdrawn


@functools.cache
def _new_home():
    connection = connect(":memory:")
    create_schema(connection)
    store = Store(connection, "template")
    with store.writing():
        store.spaces.add(SPACE)
        store.spaces.add(NEXT_SPACE)
        store.state.set_spaces(space=SPACE.id)
    return connection


class SimulatedDevice:
    def __init__(self, name, chance, image=None):
        self.name = name
        self._chance = chance
        self.last_read = None, None
        self.model_when_asking = None
        self.line = Line()
        self.flash(image)

    def image(self):
        return copy_of(self.connection), self.model.copy()

    def flash(self, image):
        connection, model = image or (_new_home(), Model())
        self.connection, self.model = copy_of(connection), model.copy()
        self.store = Store(self.connection, self.name)
        self.recall = None
        self.boot()

    def boot(self):
        self.ledger = Ledger(self.store, self._chance)
        go_by(self.store, self.name)
        self.replica = Replica(self.ledger)
        self.conversation = Conversation(self.replica, self._chance)
        self.line = Line(self.line.bytes_per_s)

    def lose_power_soon(self):
        """Make the database fail somewhere inside one of its next statements."""

        def fail():
            if not self.connection.in_transaction:  # A commit that has happened cannot fail.
                return 0
            self.connection.set_progress_handler(None, 0)
            return 1

        self.connection.set_progress_handler(fail, self._chance.randint(5, 60))


class _PlansInMemory(Plans):
    def __init__(self):
        self.body = None

    def read(self):
        return self.body

    def read_chunk(self, sha256, offset):
        return None


class _NoMetrics:
    def current(self, wanted):
        return {}

    def content(self, sha256):
        return None


@functools.cache
def _database(fleet):
    """One engine for all seeds, since it caches compiled statements; and its empty content.

    That holds the fleet's identity, as the server's home would.
    """
    connection = sqlite3.connect(":memory:", isolation_level=None)
    engine = sa.create_engine("sqlite://", creator=lambda: connection, poolclass=sa.StaticPool)
    database = Database(Sqlite(engine))
    with database.writing() as transaction:
        transaction.save_identity(Identity((fleet.encode().ljust(KEY_BYTES),)))
    return database, connection, copy_of(connection)


class SimulatedServer:
    def __init__(self, chance, *, with_metric, fleet="ours"):
        self.database, self._connection, self._empty = _database(fleet)
        self.plans = _PlansInMemory()
        self._chance = chance
        self._with_metric = with_metric
        self.restore(None)
        with self.database.reading() as transaction:
            self.identity = transaction.identity

    def backup(self):
        return copy_of(self._connection), self.model.copy()

    def restore(self, backup):
        connection, model = backup or (self._empty, Model())
        connection.backup(self._connection)
        self.model = model.copy()
        self.boot()

    def boot(self):
        nobody = Access(Path(__file__).with_name("nobody"))
        self.workers = [
            Worker(self.database, self.plans, nobody, chance=self._chance) for _ in "ab"
        ]
        if not self._with_metric:
            for worker in self.workers:
                worker._metrics = _NoMetrics()
