"""A Flask app with the shared look, behind the guard, that loads nothing from elsewhere."""

import mimetypes
from pathlib import Path

from flask import Flask, render_template, send_from_directory
from jinja2 import FileSystemLoader
from werkzeug import Response
from werkzeug.exceptions import NotFound

from edge_sdk.web.common.guard import Guard

_COMMON = Path(__file__).parent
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


def make_shell(name: str, guard: Guard) -> Flask:
    """`name` is a module beside the app's own static/ and templates/, which join those here.

    It serves `index.html` at `/`. The app's route `healthz` is open to all.
    """
    # Browsers run a module only with this type, and Windows' registry may name another.
    mimetypes.add_type("text/javascript", ".js")
    app = Flask(name, static_folder=None)
    own = Path(app.root_path)
    app.jinja_loader = FileSystemLoader([own / "templates", _COMMON / "templates"])
    guard.protect(app, open_endpoints=("healthz", "static"))

    @app.after_request
    def harden(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.get("/")
    def page() -> str:
        return render_template("index.html")

    @app.get("/static/<filename>")
    def static(filename: str) -> Response:
        try:
            return send_from_directory(own / "static", filename)
        except NotFound:
            return send_from_directory(_COMMON / "static", filename)

    return app
