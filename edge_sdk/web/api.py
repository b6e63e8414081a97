"""The HTTP API: a thin shell over `Device`, whose answers are those of `--json`."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from functools import lru_cache, partial
from typing import Any, TypeVar

from flask import request
from werkzeug import Response
from werkzeug.exceptions import RequestEntityTooLarge

from edge_sdk import shapes
from edge_sdk.base.labels import clean_label
from edge_sdk.base.text import values
from edge_sdk.device import Device, parts_of, readiness_of
from edge_sdk.device.arguments import check_question
from edge_sdk.device.asking import ask_zones
from edge_sdk.errors import ImageError, InputError, Notice
from edge_sdk.home.answering.figures import counted
from edge_sdk.images.kept import suffix_of
from edge_sdk.images.loading import Region, skipping
from edge_sdk.protocol.items.finder import MAX_TILES
from edge_sdk.results import (
    ClassInfo,
    Example,
    Inspection,
    Learned,
    LearnedFrames,
    LessonInfo,
    Status,
)
from edge_sdk.tools.review import DEFAULT_PHOTOS, Advice, review
from edge_sdk.web.bodies import Forgotten, Inspected, Objects, Predicted, one_or_many
from edge_sdk.web.inbox import Inbox
from edge_sdk.web.lanes import Batch
from edge_sdk.web.preparing import Preparation
from edge_sdk.web.requests import MAX_IMAGES, Parameter, Upload, flag, number
from edge_sdk.web.routing import as_json, route

_T = TypeVar("_T")
_MANY, _FEW_ANSWERS = 10**9, 16

_PLACE = re.compile(r"^image \d+")

CLASS = Parameter("class", "The class's label.", keyword="label", required=True)
IDS = Parameter("id", "An id.", parse=list, keyword="ids", repeatable=True, required=True)
_ANY_CLASS = replace(CLASS, about="Only this class.", required=False)
_AMONG = Parameter("class", "Choose among these.", parse=list, keyword="labels", repeatable=True)
_VARIANT = Parameter("variant", 'One look of the class, such as "bagged".')
_REGION = Parameter("region", "Look only at X,Y,W,H, in pixels.", parse=values.region)
_ZONES = Parameter(
    "zone", "Answer for NAME=X,Y,W,H.", parse=values.zones, keyword="zones", repeatable=True
)
_CUTS = (
    number("threshold", "Say unknown under this score. Alone, 0 always names a class.", 0, 1.0),
    number("min_probability", "Say unsure under this probability.", 0, 1.0),
)
_TILES = number("tiles", "Cut the shorter side into so many tiles.", 1, MAX_TILES)
_CALL = (
    flag("hold", "Teach this device alone, until the lesson is shared."),
    Parameter("by", "Who teaches, for the list of lessons."),
    Parameter("note", "A remark for that list."),
)
_PAGING = (
    number("offset", "Pass over so many.", 0, _MANY),
    number("limit", "Give so many at most. The header X-Total-Count has them all.", 0, _MANY),
)


class Api:
    """A route's docstring is its description in the OpenAPI document."""

    def __init__(self, device: Device, inbox: Inbox, preparation: Preparation) -> None:
        self._device = device
        self._inbox = inbox
        self._preparation = preparation
        # By the home's generation, since a large one takes long to list and longer to review.
        self._classes = lru_cache(1)(lambda _: device.classes())
        self._advice = lru_cache(1)(lambda _, photos: review(device, photos))

    def known_classes(self) -> list[ClassInfo]:
        return self._classes(readiness_of(self._device).generation())

    @route(
        *("POST", "/v1/predict", _AMONG, *_CUTS, _REGION, _ZONES),
        flag("explain", "Also give the class's lessons, and this device's nearest examples."),
        answer=one_or_many(Predicted),
        takes_images=True,
        lane="predicting",
        asks_only=True,
    )
    def predict(
        self,
        images: list[Upload],
        labels: list[str] | None = None,
        threshold: float | None = None,
        min_probability: float | None = None,
        explain: bool = False,
        **where: Any,
    ) -> Any:
        """Name an image's class. Several images, or any zones, give an array."""
        question = check_question(labels, threshold, min_probability, explain)
        ask = partial(self._inbox.predict, question=question)
        return _answers(images, ask, partial(shapes.predicted, explain=explain), **where)

    @route(
        *("POST", "/v1/find", _AMONG, *_CUTS, _REGION, _TILES),
        number("min_confidence", "Leave out objects under this confidence.", 0.05, 1.0),
        answer=one_or_many(Objects),
        takes_images=True,
        lane="looking",
        asks_only=True,
    )
    def find(self, images: list[Upload], region: Region | None = None, **options: Any) -> Any:
        """Find, name and count an image's objects. Several images give an array."""
        ask = partial(self._device.find, **options)
        return _answers(images, ask, lambda path, found, zone: shapes.found(path, found), region)

    @route(
        *("POST", "/v1/inspect", replace(_ANY_CLASS, about="Without it, it is recognised first.")),
        *(_REGION, _ZONES, number("threshold", "Fail above this score.", 0, 2.0)),
        Parameter("false_rejects", "The share of good items that may fail.", parse=values.share),
        flag("heat", "Also give each patch's score, in rows."),
        answer=one_or_many(Inspected),
        takes_images=True,
        lane="looking",
        asks_only=True,
    )
    def inspect(
        self,
        images: list[Upload],
        region: Region | None = None,
        zones: dict[str, Region] | None = None,
        heat: bool = False,
        **options: Any,
    ) -> Any:
        """Say whether an item is damaged, and where. Several images, or zones, give an array."""

        def shape(path: str, said: Inspection, zone: str | None) -> shapes.Record:
            rows = None if said.heat is None else said.heat.astype(float).round(4).tolist()
            return shapes.inspected(path, said, zone) | ({"heat": rows} if heat else {})

        return _answers(images, partial(self._device.inspect, **options), shape, region, zones)

    @route(
        *("POST", "/v1/examples", CLASS, _VARIANT, _REGION),
        flag("good", "The items are undamaged. Teach inspection too."),
        *_CALL,
        answer=Learned,
        status=201,
        takes_images=True,
        lane="teaching",
    )
    def learn(self, images: list[Upload], label: str, **options: Any) -> Any:
        """Teach a class. It is on the disk and in use when the answer comes."""
        with self._preparation.reporting() as progress:
            contents = [one.content for one in images]
            learned = self._device.learn(label, contents, progress=progress, **options)
        names = {f"image {place}": one.name for place, one in enumerate(images, 1)}
        skipped = (replace(one, source=names.get(one.source, "")) for one in learned.skipped)
        warnings = [_PLACE.sub(lambda at: names.get(at[0], at[0]), one) for one in learned.warnings]
        return asdict(replace(learned, skipped=tuple(skipped))) | {"warnings": warnings}

    @route(
        *("POST", "/v1/frames", _TILES),
        Parameter(
            "box",
            "An object, as LABEL=X,Y,W,H. Box every one that the frame shows.",
            parse=lambda texts: list(map(values.named_region, texts)),
            keyword="boxes",
            repeatable=True,
        ),
        flag("empty", "The frame has no object, and teaches background."),
        *_CALL,
        answer=LearnedFrames,
        status=201,
        takes_images=True,
        lane="teaching",
    )
    def learn_boxes(
        self, images: list[Upload], boxes: Sequence[Any] = (), empty: bool = False, **options: Any
    ) -> Any:
        """Teach one frame with its boxes, for finding."""
        if len(images) > 1 or bool(boxes) == empty:
            raise InputError("Send one frame, with either its boxes or `empty`.")
        with self._preparation.reporting() as progress:
            frame = images[0].content
            return asdict(self._device.learn_boxes(frame, boxes, progress=progress, **options))

    @route("DELETE", "/v1/frames/<id>", answer=Forgotten, lane="teaching")
    def forget_frame(self, id: str) -> Any:
        """Withdraw a frame and its boxes."""
        self._device.forget_frame(id)
        return shapes.forgotten(1)

    @route(
        *("GET", "/v1/classes", *_PAGING),
        Parameter("search", "Only labels that hold this, in any case. An equal one comes first."),
        answer=list[ClassInfo],
        asks_only=True,
    )
    def classes(self, search: str = "", **paging: int) -> Response:
        """List the classes that this device knows."""
        folded = (search := unicodedata.normalize("NFC", search.strip())).casefold()
        found = [one for one in self.known_classes() if folded in one.label.casefold()]
        found.sort(
            key=lambda one: (one.label != search, (key := one.label.casefold()) != folded, key)
        )
        return _page(found, **paging)

    @route(
        *("PATCH", "/v1/classes", CLASS, Parameter("to", "Its new label.", required=True)),
        answer=ClassInfo,
        lane="teaching",
    )
    def rename_class(self, label: str, to: str) -> Any:
        """Rename a class, or merge it into another, on a device without a fleet."""
        self._device.rename_class(label, to := clean_label(to))
        return next(asdict(one) for one in self.known_classes() if one.label == to)

    @route("GET", "/v1/examples", _ANY_CLASS, *_PAGING, answer=list[Example])
    def examples(self, label: str | None = None, **paging: int) -> Response:
        """List what this device was taught."""
        return _page(self._device.examples(label), **paging)

    @route("GET", "/v1/examples/<id>/picture", answer=bytes)
    def picture(self, id: str) -> Response:
        """Give an example's kept picture."""
        if (kept := self._device.picture(id)) is None:
            raise InputError(Notice("no-picture", "No picture was kept of this example."))
        return picture_response(kept)

    @route("DELETE", "/v1/examples/<id>", answer=Forgotten, lane="teaching")
    def forget_example(self, id: str) -> Any:
        """Withdraw an example, here and from the fleet."""
        return self.forget_examples([id])

    @route("DELETE", "/v1/examples", IDS, answer=Forgotten, lane="teaching")
    def forget_examples(self, ids: list[str]) -> Any:
        """Withdraw several examples, or none if one of them is not here."""
        parts_of(self._device).keeper.forget_examples(ids)
        return shapes.forgotten(len(set(ids)))

    @route("PATCH", "/v1/examples", IDS, CLASS, _VARIANT, answer=Learned, lane="teaching")
    def move(self, ids: list[str], label: str, variant: str | None = None) -> Any:
        """Give examples to another class. They get new ids."""
        return asdict(parts_of(self._device).keeper.move_examples(ids, label, variant))

    @route("GET", "/v1/lessons", *_PAGING, answer=list[LessonInfo])
    def lessons(self, **paging: int) -> Response:
        """List this device's lessons, and which are held or suspended."""
        return _page(self._device.lessons(), **paging)

    @route(
        "POST", "/v1/share", replace(IDS, required=False), answer=list[LessonInfo], lane="teaching"
    )
    def share(self, ids: list[str] | None = None) -> Any:
        """Queue these held lessons for the fleet, or all of them."""
        return list(map(asdict, self._device.share(ids)))

    @route("DELETE", "/v1/lessons/<id>", answer=Forgotten, lane="teaching")
    def forget_lesson(self, id: str) -> Any:
        """Withdraw a lesson, held or not."""
        return shapes.forgotten(self._device.forget_lesson(id))

    @route(
        *("GET", "/v1/review", number("photos", "How many you would take.", 0, 100_000), *_PAGING),
        answer=list[Advice],
        lane="reviewing",
    )
    def review(self, photos: int = DEFAULT_PHOTOS, **paging: int) -> Response:
        """Say what to mend or photograph next, most useful first."""
        return _page(self._advice(readiness_of(self._device).generation(), photos), **paging)

    @route("GET", "/v1/status", answer=Status, asks_only=True)
    def status(self) -> Any:
        """Say what is known and queued, and how the last sync went."""
        return asdict(self._device.status())


def picture_response(kept: bytes) -> Response:
    return Response(kept, mimetype="image/png" if suffix_of(kept) == ".png" else "image/jpeg")


def _answers(
    images: list[Upload],
    ask: Callable[..., _T],
    shape: Callable[..., shapes.Record],
    region: Region | None = None,
    zones: dict[str, Region] | None = None,
) -> Any:
    """One record for each image and zone. The only image's only record stands alone."""
    if region and zones:
        raise InputError("Give zones or a region, but not both.")
    is_program = "Authorization" in request.headers

    def said_of(image: Upload) -> Iterable[tuple[str | None, _T]]:
        try:
            if zones:
                return ask_zones(image.content, zones, ask).items()
            return [(None, ask(image.content, region=region))]
        except ImageError as error:
            raise ImageError(f"{image.name}: {skipping('', error).reason}") from error

    def records() -> list[shapes.Record]:
        with counted(is_program):  # People try things out in front of the page.
            return [shape(one.name, it, zone=zone) for one in images for zone, it in said_of(one)]

    if (count := len(images) * len(zones or [None])) > MAX_IMAGES:
        raise RequestEntityTooLarge(f"A request may ask for {MAX_IMAGES:,} answers.")
    if count > _FEW_ANSWERS:
        return Batch(records)
    return records() if zones or len(images) > 1 else records()[0]


def _page(rows: Sequence[Any], offset: int = 0, limit: int = _MANY) -> Response:
    chosen = list(map(asdict, rows[offset : offset + limit]))
    return as_json(chosen, headers={"X-Total-Count": len(rows)})
