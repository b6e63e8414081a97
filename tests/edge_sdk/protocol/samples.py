"""One fixed value of every wire format. tests/golden/protocol-v*.json hold their bytes."""

from dataclasses import replace

import numpy as np

from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.drift_report import DriftReport
from edge_sdk.protocol.items.contribution import Batch, Contribution, batch_id, example_id
from edge_sdk.protocol.items.details import Amendment
from edge_sdk.protocol.items.edits import (
    Configuration,
    Description,
    Removal,
    Rename,
    Ruling,
    Suspension,
    Withdrawal,
    decode_edit,
)
from edge_sdk.protocol.items.signature import Signature
from edge_sdk.protocol.items.spread import Spread
from edge_sdk.protocol.merging.prototype import Prototype
from edge_sdk.protocol.messages import (
    Chunk,
    FetchRequest,
    Head,
    Hello,
    PutRequest,
    Refusal,
    RoundReply,
    RoundRequest,
    Stored,
    SyncReply,
    SyncRequest,
    Welcome,
    decode_from_server,
    decode_request,
)
from edge_sdk.protocol.plan import Copy, Plan, Space, plan_hash
from edge_sdk.protocol.recipe import Recipe
from edge_sdk.protocol.rounds import Offer, Standing, Task, Update
from edge_sdk.protocol.wire import digest

SPACE = Space("0123456789abcdef", 4, normalised=True)
BATCH = Batch(bytes(range(16)), "Äpfel", "bagged", renames=1)
IDS = (b"example1", b"example2")
MEAN = np.array([0.5, -0.5, 0.25, 0], "<f2")
FILE = FileRef.of(b"content")

contribution = Contribution(BATCH, SPACE.id, IDS, MEAN, Spread(0.4375, (MEAN / 2).tobytes()))
rename = Rename(2, "Äpfel", "apples")
prototype = Prototype("apples", "bagged", 2, MEAN)
plan = Plan(SPACE, Space("fedcba9876543210", 8, False, (Copy(FILE, "qdq", "qnn"),)), serial=3)
_hash, _plan_hash = digest(prototype.encode()), plan_hash(plan.encode())
offer = Offer(("conv4", "timm:resnet34"), ("Äpfel", "pears"), 40)
recipe = Recipe(architecture="conv4", strategy="fusion-conv", size=28, grey=True)
task = Task(b"some run", 2, recipe, offer.labels, FILE)
_task_hash = digest(task.encode())
standing = Standing("running", b"some run", 1, 20, _task_hash, "a note")
update = Update(_task_hash, FILE, 40, 0.25, 0.875)

SAMPLES = {
    "contribution": (contribution, Contribution.decode),
    "withdraw": (Withdrawal(BATCH.id, BATCH.label, IDS[:1]), decode_edit),
    "rename": (rename, decode_edit),
    "remove": (Removal("apples", b"a nonce!"), decode_edit),
    "prototype": (prototype, Prototype.decode),
    "plan": (plan, Plan.decode),
    "sync": (
        SyncRequest(
            b"request1",
            b"this run",
            b"receipt1",
            SPACE,
            7,
            _plan_hash,
            {"contributions": [contribution.encode()], "edits": [rename.encode()]},
            more=True,
            ready="fedcba9876543210",
            trouble="none",
            version=1,
        ),
        decode_request,
    ),
    "synced": (
        SyncReply(
            b"request1",
            b"receipt2",
            True,
            ["", "a reason"],
            plan.encode(),
            [rename.encode()],
            [prototype.encode()],
            8,
            _hash,
            FILE,
            twin=True,
            retry_after_s=2.5,
        ),
        decode_from_server,
    ),
    "fetch": (FetchRequest(b"request2", FILE.sha256, 3), decode_request),
    "chunk": (Chunk(b"request2", b"tent"), decode_from_server),
    "refused": (Refusal(b"request3", "It is busy.", 1.5, plan.encode()), decode_from_server),
    "head": (
        Head(SPACE.id, _hash, 8, _plan_hash, [prototype.encode()], FILE, 0.25),
        decode_from_server,
    ),
    "offer": (offer, Offer.decode),
    "task": (task, Task.decode),
    "standing's body": (standing, Standing.decode),
    "update": (update, Update.decode),
    "round": (
        RoundRequest(b"request4", digest(offer.encode()), offer.encode(), _task_hash, "none"),
        decode_request,
    ),
    "standing": (
        RoundReply(b"request4", standing.encode(), task.encode(), introduce=True),
        decode_from_server,
    ),
    "put": (PutRequest(b"request5", update.encode(), 3, b"tent"), decode_request),
    "stored": (Stored(b"request5", 7), decode_from_server),
}

_FLEET, _SEAL, _KEY = b"fleet id", b"a sixteen b seal", b"a secret"
_KEYED = Batch(batch_id(b"pictures"), "apples", revision=1, foreign=True)
_forgetting = Withdrawal(_KEYED.id, "apples", (example_id(_KEYED.id, _KEY),), keys=(_KEY,))
_TAUGHT = {bytes(16): 1, b"another batch id": 2}
_AMENDMENTS = (
    Amendment("apples", (("article", "0042"), ("price", "")), retired=False),
    Amendment("pears", afresh=True),
)

SAMPLES |= {
    "revised contribution": (replace(contribution, batch=_KEYED), Contribution.decode),
    "forgetting": (_forgetting.unnamed(), decode_edit),
    "sealed withdraw": (replace(_forgetting, keys=(), teacher="till", seal=_SEAL), decode_edit),
    "sealed rename": (replace(rename, seal=_SEAL), decode_edit),
    "sealed remove": (Removal("apples", b"a nonce!", _SEAL), decode_edit),
    "ruling": (Ruling("till", 1_800_000_000_000, True, _SEAL), decode_edit),
    "describe": (Description(2, 1_800_000_000_000, _AMENDMENTS, _SEAL), decode_edit),
    "configure": (Configuration(1_800_000_000_000, None, 0.75, seal=_SEAL), decode_edit),
    "approve": (Configuration(1_800_000_000_000, approve=("till",), seal=_SEAL), decode_edit),
    "suspend": (
        Suspension(bytes(16), 1_800_000_000_000, False, "apple", 5, seal=_SEAL),
        decode_edit,
    ),
    "wait": (Suspension(bytes(16), 0, is_waiting=True, seal=_SEAL), decode_edit),
    "resume": (Suspension(bytes(16), 1_800_000_000_001, True, seal=_SEAL), decode_edit),
    "signed contribution": (
        replace(
            SAMPLES["contribution"][0], signature=Signature(1_800_000_000_000, "day shift", "bay 2")
        ),
        Contribution.decode,
    ),
    "prototype with teachers": (
        replace(SAMPLES["prototype"][0], count=3, roster=_TAUGHT, teachers={bytes(16): "till"}),
        Prototype.decode,
    ),
    "drift": (
        DriftReport(("apple",), 2, {"named": 9, "unsure": 2, "unknown": 1}),
        DriftReport.decode,
    ),
    "sync with lessons": (
        replace(
            SAMPLES["sync"][0], version=2, again=bytes(1), clock=1_800_000_000, drift=b"report"
        ),
        decode_request,
    ),
    "hello": (Hello(b"request6", _FLEET, b"receipt1"), decode_request),
    "welcome": (Welcome(b"request6", _FLEET, known=True), decode_from_server),
    "sync 2": (
        replace(SAMPLES["sync"][0], version=2, limit=2000, fleet=_FLEET, handed_on=bytes(1)),
        decode_request,
    ),
    "synced with the fleet": (replace(SAMPLES["synced"][0], fleet=_FLEET), decode_from_server),
}
