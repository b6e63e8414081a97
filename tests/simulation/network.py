"""Carries a fleet's messages: late, twice or never."""

import math

from edge_sdk.errors import StorageError
from edge_sdk.protocol.messages import SyncReply, SyncRequest, decode_request
from edge_sdk.sync.rules import conversation
from tests.simulation.fleet import Fleet
from tests.simulation.parts import (
    SPACE,
)
from tests.simulation.promises import present


class Network(Fleet):
    def settle(self):
        """No more faults, and nobody asks for a sync: the devices' own timers must do."""
        self.loss = self.doubling = self.delay = 0
        for device in self.devices:
            device.connection.set_progress_handler(None, 0)
        # A slow line may do without announcements, and a late reply may end the first exchange.
        excused = [
            d for d in self.devices if d.conversation.unanswered or d.line.bytes_per_s < math.inf
        ]
        self._wait_for_calm()
        if not all(map(self._agrees, excused)):
            self._wait_for_calm()

    def _wait_for_calm(self):
        self.now += conversation.ASK_EVERY_S
        calm_ticks = 0
        for _ in range(3000):
            self.tick(self.devices)
            calm = not self.requests and all(self._is_idle(device) for device in self.devices)
            calm_ticks = calm_ticks + 1 if calm else 0
            if calm_ticks == 3:  # By then, an announcement that had to rest has gone out.
                return
        raise AssertionError("the fleet never settles")

    def _is_idle(self, device):
        waiting = device.conversation.wake_at < self.now + conversation.FIRST_RETRY_S
        busy = waiting or device.line.busy or device.replica.has_unsent()
        return device.conversation.finished and not busy

    def tick(self, online):
        self.now += self.chance.uniform(0.1, 1.5)
        for device in online:
            self._surviving_power_cuts(device, self._speak, device)
        arriving = self._deliver(self.requests)
        worker = self.chance.choice(self.server.workers)
        for (name, payload, model), (_, reply) in self._serve(worker, arriving):
            request = decode_request(payload)
            if isinstance(reply, SyncReply) and not (request.more or reply.resend):
                self.server.model.absorb(model)
            self.replies.append((name, reply.encode()))
        if not self.loss or (arriving and self.chance.random() < 0.5):
            heads = self.chance.choice(self.server.workers).heads(self.now)
            self.replies += [(None, head.encode()) for head in heads if head.space == SPACE.id]
        for name, payload in self._deliver(self.replies):
            for device in online:
                if name == device.name or (name is None and device.conversation.listens(self.now)):
                    device.line.down.put(payload, self.now, device.line.time_s(payload))
        for device in online:
            for payload, took_s in list(device.line.down.arrived(self.now)):
                self._surviving_power_cuts(device, self._hear, device, payload, took_s)

    def _serve(self, worker, arriving):
        answers = worker.answer([(name, payload) for name, payload, _ in arriving], self.now)
        assert len(answers) == len(arriving)
        is_sync = [isinstance(decode_request(one[1]), SyncRequest) for one in arriving]
        # A worker answers fetches first.
        ordered = [
            one for _, one in sorted(zip(is_sync, arriving, strict=True), key=lambda p: p[0])
        ]
        return zip(ordered, answers, strict=True)

    def _deliver(self, queue):
        """Take what arrives now out of a queue; the rest is lost, or comes later, or again."""
        self.chance.shuffle(queue)
        arriving, staying = [], []
        for message in queue:
            if self.chance.random() < self.delay:
                staying.append(message)
            elif self.chance.random() >= self.loss:
                arriving.append(message)
                if self.chance.random() < self.doubling:
                    staying.append(message)
        queue[:] = staying
        return arriving

    def _speak(self, device):
        if device.conversation.finished and device.replica.has_unsent():
            device.conversation.ask()
        line = device.line
        if line.busy:
            device.conversation.moving(self.now)
        if payload := device.conversation.poll(self.now):
            if device.conversation.unanswered == 1:
                is_sync = isinstance(decode_request(payload), SyncRequest)
                device.model_when_asking = device.model.copy() if is_sync else None
            else:
                assert not line.busy, "a retry piles up behind what is on its way"
            request = device.name, payload, device.model_when_asking
            line.up.put(request, self.now, line.time_s(payload))
        for request, _ in line.up.arrived(self.now):
            device.conversation.delivered(self.now)
            self.requests.append(request)

    def _hear(self, device, payload, took_s):
        before, exchanges = self._knowledge(device), device.conversation.exchanges
        device.conversation.receive(payload, self.now, took_s)
        assert device.conversation.problem is None, device.conversation.problem
        after = self._knowledge(device)
        gone = {*before.labels} - {*after.labels} - self.edited_labels
        for label in gone:  # A lesson of two fleets may come to count under this one's label.
            held = present(one for one in before.prototypes if one.label == label)
            moved = self.repeated & (present(after.prototypes) | self.ever_withdrawn)
            assert held <= moved, f"{device.name} lost the class {label}, which nobody edited"
        if device.conversation.exchanges > exchanges:
            self._check_device(device, device.model.examples, device.model.withdrawn)

    def _surviving_power_cuts(self, device, action, *arguments):
        try:
            action(*arguments)
        except StorageError:
            device.boot()
