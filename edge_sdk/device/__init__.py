"""The SDK's front door. What a prediction does not need is imported at its first use."""

import math
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from edge_sdk.base.arrays import Floats
from edge_sdk.base.checks import check_flag, check_number, check_path, check_progress, check_text
from edge_sdk.base.labels import clean_label
from edge_sdk.base.progress import Progress, no_progress
from edge_sdk.device.arguments import (
    check_call,
    check_file_or_size,
    check_labels,
    check_question,
    check_runtime,
    taking_fields_of,
)
from edge_sdk.device.asking import ask_zones
from edge_sdk.device.parts import Parts, PartsOfProcess
from edge_sdk.device.readiness import Readiness
from edge_sdk.device.status import left_out, read_status
from edge_sdk.encoder.metadata import read_info
from edge_sdk.errors import EdgeError, InputError, Notice
from edge_sdk.home.answering.figures import RunningFigures
from edge_sdk.home.answering.snapshots import Snapshots
from edge_sdk.home.cataloguing import catch_up_catalogue
from edge_sdk.home.knowledge import list_classes
from edge_sdk.home.ledger import Ledger
from edge_sdk.home.renewal import Renewal
from edge_sdk.home.settings import change_settings, copy_settings
from edge_sdk.home.spaces import switching
from edge_sdk.home.spaces.default import DefaultEncoder
from edge_sdk.home.spaces.files import Runtime
from edge_sdk.home.spaces.installed import InstalledEncoders
from edge_sdk.home.suspending import catch_up_suspensions
from edge_sdk.images.kept import KEPT_SIDE
from edge_sdk.images.loading import ImageInput, Region, Scaled, blaming, check_region
from edge_sdk.mqtt.tls import TlsFiles
from edge_sdk.mqtt.url import FleetUrl
from edge_sdk.protocol.items.details import Amendment, check_details
from edge_sdk.results import (
    ClassFigures,
    ClassInfo,
    Example,
    Found,
    Inspection,
    Learned,
    LearnedFrames,
    LessonInfo,
    Prediction,
    ReferenceInfo,
    Settings,
    Status,
    TaughtFrame,
    Transfer,
)
from edge_sdk.store import Store
from edge_sdk.store.layout import Home
from edge_sdk.sync.service import SyncService

if TYPE_CHECKING:
    from edge_sdk.device.keeping import Keeper

FilePath = str | os.PathLike[str]

PATIENCE_S = 20.0


class Device:
    """Learns, recognises, finds and inspects classes, and shares them with a fleet.

    Thread-safe, usable after a fork, and several processes may open one home. Every failure that
    a caller can expect is an `EdgeError`.
    """

    def __init__(
        self,
        home: Home,
        store: Store,
        reader: Store,
        make_encoders: Callable[[], InstalledEncoders],
    ) -> None:
        """Use `Device.open`."""

        def make_parts() -> Parts:
            encoders, ledger = make_encoders(), Ledger(store)
            snapshots = Snapshots(reader, encoders, home.cache)
            sync_service = SyncService(home, ledger, encoders, snapshots)
            renewal = Renewal(ledger, reader, snapshots, sync_service.wake)
            default = DefaultEncoder(store, encoders)
            rest = renewal, reader, RunningFigures(store, sync_service.wake)
            return Parts(encoders, default, ledger, snapshots, sync_service, *rest)

        self._home = home
        self._reader = reader
        self._parts = PartsOfProcess(make_parts)

    @classmethod
    def open(
        cls,
        home: FilePath | None = None,
        *,
        encoder: FilePath | None = None,
        size: int | None = None,
        provider: str = "auto",
        provider_options: Mapping[str, object] | None = None,
        threads: int | None = None,
    ) -> "Device":
        """Open a home, or make one. This touches no network.

        `encoder` is copied into a new home. Without one, the first image brings the fleet's
        encoder or the default one, whose `size` is a multiple of 14 from 112 to 448 px. Unless
        `provider` is "auto", the encoder is started and checked here.
        """
        check_runtime(provider, provider_options, threads)
        if size is not None:
            check_file_or_size(encoder, size)
        if encoder is not None:
            read_info(check_path("encoder", encoder))  # A bad argument leaves no home behind.
        folder = Home.create(None if home in (None, "") else check_path("home", home))
        with ExitStack() as undo:
            store = Store.open(folder.database)
            undo.callback(store.close)
            reader = Store.open_reader(folder.database)
            undo.callback(reader.close)
            copy_settings(folder, store)
            catch_up_catalogue(store)
            catch_up_suspensions(store)
            runtime = Runtime(provider, provider_options, threads)
            device = cls(folder, store, reader, partial(InstalledEncoders, folder, store, runtime))
            if encoder is not None:
                switching.pick_encoder(store, device._encoders, Path(encoder), home=folder.path)
            if size is not None:
                switching.pick_size(store, size, home=folder)
            if provider != "auto":
                device._default.settle()
                device._snapshots.encoder()
            undo.pop_all()
        return device

    def close(self) -> None:
        """Stop syncing and release the home. Whatever is queued stays queued."""
        self.stop_sync()
        self._parts.get().figures.close()
        self._renewal.stop()
        self._snapshots.close()
        self._parts.get().release_patch_encoder()
        self._store.close()
        self._reader.close()

    def __enter__(self) -> "Device":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Learning and predicting

    def learn(
        self,
        label: str,
        images: ImageInput | Iterable[ImageInput],
        *,
        variant: str | None = None,
        region: Region | None = None,
        good: bool = False,
        hold: bool = False,
        by: str | None = None,
        note: str | None = None,
        progress: Progress = no_progress,
    ) -> Learned:
        """Teach a class from images or folders. It is on the disk and in use when this returns.

        An image that this device was taught under another label or variant moves to this one.
        Unusable images are reported in the result; if there is no other, this raises `ImageError`.
        With `good`, they also show `inspect` what an undamaged item looks like. With `hold`, the
        lesson stays on this device until `share`. `by` and `note` are for the operator's list.
        """
        from edge_sdk.home.teaching import Subject, Teaching

        label = clean_label(label)
        check_flag("good", good)
        check_progress(progress)
        look = "" if variant is None else clean_label(variant, "variant")
        call, before = check_call(hold, by, note), self._ready.for_teaching(progress)
        about = Subject(self._ledger, before, self._snapshots.changing, call, label, look)
        if good:
            learned = self._parts.get().inspecting.learn(about, images, region, progress)
        else:
            learned = Teaching(about).run(images, region, progress)
        self._ready.try_to_resketch(progress)  # A good picture may have moved to this class.
        return replace(
            learned, warnings=learned.warnings + self._ready.end_lesson(before, progress)
        )

    def predict(
        self,
        image: ImageInput,
        *,
        labels: Collection[str] | None = None,
        threshold: float | None = None,
        min_probability: float | None = None,
        region: Region | None = None,
        explain: bool = False,
    ) -> Prediction:
        """Name an image's class, among `labels` if given. Never waits for `learn` or the network.

        The label is None when the score is under `threshold`, or the best candidate's probability
        under `min_probability`. Each goes before the home's. A threshold of 0, given alone, always
        gives a class.
        """
        question = check_question(labels, threshold, min_probability, explain)
        snapshot = self._ready.snapshot()
        vector = snapshot.encoder.embed(image, region=region)
        return self._ready.answer(snapshot, vector, question, check_region(region))

    def predict_zones(
        self,
        image: ImageInput,
        zones: Mapping[str, Region],
        *,
        labels: Collection[str] | None = None,
        threshold: float | None = None,
        min_probability: float | None = None,
        explain: bool = False,
    ) -> dict[str, Prediction]:
        """As `predict`, for each named region of one image, which is decoded once."""
        question = check_question(labels, threshold, min_probability, explain)
        return ask_zones(image, zones, partial(self.predict, **question._asdict()))

    def embed(self, image: ImageInput, *, region: Region | None = None) -> Floats:
        """The image's float32 vector, of shape (dimensions,)."""
        return self._ready.obtain(self._snapshots.encoder).embed(image, region=region)

    def classify(
        self,
        vector: Floats,
        *,
        labels: Collection[str] | None = None,
        threshold: float | None = None,
        min_probability: float | None = None,
        explain: bool = False,
    ) -> Prediction:
        """As `predict`, for a vector that `embed` gave with the present encoder."""
        question = check_question(labels, threshold, min_probability, explain)
        return self._ready.classify(vector, question)

    def warm_up(
        self, *, find: bool = False, inspect: bool = False, progress: Progress = no_progress
    ) -> None:
        """Get and start the encoder now, so that the first prediction is as quick as the rest.

        With `find` or `inspect`, get the patch encoder too, and with `find` the finder.
        """
        check_flag("find", find)
        check_flag("inspect", inspect)
        check_progress(progress)
        (self._ready.for_finding if find else self._ready.snapshot)(progress)
        if inspect:
            self._parts.get().patch_encoder.get(progress)

    # Finding

    def learn_boxes(
        self,
        image: ImageInput,
        boxes: Iterable[tuple[str, Sequence[float]]] | None = None,
        *,
        tiles: int | None = None,
        hold: bool = False,
        by: str | None = None,
        note: str | None = None,
        progress: Progress = no_progress,
    ) -> LearnedFrames:
        """Teach a frame, with a label and an (x, y, width, height) for every object in it.

        Each box's crop becomes an example. An empty list teaches background, and teaching a frame
        again replaces its boxes. Without `boxes`, `image` is the folder, data.yaml or JSON file of
        a YOLO, VOC or COCO data set, whose training split is taught. Small objects get `tiles`
        by themselves. The other keywords are as in `learn`.
        """
        from edge_sdk.device.finding import check_tiles, frames_to_teach
        from edge_sdk.home.finding.teaching import FrameTeaching

        check_tiles(tiles)
        check_progress(progress)
        data, finding = frames_to_teach(image, boxes), self._parts.get().finding
        call, before = check_call(hold, by, note), self._ready.for_teaching(progress)
        encoder = finding.patch_encoder.get(progress)
        teaching = FrameTeaching(
            self._ledger, before, self._snapshots.changing, encoder, tiles, call
        )
        learned = teaching.run(data, progress)
        finding.sketching.catch_up(progress)
        more = (
            left_out(self._store, encoder.info.space),
            *self._ready.end_lesson(before, progress),
        )
        return replace(learned, warnings=(*learned.warnings, *filter(None, more)))

    def find(
        self,
        image: ImageInput,
        *,
        labels: Collection[str] | None = None,
        threshold: float | None = None,
        min_probability: float | None = None,
        min_confidence: float | None = None,
        region: Region | None = None,
        tiles: int | None = None,
    ) -> Found:
        """Find, name and count an image's objects. `labels` and the cuts are as in `predict`.

        `min_confidence` is 0.3 unless given. `tiles` lie along the shorter side, by default as
        many as in teaching. Raises `InputError` if neither this device nor its fleet has a finder,
        for which only the first call may wait a few seconds.
        """
        from edge_sdk.device.finding import check_confidence, check_tiles
        from edge_sdk.home.finding.finding import find_objects

        check_tiles(tiles)
        question = check_question(labels, threshold, min_probability)
        least, region = check_confidence(min_confidence), check_region(region)
        finder, encoder, snapshot = self._ready.for_finding()
        snapshot.classifier.check_labels(question.labels)

        def name(crop: ImageInput) -> Prediction:
            return snapshot.answer(snapshot.encoder.embed(crop), question)

        found = find_objects(image, region, encoder, finder, name, tiles=tiles, least=least)
        self._parts.get().figures.note_objects(snapshot, found)
        return replace(found, knowledge=snapshot.knowledge)

    def frames(self) -> list[TaughtFrame]:
        """The frames that this device was taught."""
        with self._store.reading():
            return self._store.frames.listing()

    def forget_frame(self, frame_id: str) -> None:
        """Withdraw a frame from the finder, and its boxes from their classes.

        The frames that were taught with it go through the patch encoder again, 31 at most.
        """
        from edge_sdk.device.keeping import id_of

        with self._store.reading():
            batch = self._store.frames.batch_of(id_ := id_of(frame_id))
        if batch is None:
            cause = f"This device has no frame {frame_id!r}."
            raise InputError(Notice("no-frame", cause, "`frames` lists them."))
        with self._snapshots.changing():
            self._parts.get().finding.sketching.forget(id_, batch)
        self._sync_service.wake()

    def switch_patch_encoder(self, encoder: FilePath, *, progress: Progress = no_progress) -> None:
        """Find and inspect with this file from now on, and teach it the kept pictures."""
        check_progress(progress)
        read_info(file := check_path("encoder", encoder), patches=True)
        self._parts.get().patch_encoder.install(file)
        self._ready.resketch(progress)
        self._sync_service.wake()

    # Inspecting

    def inspect(
        self,
        image: ImageInput,
        label: str | None = None,
        *,
        region: Region | None = None,
        threshold: float | None = None,
        false_rejects: float | None = None,
    ) -> Inspection:
        """Say whether an item is like the good ones of its class, and where it is not.

        Without `label`, the item is recognised first. A `threshold` or a share of `false_rejects`
        goes before what `calibrate` has stored. Only the first call for a class may wait a few
        seconds, for the fleet's reference.
        """
        from edge_sdk.device.inspecting import check_cut

        cut, region = check_cut(threshold, false_rejects), check_region(region)
        label = None if label is None else clean_label(label)
        inspecting, scaled = self._parts.get().inspecting, Scaled.open(image, KEPT_SIDE, region)
        with blaming(image):
            if (label := label or self._ready.recognise(scaled.picture)) is None:
                said = Inspection(None, "unknown", reason="unrecognised")
            else:
                standard = self._ready.for_inspecting(label)
                said = inspecting.judge(scaled, region, label, standard, *cut)
        return replace(said, knowledge=self._snapshots.knowledge())

    def references(self) -> list[ReferenceInfo]:
        """The classes that this device can inspect without a network."""
        return self._parts.get().inspecting.listing()

    def fetch_references(
        self, labels: Collection[str] | None = None, *, progress: Progress = no_progress
    ) -> None:
        """Get what it takes to inspect these classes offline, or all that the fleet can inspect.

        Later syncs keep them current. Raises `SyncError`, or `InputError` if one has no reference.
        """
        check_progress(progress)
        chosen, sync = check_labels(labels), partial(self.sync, progress=progress)
        self._parts.get().inspecting.fetch(chosen, sync, progress)

    def calibrate(
        self, label: str, *, threshold: float | None = None, false_rejects: float | None = None
    ) -> ReferenceInfo:
        """Store how this device sets a class's threshold. With neither, it is for 5% again."""
        from edge_sdk.device.inspecting import check_cut

        label, cut = clean_label(label), check_cut(threshold, false_rejects)
        inspecting = self._parts.get().inspecting
        self._ready.for_inspecting(label)
        inspecting.require(label)
        inspecting.calibrate(label, *cut)
        return inspecting.require(label).info()

    # Looking and forgetting

    def classes(self) -> list[ClassInfo]:
        """The classes that this device can name, whoever taught them."""
        return list_classes(self._store)

    def examples(self, label: str | None = None) -> list[Example]:
        """What this device was taught, of one class or of all."""
        with self._store.reading():
            return self._store.examples.listing(None if label is None else clean_label(label))

    def lessons(self) -> list[LessonInfo]:
        """What this device was taught, by lesson, the oldest first."""
        with self._store.reading():
            return self._store.lessons.listing()

    def share(self, lessons: Collection[str] | None = None) -> list[LessonInfo]:
        """Queue these held lessons for the fleet, or all of them, and return those."""
        return self._keeper.share(lessons)

    def forget_lesson(self, lesson: str) -> int:
        """Withdraw one of this device's lessons, held or not, and count its examples or frames."""
        return self._keeper.forget_lesson(lesson)

    def picture(self, example_id: str) -> bytes | None:
        """An example's kept picture, as the bytes of a JPEG or a PNG. None if it was not kept."""
        return self._keeper.picture(example_id)

    def forget_example(self, example_id: str) -> None:
        """Withdraw one of this device's examples: here at once, from the fleet on syncing.

        The good pictures that were taught with a good one go through the patch encoder again.
        """
        self._keeper.forget_examples([example_id])

    def move_example(self, example_id: str, label: str, *, variant: str | None = None) -> str:
        """Give an example to another class, which needs no file, and return its new id.

        One that showed a good item is an ordinary example from then on.
        """
        return self._keeper.move_examples([example_id], label, variant).example_ids[0]

    def forget_class(self, label: str) -> int:
        """Withdraw this device's examples of a class, and count them. Other devices' stay."""
        return self._keeper.forget_class(clean_label(label))

    # The catalogue. In a fleet it is the operator's, and these raise `InputError`.

    def describe(
        self,
        label: str,
        details: Mapping[str, str | None] | None = None,
        *,
        retired: bool | None = None,
    ) -> None:
        """Set some of a class's details, or retire it, on a device without a fleet.

        A detail that is None or empty is deleted, and those that are not named stay.
        """
        check_flag("retired", retired)
        pairs = tuple(check_details({} if details is None else details).items())
        change = Amendment(clean_label(label), pairs, None if retired is None else bool(retired))
        self._keeper.describe([change], "describe" if retired is None else "retire")

    def rename_class(self, label: str, to: str) -> None:
        """Rename a class, or merge it into another, on a device without a fleet."""
        self._keeper.rename_class(clean_label(label), clean_label(to))

    def remove_class(self, label: str) -> int:
        """Delete a class, whoever taught it, on a device without a fleet. Counts its examples."""
        return self._keeper.remove_class(clean_label(label))

    def status(self) -> Status:
        """What is known and queued, and how the last sync went. This touches no network."""
        self._parts.get().figures.write()
        return read_status(self._home, self._store, self._encoders, fault=self._sync_service.fault)

    def figures(self) -> list[ClassFigures]:
        """How each class has been answered lately, and whether its scores have fallen."""
        return self._parts.get().figures.listing()

    def reset_figures(self) -> None:
        """Start them afresh, after a change that is meant to stay. That ends any alarm."""
        self._parts.get().figures.reset()

    # Settings

    @taking_fields_of(Settings)
    def configure(self, **changes: object) -> Settings:
        """Change the settings that are given, for every user of the home, and return them all.

        `keep_pictures=False` also deletes the pictures kept so far. A `precision` takes effect at
        once, and needs the checkpoint, which is downloaded again if it has left the cache.
        """
        with self._store.reading():
            before = self._store.settings.get()
        with self._snapshots.changing():
            settings = change_settings(self._ledger, changes)
        if changes.get("precision"):
            self._apply_precision(or_else=before.precision)
        copy_settings(self._home, self._store)
        self._sync_service.wake()
        return settings

    def switch_encoder(
        self,
        encoder: FilePath | None = None,
        *,
        size: int | None = None,
        force: bool = False,
        progress: Progress = no_progress,
    ) -> None:
        """Move to another encoder, or to a size of the default one, by re-embedding kept pictures.

        Raises `EncoderError` if a class has none, unless `force`. A fleet's devices are moved
        by `broker-server rollout` instead.
        """
        check_flag("force", force)
        check_progress(progress)
        if size is None:
            target = switching.Target.of_file(check_path("encoder", encoder), self._encoders)
        else:
            check_file_or_size(encoder, size)
            target = switching.Target.of_size(size, self._default, progress)
        switching.switch_encoder(
            self._ledger,
            self._encoders,
            target,
            joined=self._ready.joined(),
            force=force,
            progress=progress,
        )
        self._snapshots.catch_up()
        self._snapshots.encoder()  # Lets go of the old one's session.

    # Sharing

    def join(
        self,
        url: str,
        *,
        name: str | None = None,
        ca_file: FilePath | None = None,
        cert_file: FilePath | None = None,
        key_file: FilePath | None = None,
        bring_classes: bool = False,
        start_afresh: bool = False,
        verify: bool = False,
    ) -> None:
        """Try a fleet's URL, and remember it; `sync` does the rest. The name defaults to its user.

        Raises `SyncError`, and changes nothing, if the fleet says no, or if it cannot be reached
        and this home has one already. A home from another fleet must `bring_classes`, or else
        `start_afresh`, which deletes all that it knows. A join that would change nothing
        touches no network, unless told to `verify`.
        """
        from edge_sdk.sync import joining

        check_text("url", url)
        if name is not None:
            check_text("name", name)
        check_flag("bring_classes", bring_classes)
        check_flag("start_afresh", start_afresh)
        check_flag("verify", verify)
        if bring_classes and start_afresh:
            raise InputError("A home can bring its classes or start afresh, but not both.")
        fate: joining.Fate | None = "bring" if bring_classes else "afresh" if start_afresh else None
        files = {"ca_file": ca_file, "cert_file": cert_file, "key_file": key_file}
        tls = TlsFiles(*(check_path(role, file) if file else None for role, file in files.items()))
        fleet = FleetUrl.parse(url, is_typed=True)
        joining.join(self._home, self._store, fleet, name, tls, fate, verify=verify)
        self._snapshots.catch_up()
        self._sync_service.wake()

    def leave(self) -> None:
        """Delete the credentials and stop sharing. The device keeps the classes that it knows."""
        from edge_sdk.sync import joining

        joining.leave(self._home, self._store)
        self._sync_service.wake()

    def sync(self, *, timeout_s: float | None = None, progress: Progress = no_progress) -> None:
        """Return once the server has acknowledged everything and the merged set is current.

        Raises `SyncError` after `timeout_s`; without one, after 20 seconds of no progress.
        """
        check_number("timeout_s", timeout_s)
        check_progress(progress)
        if timeout_s is not None and not timeout_s > 0:
            raise InputError(f"The timeout must be above 0 seconds, not {timeout_s}.")
        left_s = timeout_s or math.inf
        self._parts.get().figures.write()
        if self._ready.joined():
            self._ready.try_to_resketch(progress)
            self._renewal.begin(self._ready.space())
            left_s -= self._renewal.finish(left_s / 2, progress)
        self._sync_service.sync(
            timeout_s=left_s, patience_s=timeout_s or PATIENCE_S, progress=progress
        )
        self._snapshots.catch_up()  # Another process may have done the syncing.

    def start_sync(self) -> None:
        """Keep in step with the fleet from a background thread, through any outage.

        In a forked child, it resumes at the child's first call to this object.
        """
        self._sync_service.start()
        self._renewal.begin(self._ready.space())

    def stop_sync(self) -> None:
        """End the background thread. Whatever is queued stays queued."""
        self._parts.stop_sync()

    def pack(self, output: FilePath) -> Transfer:
        """Write what this device knows to a file, without any picture."""
        from edge_sdk.home import packs

        self._ready.try_to_resketch()
        self._renewal.begin(self._ready.space())
        self._renewal.finish()
        return packs.pack_home(self._store, check_path("output", output))

    def unpack(self, pack: FilePath) -> Transfer:
        """Take in a pack, and report what was new. Doing so twice, or in a fleet, counts once.

        A pack from another fleet gives its classes, but none of that fleet's renames or removals.
        """
        from edge_sdk.home import packs
        from edge_sdk.protocol.pack import read_pack

        content = read_pack(check_path("pack", pack))
        with self._snapshots.changing():
            new = packs.unpack(self._ledger, content, joined=self._ready.joined())
        self._sync_service.wake()
        return new

    @property
    def _ready(self) -> Readiness:
        return Readiness(self._parts.get())

    @property
    def _keeper(self) -> "Keeper":
        return self._parts.get().keeper

    @property
    def _encoders(self) -> InstalledEncoders:
        return self._parts.get().encoders

    @property
    def _default(self) -> DefaultEncoder:
        return self._parts.get().default

    @property
    def _ledger(self) -> Ledger:
        return self._parts.get().ledger

    @property
    def _store(self) -> Store:
        return self._ledger.store

    @property
    def _snapshots(self) -> Snapshots:
        return self._parts.get().snapshots

    @property
    def _sync_service(self) -> SyncService:
        return self._parts.get().sync_service

    @property
    def _renewal(self) -> Renewal:
        return self._parts.get().renewal

    def _apply_precision(self, *, or_else: str) -> None:
        try:
            self._default.apply(no_progress)
        except EdgeError:
            change_settings(self._ledger, {"precision": or_else})
            raise
        self._parts.get().release_patch_encoder()
        self._snapshots.catch_up()


def parts_of(device: Device) -> Parts:
    """For the layers above, which need more than a program does."""
    return device._parts.get()


def readiness_of(device: Device) -> Readiness:
    return device._ready


@contextmanager
def without_held(device: Device) -> Iterator[Device]:
    """For asking only: the device as it would answer without its held lessons."""
    with closing(Store.open_reader(device._home.database, without_held=True)) as reader:
        before = Device(device._home, device._store, reader, lambda: device._encoders)
        with closing(before._snapshots):
            yield before
