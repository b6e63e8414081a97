"""The routes. Only `/`, `/healthz` and `/metrics` are stable."""

import json
import mimetypes
from functools import lru_cache

from flask import Blueprint, Flask, render_template, request
from prometheus_client import CollectorRegistry, make_wsgi_app
from werkzeug import Response

from broker_server.dashboard import views
from broker_server.dashboard.atlas import Atlas
from broker_server.dashboard.fleet import Fleet
from broker_server.dashboard.gauges import FleetGauges
from broker_server.dashboard.guard import Guard
from broker_server.dashboard.listing import Query
from broker_server.dashboard.tickets import Tickets
from broker_server.database import Database
from broker_server.home import ServerHome
from broker_server.vitals import Vitals
from edge_sdk import EdgeError
from edge_sdk.mqtt import FleetUrl
from edge_sdk.protocol import digest

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_LONGEST_SEARCH = 200


def make_app(home: ServerHome, database: Database, vitals: Vitals, *, token: str) -> Flask:
    # Browsers run a module only with this type, and Windows' registry may name another.
    mimetypes.add_type("text/javascript", ".js")
    app, fleet = Flask(__name__), Fleet(home, database)
    Guard(token, Tickets(home.tickets)).protect(app, open_endpoints=("healthz", "static"))
    registry = CollectorRegistry()
    registry.register(vitals.registry)
    registry.register(FleetGauges(fleet))
    app.register_blueprint(_api(home, fleet, vitals), url_prefix="/api")

    @app.after_request
    def harden(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(EdgeError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> Response:
        return _text(str(error), 503)

    @app.get("/")
    def page() -> str:
        return render_template("index.html")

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
        name = FleetUrl.parse(home.settings().url).topics.fleet
        return {**views.summary(fleet, fleet.moment()), "fleet": name, "trouble": vitals.trouble()}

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
        atlas = fleet.atlas(fleet.moment())
        return views.near(atlas, request.args["name"]) if atlas else Response(status=202)

    @api.get("/devices")
    def devices() -> views.Json:
        return views.devices(fleet, fleet.moment(), _query(), request.args.get("only", ""))

    @api.get("/device")
    def one_device() -> views.Json:
        return views.one_device(fleet, fleet.moment(), request.args["name"], _query())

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
    def encoded(atlas: Atlas) -> tuple[bytes, str]:
        body = json.dumps(views.chart(atlas), separators=(",", ":")).encode()
        return body, digest(body).hex()

    @api.get("/map")
    def chart() -> Response:
        """The only large answer, so it is encoded once and sent only when it has changed."""
        if (atlas := fleet.atlas(fleet.moment())) is None:
            return Response(status=202)
        body, tag = encoded(atlas)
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
