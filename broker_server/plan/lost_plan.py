"""Makes a lost plan again, from what the devices last said and the encoders that are left."""

from collections import Counter
from dataclasses import dataclass, field, replace

from broker_server.database import Database
from broker_server.database.survey import Survey
from broker_server.plan.encoder_files import EncoderFiles
from edge_sdk.protocol import MAX_COPIES, Copy, Plan, Space


@dataclass(frozen=True)
class Traces:
    """What the database shows of a plan. A fleet that never had one has left none."""

    devices: Counter[str] = field(default_factory=Counter)
    """By the space in which they last worked."""
    past: frozenset[str] = frozenset()
    """The spaces that hold classes, though no device is preparing for them."""

    @classmethod
    def find(cls, database: Database | None) -> "Traces":
        if database is None:
            return cls()
        with database.reading() as transaction:
            contacts = Survey(transaction).contacts()
            taught = frozenset(filter(transaction.classes, transaction.spaces()))
        devices = Counter(contact.space for contact in contacts if contact.space)
        return cls(devices, taught - {contact.ready for contact in contacts})

    def plan_for(self, active: Space, files: EncoderFiles) -> Plan:
        from edge_sdk.encoder import read_info

        spaces = {active.id: active}
        for file in files.whole_ones():
            info = read_info(files.path(file.sha256))
            space = spaces.get(info.space) or Space(info.space, info.dimensions, info.normalised)
            copies = *space.copies, Copy(file, info.precision, info.target)
            spaces[space.id] = replace(space, copies=copies[:MAX_COPIES])
        active = spaces.pop(active.id)
        staged = next((space for space in spaces.values() if space.id not in self.past), None)
        previous = next((space for space in spaces.values() if space != staged), None)
        return Plan(active, staged, previous)
