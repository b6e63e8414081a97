"""The OpenAPI document, made from the routes' own declarations."""

import re
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec

from edge_sdk.errors import Notice
from edge_sdk.web.api import Api
from edge_sdk.web.bodies import Failure
from edge_sdk.web.lanes import SIZES
from edge_sdk.web.requests import MAX_BODY_BYTES, MAX_IMAGES, Parameter
from edge_sdk.web.routing import Route, routes_of

_Json = dict[str, Any]
_BINARY = {"type": "string", "format": "binary"}
_IMAGES = {
    "required": True,
    "description": f"Up to {MAX_BODY_BYTES:,} bytes, in up to {MAX_IMAGES:,} images.",
    "content": {
        "application/octet-stream": {"schema": _BINARY},
        "multipart/form-data": {
            "schema": {
                "type": "object",
                "properties": {"image": {"type": "array", "items": _BINARY}},
                "required": ["image"],
            }
        },
    },
}
_HEALTH = {
    "operationId": "healthz",
    "security": [],
    "responses": {"200": {"description": "It can answer."}, "503": {"description": "It cannot."}},
}


@cache
def document() -> _Json:
    routes = list(routes_of(Api))
    (failure, *answers), schemas = msgspec.json.schema_components(
        [Failure, *(declared.answer for declared, _ in routes)],
        schema_hook=lambda kind: {"type": "string"} if kind is Notice else {},
        ref_template="#/components/schemas/{name}",
    )
    paths: dict[str, _Json] = {"/healthz": {"get": _HEALTH}}
    for (declared, function), answer in zip(routes, answers, strict=True):
        paths.setdefault(re.sub("<(.*?)>", r"{\1}", declared.path), {})[declared.method.lower()] = {
            "operationId": function.__name__,
            "summary": function.__doc__,
            "description": "Either token will do." if declared.asks_only else "For a teacher.",
            "parameters": [*_in_path(declared), *map(_in_query, declared.parameters)],
            **({"requestBody": _IMAGES} if declared.takes_images else {}),
            "responses": _responses(declared, answer, failure),
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "edge-sdk serve", "version": version("edge-fewshot")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _in_path(declared: Route) -> list[_Json]:
    names = re.findall("<(.*?)>", declared.path)
    return [
        {"name": n, "in": "path", "required": True, "schema": {"type": "string"}} for n in names
    ]


def _in_query(one: Parameter) -> _Json:
    return {
        "name": one.name,
        "in": "query",
        "description": one.about,
        "required": one.required,
        "schema": {"type": "array", "items": one.schema} if one.repeatable else one.schema,
    }


def _responses(declared: Route, answer: _Json, failure: _Json) -> _Json:
    pictures = {f"image/{kind}": {"schema": _BINARY} for kind in ("jpeg", "png")}
    content = pictures if declared.answer is bytes else {"application/json": {"schema": answer}}
    failures = {"default": "A failure. Its `kind` is for programs."}
    if declared.lane:
        failures["503"] = f"{SIZES[declared.lane][1]} requests are waiting, or the device cannot."
    if declared.takes_images:
        failures["413"] = "The body is too large."
    as_failure = {"content": {"application/json": {"schema": failure}}}
    return {
        str(declared.status): {"description": "Done.", "content": content},
        **{status: {"description": text, **as_failure} for status, text in failures.items()},
    }
