"""A device's real roll-out, fed from a server's real plan with no link between them."""

from broker_server.plan.plans import Plans
from edge_sdk.sync.rollout import Rollout
from edge_sdk.sync.rules.replica import Replica


class Following:
    def __init__(self, device, server_home):
        self.device, self.plans = device, Plans(server_home)
        self.bytes_fetched = 0
        self.restart()

    def restart(self):
        self.rollout = Rollout(self.device._ledger, self.device._encoders)

    def settle(self, on_chunk=lambda data: data):
        """As one `sync`: step until nothing is under way, or the server withholds the file."""
        with self.device._store.writing():
            self.device._store.state.add(syncs_asked=1)
        Replica(self.device._ledger).take_plan(self.plans.read())
        for _ in range(1000):
            self.rollout.step()
            if download := self.rollout.download:
                data = self.plans.read_chunk(download.file.sha256, download.offset)
                if data is None:
                    return self.rollout
                self.bytes_fetched += len(data)
                download.add(on_chunk(data))
            elif not self.rollout.activity:
                return self.rollout
        raise AssertionError("The roll-out never settles.")


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.glob("*") if file.is_file()}


def spoil_weights(file):
    """Damage that leaves the file's size and its metadata as they are."""
    with file.open("r+b") as opened:
        opened.seek(1000)
        opened.write(bytes(60_000))
