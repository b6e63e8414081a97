"""How a home comes by its encoder, when no fleet hands one out."""

from pathlib import Path

from edge_sdk.encoder.metadata import read_info
from edge_sdk.encoders import Encoders
from edge_sdk.errors import EncoderError
from edge_sdk.knowledge import Knowledge
from edge_sdk.ledger import Ledger
from edge_sdk.progress import Progress
from edge_sdk.protocol.plan import Plan
from edge_sdk.reembedding import catch_up
from edge_sdk.store import Store


def install_default(store: Store, encoders: Encoders, progress: Progress) -> None:
    """Give a home without an encoder the default one, at the size that its classes need."""
    from edge_sdk.encoder.default import DEFAULT_SIZE, default_size_of

    with store.reading():
        state = store.state.get()
    size = default_size_of(state.space) if state.space else DEFAULT_SIZE
    if size is None:
        reason = f"\n{state.last_error}" if state.last_error else ""
        raise EncoderError(
            f"This device knows its classes in space {state.space}, but has no encoder for it. "
            "Give that encoder with --encoder FILE, or have the server hand it out with "
            f"`broker-server rollout stage FILE`.{reason}"
        )
    encoders.install_default(size, progress)


def pick_encoder(store: Store, encoders: Encoders, file: Path, *, home: Path) -> None:
    """Honour `Device.open(encoder=file)`."""
    info = read_info(file)
    with store.reading():
        state, met = store.state.get(), store.spaces.encoders()
        space = state.space
        blank = space != info.space and not Knowledge.read(store, space).counts()
    if space == info.space:
        if encoders.info_for(space) != info:
            encoders.install(file)
    elif state.receipt and info.space in met:
        pass  # An app names the encoder that it shipped with, and must start after a roll-out too.
    elif blank:
        encoders.install(file)
        _take_up(store, encoders, info.space)
    else:
        raise EncoderError(
            f"{home} knows its classes in space {space}, but {file} is space {info.space}.\n"
            "Leave out --encoder to keep the old one, use another --home, "
            "or move the classes with `edge-sdk switch-encoder`."
        )


def switch_encoder(
    ledger: Ledger, encoders: Encoders, file: Path, *, joined: bool, force: bool, progress: Progress
) -> None:
    """Re-embed the kept pictures, then predict with the new encoder. A kill resumes."""
    store, space = ledger.store, read_info(file).space
    with store.reading():
        state = store.state.get()
    wanted = Plan.decode(state.plan).active.id if joined and state.plan else space
    if space not in (wanted, state.space):
        raise EncoderError(
            f"{file} is space {space}, but this device's fleet works in space {wanted}.\n"
            "Move the whole fleet with `broker-server rollout`, or `edge-sdk leave` it first."
        )
    encoder = encoders.install(file)
    catch_up(ledger, encoder, progress)
    with store.reading():
        # A fleet brings the other devices' classes back by itself.
        known = store.examples.counts() if joined else Knowledge.read(store, state.space).counts()
        lost = known.keys() - Knowledge.read(store, space).counts()
    if lost and not force:
        raise EncoderError(
            f"This device has no pictures of {', '.join(sorted(lost)[:20])}, so the new encoder "
            f"would lose {len(lost):,} of its classes. Add --force to switch all the same."
        )
    _take_up(store, encoders, space)
    catch_up(ledger, encoder, progress)  # With whatever was taught meanwhile.


def _take_up(store: Store, encoders: Encoders, space: str) -> None:
    with store.writing():
        plan = store.state.get().plan
        store.state.set(space=space, next_space=None)
        store.state.touch()
    encoders.keep_only({space, *(Plan.decode(plan).spaces if plan else ())})
