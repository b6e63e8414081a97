"""The routes. Only `/`, `/healthz` and `/metrics` are stable."""

import json
import os
import shlex
import subprocess
from functools import lru_cache

from flask import Blueprint, Flask, request
from prometheus_client import CollectorRegistry, make_wsgi_app
from werkzeug import Response
from werkzeug.exceptions import Forbidden, HTTPException, Unauthorized

from broker_server.dashboard import views
from broker_server.dashboard.atlas import Atlas
from broker_server.dashboard.fleet import Fleet
from broker_server.dashboard.gauges import FleetGauges
from broker_server.dashboard.listing import Query
from broker_server.database import Database
from broker_server.home import ServerHome
from broker_server.vitals import Vitals
from edge_sdk import EdgeError
from edge_sdk.base import printable
from edge_sdk.mqtt import is_loopback
from edge_sdk.protocol import digest
from edge_sdk.web.common import Guard, Tickets, make_shell

_LONGEST_SEARCH = 200


def make_app(home: ServerHome, database: Database, vitals: Vitals, *, token: str) -> Flask:
    app = make_shell(__name__, Guard({"operator": token}, Tickets(home.tickets)))
    quote = subprocess.list2cmdline if os.name == "nt" else shlex.join
    app.jinja_env.globals["home_option"] = printable(quote(["--home", str(home.path)]))
    fleet = Fleet(home, database)
    registry = CollectorRegistry()
    registry.register(vitals.registry)
    registry.register(FleetGauges(fleet))
    app.register_blueprint(_api(home, fleet, vitals), url_prefix="/api")

    @app.errorhandler(Unauthorized)
    @app.errorhandler(Forbidden)
    def refuse(error: HTTPException) -> Response:
        headers = dict(error.get_headers())
        return Response(f"{error.description}\n", error.code, headers, mimetype="text/plain")

    @app.errorhandler(EdgeError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> Response:
        return _text(str(error), 503)

    @app.get("/healthz")
    def healthz() -> Response:
        """Open to all, so it names no cause."""
        if vitals.trouble():
            return _text("not serving", 503)
        try:
            fleet.moment()
        except (EdgeError, OSError):
            return _text("no database", 503)
        return _text("ok", 200)

    @app.get("/metrics")
    def metrics() -> Response:
        return Response.from_app(make_wsgi_app(registry), request.environ)

    return app


def _api(home: ServerHome, fleet: Fleet, vitals: Vitals) -> Blueprint:
    api = Blueprint("api", __name__)

    @api.get("/summary")
    def summary() -> views.Json:
        url = home.settings().device_url()
        return {
            **views.summary(fleet, fleet.moment()),
            "fleet": url.topics.fleet,
            "loopback": is_loopback(url.host),
            "trouble": vitals.trouble(),
        }

    @api.get("/strays")
    def strays() -> views.Json:
        return views.strays(fleet, fleet.moment())

    @api.get("/classes")
    def classes() -> views.Json:
        return views.classes(fleet, fleet.moment(), _query())

    @api.get("/class")
    def one_class() -> views.Json:
        return views.one_class(fleet, fleet.moment(), request.args["name"], _query())

    @api.get("/near")
    def near() -> views.Json | Response:
        if (atlas := fleet.atlas(at := fleet.moment())) is None:
            return Response(status=202)
        return views.near(atlas, views.gone_from(atlas, fleet, at), request.args["name"])

    @api.get("/devices")
    def devices() -> views.Json:
        return views.devices(fleet, fleet.moment(), _query(), request.args.get("only", ""))

    @api.get("/device")
    def one_device() -> views.Json:
        return views.one_device(fleet, fleet.moment(), request.args["name"], _query())

    @api.get("/lessons")
    def lessons() -> views.Json:
        return views.lessons(fleet, fleet.moment(), _query(), request.args.get("only", ""))

    @api.get("/actions")
    def actions() -> views.Json:
        return views.actions(fleet, fleet.moment(), _query())

    @api.get("/rollout")
    def rollout() -> views.Json:
        return views.rollout(fleet, fleet.moment())

    @api.get("/coverage")
    def coverage() -> views.Json:
        return views.coverage(fleet, fleet.moment(), _query())

    @api.get("/training")
    def training() -> views.Json:
        return views.training(fleet)

    @lru_cache(1)
    def encoded(atlas: Atlas, gone: frozenset[str], behind: bool) -> tuple[bytes, str]:
        body = json.dumps(views.chart(atlas, gone, behind=behind), separators=(",", ":")).encode()
        return body, digest(body).hex()

    @api.get("/map")
    def chart() -> Response:
        """The only large answer, so it is encoded once and sent only when it has changed."""
        if (atlas := fleet.atlas(at := fleet.moment())) is None:
            return Response(status=202)
        behind = atlas.version != fleet.atlas_version(at)
        body, tag = encoded(atlas, views.gone_from(atlas, fleet, at), behind)
        response = Response(body, mimetype="application/json")
        response.set_etag(tag)
        return response.make_conditional(request)

    return api


def _query() -> Query:
    given = request.args
    return Query(
        given.get("search", "")[:_LONGEST_SEARCH], given.get("sort", ""), given.get("page", 1, int)
    )


def _text(line: str, status: int) -> Response:
    return Response(f"{line}\n", status, mimetype="text/plain")
