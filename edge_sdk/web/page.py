"""What only the page asks for. These routes are internal, and change with it."""

from dataclasses import asdict
from typing import Any

from flask import g, request
from werkzeug import Response
from werkzeug.exceptions import NotFound

from edge_sdk.device import Device, parts_of, readiness_of
from edge_sdk.device.status import drift_warning, silence_warning
from edge_sdk.encoder.preprocess import MOST_CROPPED_ASPECT
from edge_sdk.errors import InputError, Notice, together
from edge_sdk.sync.rules.replica import open_verdicts
from edge_sdk.web.api import CLASS, IDS, Api, picture_response
from edge_sdk.web.filming import Lens, as_jpeg
from edge_sdk.web.inbox import MOST_AGE_S, MOST_VIEWS, Inbox
from edge_sdk.web.preparing import Preparation
from edge_sdk.web.requests import MAX_BODY_BYTES, Upload, flag
from edge_sdk.web.routing import TEACHER, route
from edge_sdk.web.zones import read_zones, write_zones

_OFFERED = 3


class Page:
    def __init__(
        self, device: Device, api: Api, inbox: Inbox, preparation: Preparation, lens: Lens | None
    ) -> None:
        self._device = device
        self._home = parts_of(device).encoders.home
        self._api = api
        self._inbox = inbox
        self._preparation = preparation
        self._lens = lens

    @route("GET", "/page/state", asks_only=True)
    def state(self) -> Any:
        """It is asked for every second, so it costs the same for any number of classes."""
        parts, ready = parts_of(self._device), readiness_of(self._device)
        with (store := parts.ledger.store).reading():
            state, verdicts, settings = (
                store.state.get(),
                open_verdicts(store),
                store.settings.get(),
            )
        fleet = {
            "name": state.name,
            "queued": verdicts.count(None),
            "refusal": next(filter(None, verdicts), None),
            "trouble": parts.sync_service.fault or state.last_error,
        }
        silent = silence_warning(self._home, state)
        is_ready, teaches = self._preparation.ready.is_set(), g.role == TEACHER
        return {
            "teaches": teaches,
            "ready": is_ready,
            "activity": (activity := self._preparation.activity) and activity._asdict(),
            "trouble": self._preparation.trouble,
            "warning": together(
                [drift_warning(state), silent and Notice(silent.kind, silent.cause)]
            ),
            "generation": state.generation,
            "classes": len(self._api.known_classes()),
            "fleet": fleet if ready.joined() else None,
            "camera": self._lens.source.name if self._lens and teaches else None,
            "crop": self._crop() if is_ready else None,
            "inbox": self._inbox.count() if settings.inbox else None,
            "zones": read_zones(self._home),
            "most_bytes": MAX_BODY_BYTES,
        }

    @route("GET", "/page/frame", lane="filming")
    def frame(self) -> Response:
        if not self._lens:
            raise NotFound("This device has no camera.")
        height, width, _ = (pixels := self._lens.frame()).shape
        size = {"X-Frame-Size": f"{width},{height}"}
        return Response(as_jpeg(pixels), headers=size, mimetype="image/jpeg")

    @route("PUT", "/page/zones")
    def zones(self) -> Any:
        try:
            write_zones(self._home, request.get_json())
        except RecursionError:
            raise InputError("The zones are nested too deeply.") from None
        return {}

    @route("PUT", "/page/inbox", flag("on", "Switch it on."), lane="teaching")
    def switch_inbox(self, on: bool = False) -> Any:
        self._device.configure(inbox=on)
        if self._preparation.ready.is_set():
            self._inbox.tidy()
        return {}

    @route("GET", "/page/inbox")
    def inbox(self) -> Any:
        groups = self._inbox.groups() if self._preparation.ready.is_set() else []
        listed = [
            {
                "id": group.id,
                "views": [view.id for view in group.views],
                "age_s": round(group.age_s),
                "reason": group.said.reason,
                "candidates": list(map(asdict, group.said.candidates[:_OFFERED])),
            }
            for group in groups
        ]
        return {"groups": listed, "most_views": MOST_VIEWS, "most_age_s": MOST_AGE_S}

    @route("GET", "/page/inbox/<id>")
    def view(self, id: str) -> Response:
        if not (pictures := self._inbox.pictures([id])):
            raise NotFound("That view has left the inbox.")
        return picture_response(pictures[0])

    @route("POST", "/page/inbox", IDS, CLASS, status=201, lane="teaching")
    def teach_views(self, ids: list[str], label: str) -> Any:
        if not (pictures := self._inbox.pictures(ids)):
            raise InputError("Those views have left the inbox.")
        learned = self._api.learn([Upload("a view", one) for one in pictures], label)
        self._inbox.take_out(ids, for_good=False)
        return learned

    @route("DELETE", "/page/inbox", IDS)
    def dismiss_views(self, ids: list[str]) -> Any:
        self._inbox.take_out(ids, for_good=True)
        return {}

    def _crop(self) -> dict[str, float]:
        """The share of the shorter side that is seen, in a view of up to this aspect."""
        how = readiness_of(self._device).snapshot().encoder.info.preprocessing
        return {"share": how.size / how.resize, "aspect": 0 if how.squash else MOST_CROPPED_ASPECT}
