"""A server's coordinator without a broker, hand-made participants, and real couriers."""

import random

import numpy as np
from safetensors.numpy import load_file, save

from broker_server.home import ServerHome
from broker_server.rounds.coordinator import Coordinator
from broker_server.rounds.operator import start_run
from broker_server.rounds.run import Rules
from edge_sdk.protocol.chunks import CHUNK_BYTES, FileRef
from edge_sdk.protocol.messages import (
    Chunk,
    FetchRequest,
    PutRequest,
    Refusal,
    RoundRequest,
    Stored,
    decode_from_server,
    decode_request,
)
from edge_sdk.protocol.recipe import Recipe
from edge_sdk.protocol.rounds import Offer, Standing, Task, Update
from edge_sdk.protocol.wire import MAX_MESSAGE_BYTES, digest
from edge_sdk.store.layout import Home
from edge_sdk.sync.training_files import TrainingFiles
from edge_sdk.sync.training_rounds import TrainingRounds

ID = b"request!"
RECIPE = Recipe(architecture="conv4")


class Office:
    """The server's side, on a clock of its own. Every request meets a newly started worker."""

    def __init__(self, folder, quota_bytes=10**8):
        self.home = ServerHome.create(folder)
        self.now = 1e9
        self.quota_bytes = quota_bytes

    @property
    def shelf(self):
        return Coordinator.of(self.home).shelf

    def start(self, recipe=RECIPE, checkpoint=None, **rules):
        """Two participants are enough, unless `rules` say otherwise."""
        start_run(self.home, recipe, Rules(**{"deadline_s": 30, "quorum": 2, **rules}), checkpoint)

    def serve(self, name, request):
        request = decode_request(request.encode())
        if isinstance(request, FetchRequest):
            data = self.shelf.read_chunk(request.sha256, request.offset)
            reply = Chunk(request.id, data) if data else Refusal(request.id, "No such file.")
        else:
            coordinator = Coordinator.of(self.home)
            reply = coordinator.serve(name, request, quota_bytes=self.quota_bytes, now=self.now)
        assert len(reply.encode()) <= MAX_MESSAGE_BYTES
        return decode_from_server(reply.encode())

    def weights(self):
        return load_file(self.shelf.weights_of(self.shelf.run()))

    def history(self):
        return self.shelf.history(self.shelf.run())


class Puppet:
    """Speaks the protocol, and sends weights that hold one value throughout."""

    def __init__(self, office, name, labels="ab", architectures=("conv4",)):
        self.office, self.name = office, name
        self.offer = Offer(architectures, tuple(labels), 10).encode()
        self.task = self.task_hash = None
        self.ask()

    def ask(self, trouble=None):
        request = RoundRequest(ID, digest(self.offer), self.offer, self.task_hash, trouble)
        reply = self.office.serve(self.name, request)
        if reply.task:
            self.task, self.task_hash = Task.decode(reply.task), digest(reply.task)
        return Standing.decode(reply.standing)

    def tensors(self, value):
        return {
            "kernel": np.full((200, 200), value, np.float32),
            "steps": np.array(7),
            "fleet_classifier.weight": np.full((len(self.task.labels), 3), value, np.float32),
        }

    def chunks(self, content, examples=10):
        update = Update(self.task_hash, FileRef.of(content), examples, 1 / examples, 0.5).encode()
        return [
            PutRequest(ID, update, start, content[start : start + CHUNK_BYTES])
            for start in range(0, len(content), CHUNK_BYTES)
        ]

    def send(self, content, examples=10):
        """The first reply that is not `Stored`, or else the last."""
        for chunk in self.chunks(content, examples):
            if not isinstance(reply := self.office.serve(self.name, chunk), Stored):
                break
        return reply

    def train(self, value, examples=10, **changed):
        assert self.ask().task_hash
        tensors = {**self.tensors(value), **changed}
        return self.send(save({k: v for k, v in tensors.items() if v is not None}), examples)


class Gateway:
    """A device's real side of training, whose requests the test delivers."""

    def __init__(self, folder, office):
        self.name, self.office = folder.name, office
        self.files = TrainingFiles(Home.create(folder))
        self.sent = []
        self.restart()

    def restart(self):
        self.rounds = TrainingRounds(self.files, random.Random(0))

    def carry(self, most=1000, tamper=lambda reply: reply):
        """Let a little time pass, and exchange messages until the device has none."""
        self.office.now += 0.5
        now = self.office.now
        for _ in range(most):
            self.rounds.look(now)
            if now < self.rounds.wake_at:
                break
            self.sent.append(request := self.rounds.request(now))
            if reply := tamper(self.office.serve(self.name, request)):
                self.rounds.take(request, reply, now)
