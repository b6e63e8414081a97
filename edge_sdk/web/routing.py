"""One declaration for each route, from which its checks and its OpenAPI entry both follow."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from flask import Flask, g
from werkzeug import Response
from werkzeug.exceptions import Forbidden, HTTPException

from edge_sdk.base.json_files import dumps
from edge_sdk.errors import EdgeError, InputError
from edge_sdk.web.lanes import Batch, Lane, LaneName
from edge_sdk.web.requests import Parameter, read_images, read_query

TEACHER, ASKER = "teach", "ask"
"""The roles that the two tokens give."""
_STATUSES = dict.fromkeys(["no-example", "no-frame", "no-lesson", "no-picture"], 404)
_STATUSES |= {"no-room": 507}
_STATUSES |= dict.fromkeys(["in-fleet", "no-finder", "patch-encoder"], 409)
_KINDS = {401: "unauthorized", 403: "forbidden", 404: "not-found", 413: "too-large"}

_Function = TypeVar("_Function", bound=Callable[..., Any])

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    parameters: Sequence[Parameter] = ()
    answer: Any = None
    """The type of its JSON, for the OpenAPI document. `bytes` stands for a picture."""
    status: int = 200
    takes_images: bool = False
    lane: LaneName | None = None
    asks_only: bool = False
    """The token that cannot teach will do."""


def route(
    method: str, path: str, *parameters: Parameter, **rest: Any
) -> Callable[[_Function], _Function]:
    """Declares a method as a route. It gives JSON's data, or else a whole response."""

    def declare(function: _Function) -> _Function:
        function.__dict__["route"] = Route(method, path, parameters, **rest)
        return function

    return declare


def routes_of(owner: object) -> Iterable[tuple[Route, Callable[..., Any]]]:
    kind = owner if isinstance(owner, type) else type(owner)
    for name, value in vars(kind).items():
        if declared := getattr(value, "route", None):
            yield declared, getattr(owner, name)


def add_routes(app: Flask, owner: object, lanes: Mapping[LaneName, Lane]) -> None:
    for declared, function in routes_of(owner):
        view = partial(_serve, declared, function, lanes)
        app.add_url_rule(declared.path, function.__qualname__, view, methods=[declared.method])


def as_json(data: Any, status: int = 200, headers: Mapping[str, object] | None = None) -> Response:
    """`dumps` is what the commands print with, so the two never differ."""
    texts = {name: str(value) for name, value in (headers or {}).items()}
    return Response(dumps(data) + "\n", status, texts, mimetype="application/json")


def explain(error: Exception) -> Response:
    """Any failure, as JSON with the status that fits it."""
    headers: dict[str, str] = {}
    if isinstance(error, HTTPException):
        status, text = error.code or 500, error.description or error.name
        kind, headers = _KINDS.get(status, "request"), dict(error.get_headers())
    elif isinstance(error, EdgeError):
        text, kind = str(error), error.kind
        status = _STATUSES.get(kind, 400 if isinstance(error, InputError) else 503)
    elif isinstance(error, CancelledError | MemoryError):
        status, text, kind = 503, "The device is stopping, or is out of memory.", "failure"
    else:
        log.error("A request failed.", exc_info=error)
        status, text, kind = 500, "The device's log says what went wrong.", "failure"
    headers |= {"Retry-After": "1"} if status == 503 else {}
    return as_json({"error": text, "kind": kind}, status, headers)


def _serve(
    declared: Route, function: Callable[..., Any], lanes: Mapping[LaneName, Lane], **path: str
) -> Response:
    if g.role != TEACHER and not declared.asks_only:
        raise Forbidden("This token can only ask.")
    options = read_query(declared.parameters)

    def work() -> Any:
        """The body is read only now, so that those that wait stay out of memory."""
        return function(*[read_images()] if declared.takes_images else [], **path, **options)

    answer = lanes[declared.lane].run(work) if declared.lane else work()
    if isinstance(answer, Batch):
        answer = lanes["batch"].run(answer.work)
    return answer if isinstance(answer, Response) else as_json(answer, declared.status)
