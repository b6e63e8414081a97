"""How a home comes by its encoder when no fleet hands one out, and what keeps it from one."""

import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from edge_sdk.base.progress import Progress
from edge_sdk.encoder.default.catalogue import DEFAULT_SIZE, default_info, default_size_of
from edge_sdk.encoder.metadata import EncoderInfo, read_info
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EncoderError, Notice, StorageError, together
from edge_sdk.home.ledger import Ledger
from edge_sdk.home.spaces import active, crossing
from edge_sdk.home.spaces.default import DefaultEncoder
from edge_sdk.home.spaces.installed import InstalledEncoders
from edge_sdk.home.spaces.reembedding import catch_up
from edge_sdk.protocol.outlook import Loss
from edge_sdk.protocol.plan import Plan, Space
from edge_sdk.store import Store
from edge_sdk.store.layout import Home

# Whoever holds the lock is most likely downloading the same file, perhaps over a slow link.
_DOWNLOAD_TIMEOUT_S = 24 * 3600.0

log = logging.getLogger(__name__)


class Target(NamedTuple):
    """An encoder to switch to."""

    name: str
    """For messages."""
    space: str
    install: Callable[[], Encoder]

    @classmethod
    def of_file(cls, file: Path, encoders: InstalledEncoders) -> "Target":
        return cls(str(file), read_info(file).space, partial(encoders.install, file))

    @classmethod
    def of_size(cls, size: int, default: DefaultEncoder, progress: Progress) -> "Target":
        name = f"The default encoder at {size} px"
        return cls(name, default_info(size).space, partial(default.install, size, progress))


def install_default(
    store: Store, encoders: InstalledEncoders, default: DefaultEncoder, progress: Progress
) -> None:
    """Give a home without an encoder the default one, at the size that its classes need."""
    with encoders.changing(timeout_s=_DOWNLOAD_TIMEOUT_S):
        with store.reading():
            state = store.state.get()
        if encoders.name_for(state.space):  # Another command was quicker.
            return
        size = default_size_of(state.space) if state.space else DEFAULT_SIZE
        if size is None:
            reason = f"\n{state.last_error}\n" if state.last_error else ""
            cause = (
                f"This device knows its classes in space {state.space}, but has no encoder for "
                f"it.{reason}"
            )
            advice = (
                "Open the home with that encoder, or have the server hand it out with "
                "`broker-server rollout stage FILE`."
            )
            raise EncoderError(Notice("no-encoder", cause, advice))
        default.install(size, progress)


def pick_size(store: Store, size: int, *, home: Home) -> None:
    """Honour `Device.open(size=size)`. A new home takes that space, and its encoder when needed."""
    info = default_info(size)
    with store.reading():
        space = store.state.get().space
    if space is None:
        with store.writing():
            space = active.meet(store, Space(info.space, info.dimensions, info.normalised))
    if space != info.space and not _has_moved_with_fleet(store, info.space, home):
        own = f"at {known} px" if (known := default_size_of(space)) else f"in space {space}"
        cause = f"{home.path} works {own}, and a size is only for a new home."
        advice = f"To move its classes, switch encoders with size={size}."
        raise EncoderError(Notice("other-size", cause, advice, size=str(size)))


def _has_moved_with_fleet(store: Store, space: str, home: Home) -> bool:
    """An app names the encoder that it shipped with, and must start after a roll-out too."""
    with store.reading():
        state, known = store.state.get(), space in store.spaces.encoders()
    return home.membership.exists() and bool(state.plan or state.last_sync) and known


def pick_encoder(store: Store, encoders: InstalledEncoders, file: Path, *, home: Path) -> None:
    """Honour `Device.open(encoder=file)`. Only a home that lacks an encoder is changed."""
    info = read_info(file)
    if _serve_as_it_is(store, encoders, file, info, Home(home)):
        return
    with encoders.changing():
        if not _serve_as_it_is(store, encoders, file, info, Home(home)):
            encoders.install(file)
            try:  # A sync or a pack may have given a new home its space meanwhile.
                _serve_as_it_is(store, encoders, file, info, Home(home))
            except EncoderError:
                encoders.tidy()
                raise


def switch_encoder(
    ledger: Ledger,
    encoders: InstalledEncoders,
    target: Target,
    *,
    joined: bool,
    force: bool,
    progress: Progress,
) -> None:
    """Re-embed the kept pictures, then predict with the new encoder. A kill resumes."""
    store, (file, space, install) = ledger.store, target
    with encoders.changing():
        with store.reading():
            _check_fleet(store, file, space, joined=joined)
            if not force:
                _check_losses(store, space, joined=joined, unusable=())
            awaited = _awaiting(store, space)
        encoder = install()
        try:
            catch_up(ledger, encoder, progress, sparing=encoders.folder.parent)
            with store.writing():  # Other commands may have taught, unpacked or synced meanwhile.
                _check_fleet(store, file, space, joined=joined)
                if not force:
                    unusable = awaited & _awaiting(store, space)
                    _check_losses(store, space, joined=joined, unusable=unusable)
                active.switch(store, space)
        finally:
            with suppress(StorageError):  # The files are gone by the time that a write can fail.
                encoders.tidy()
        catch_up(ledger, encoder, progress)  # With whatever was taught meanwhile.


def crossing_warning(store: Store, encoders: InstalledEncoders) -> Notice | None:
    """For a device that cannot take all that it knows to the fleet's active or staged space."""
    state = store.state.get()
    plan = Plan.decode(state.plan) if state.plan else None
    if not (plan and state.space and (state.next_space or plan.staged)):
        return None
    outlook = crossing.outlook(store)
    target = plan.after(state.space)
    if not (target and outlook.at_risk and (outlook.staying or target == plan.staged)):
        return None
    remedies = _remedies(crossing.losses(store, state.space, target.id))
    if not outlook.staying:
        cause = f"The fleet's staged encoder would lose {outlook.at_risk}."
        return together([Notice("would-lose", cause), *remedies])
    name = encoders.name_for(target.id)
    file = str(encoders.path(name)) if name else "FILE"
    cause = (
        "This device stays with its encoder, and hears of no new classes, since the fleet's "
        f"would lose {outlook.at_risk}."
    )
    force = Notice("stay-or-force", "", f"To do without them, force a switch to {file}.", file=file)
    return together([Notice("staying", cause), *remedies, force])


def _serve_as_it_is(
    store: Store, encoders: InstalledEncoders, file: Path, info: EncoderInfo, home: Home
) -> bool:
    """False if the home needs the file. Raises `EncoderError` if it cannot use it."""
    with store.reading():
        state, names = store.state.get(), store.spaces.encoders()
    if state.space is None:
        return False
    name, own = names.get(state.space), encoders.info_for(state.space)
    if state.space == info.space:
        if not (name and own):
            return False
        if own == info:
            encoders.run_from(name, encoders.path(name), file.absolute())
        else:  # Another copy, such as a quantised one.
            encoders.run_from(name, file.absolute())
            encoders.use(name)
    elif _has_moved_with_fleet(store, info.space, home):
        log.warning(
            "Using the fleet's encoder, of space %s, and not %s, of space %s.",
            *(state.space, file, info.space),
        )
    else:
        cause = f"{home.path} works in space {state.space}, but {file} is space {info.space}.\n"
        advice = "Name no encoder to keep the old one, use another home, or switch encoders."
        raise EncoderError(Notice("other-space", cause, advice))
    return True


def _check_fleet(store: Store, file: str, space: str, *, joined: bool) -> None:
    state = store.state.get()
    wanted = Plan.decode(state.plan).active.id if joined and state.plan else space
    if space not in (wanted, state.space):
        raise EncoderError(
            f"{file} is space {space}, but this device's fleet works in space {wanted}.\n"
            "Move the whole fleet with `broker-server rollout`, or `edge-sdk leave` it first."
        )


def _check_losses(store: Store, space: str, *, joined: bool, unusable: Collection[bytes]) -> None:
    """`unusable` holds the examples whose kept pictures could not be read."""
    present = store.state.get().space
    if present is None or present == space:
        return
    lost = crossing.losses(store, present, space, alone=not joined)
    batches = filter(None, map(store.examples.batch_of, unusable))
    lost.taught.update(store.examples.label_of(batch.id) for batch in batches)
    if loss := Loss.of(lost.all):
        cause = (
            f"This device has no pictures of {loss.names}, so the new encoder would lose "
            f"{loss.amount}."
        )
        force = Notice("force", "", "If you force it, the old vectors stay, for switching back.")
        raise EncoderError(together([Notice("would-lose", cause), *_remedies(lost), force]))


def _remedies(lost: crossing.Losses) -> list[Notice]:
    teach = Notice("keep-pictures", "", "Keep pictures, and teach the same images again.")
    unpack = "What other devices taught needs a pack from them, made with that encoder."
    return [teach] * bool(lost.taught) + [Notice("needs-pack", "", unpack)] * bool(lost.received)


def _awaiting(store: Store, space: str) -> set[bytes]:
    return {example for batch in store.examples.awaiting(space) for example in batch}
