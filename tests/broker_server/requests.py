"""Requests as a client in another language might send them."""

import secrets

import msgpack
import numpy as np

from edge_sdk.protocol.items.contribution import Batch, Contribution
from edge_sdk.protocol.messages import SyncRequest, decode_from_server
from edge_sdk.protocol.plan import Space
from edge_sdk.protocol.wire import MAX_MESSAGE_BYTES

SPACE = Space("aaaa", 16, normalised=True)


def unit_vectors(count, seed=0, space=SPACE):
    vectors = np.random.default_rng(seed).normal(1, 1, (count, space.dimensions))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def seal(label="cat", vectors=None, space=SPACE):
    vectors = unit_vectors(3, space=space) if vectors is None else vectors
    ids = [secrets.token_bytes(8) for _ in vectors]
    batch = Batch(secrets.token_bytes(16), label)
    return Contribution.seal(batch, space.id, ids, vectors, share_spread=True)


def spoil(body, **changes):
    return msgpack.packb({**msgpack.unpackb(body), **changes})


def sync(*contributions, space=SPACE, edits=(), **fields):
    bodies = [one if isinstance(one, bytes) else one.encode() for one in contributions]
    id_ = secrets.token_bytes(8)
    items = {"contributions": bodies, "edits": edits}
    return SyncRequest(id_, bytes(8), space=space, items=items, **fields).encode()


def ask(worker, payload, device="till", now=0.0):
    ((addressee, reply),) = worker.answer([(device, payload)], now)
    assert addressee == device
    assert len(reply.encode()) <= MAX_MESSAGE_BYTES
    return decode_from_server(reply.encode())


def stored(database, space=SPACE):
    with database.reading() as transaction:
        classes = transaction.classes(space.id)
    return {label: sum(variants.values()) for label, variants in classes.items()}
