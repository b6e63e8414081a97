"""Who may see the dashboard: whoever has its token, or a link that signs in."""

import hashlib
import hmac
import logging
import os
import re
import secrets
from collections.abc import Collection

from flask import Flask, redirect, render_template, request
from flask.typing import ResponseReturnValue
from itsdangerous import TimestampSigner
from werkzeug import Response

from broker_server.dashboard.tickets import PARAMETER, Tickets
from broker_server.home import ServerHome
from edge_sdk import InputError
from edge_sdk.base import write_file

TOKEN_VARIABLE = "BROKER_SERVER_HTTP_TOKEN"
TOKEN_FILE = "http-token"
_SHORTEST, _LONGEST = 16, 1024
_SIGNED_IN_FOR_S = 30 * 86_400
_CHALLENGE = {"WWW-Authenticate": "Bearer"}

log = logging.getLogger(__name__)


def find_token(home: ServerHome) -> str:
    """The environment's token, or else the home's, which is made if there is none."""
    file = home.path / TOKEN_FILE
    if TOKEN_VARIABLE in os.environ:
        text, source = os.environ[TOKEN_VARIABLE], f"${TOKEN_VARIABLE}"
    else:
        with home.lock("token"):
            if not os.path.lexists(file):  # A link to a missing secret is an error.
                write_file(file, f"{secrets.token_hex(24)}\n".encode())
        text, source = file.read_text("utf-8-sig", "replace"), str(file)
    token = text.strip()
    if not re.fullmatch(f"[!-~]{{{_SHORTEST},{_LONGEST}}}", token):
        raise InputError(
            f"The dashboard's token in {source} must be {_SHORTEST} to {_LONGEST:,} ASCII "
            "characters, without spaces. `openssl rand -hex 24` makes one."
        )
    log.info("The dashboard asks for the token in %s.", source)
    return token


class Guard:
    """Scripts show the token each time. A browser trades it, or a ticket, for a cookie.

    No address is trusted: behind a proxy every request comes from loopback, as does that of a
    foreign page in the operator's browser.
    """

    def __init__(self, token: str, tickets: Tickets) -> None:
        self._token = token.encode()
        self._tickets = tickets
        self._signer = TimestampSigner(token, salt=__name__, digest_method=hashlib.sha256)
        # A host's ports share their cookies, so two fleets' dashboards need different names.
        self._cookie = f"fleet-{hmac.new(self._token, b'cookie', 'sha256').hexdigest()[:8]}"

    def protect(self, app: Flask, *, open_endpoints: Collection[str]) -> None:
        """Close all other routes. Signing in is at `/`, with the app's `sign-in.html`."""
        app.before_request(lambda: None if request.endpoint in open_endpoints else self._check())
        app.add_url_rule("/", "sign_in", self._take_token, methods=["POST"])

    def _check(self) -> ResponseReturnValue | None:
        is_page = request.path == "/"
        if is_page and request.method == "POST":
            return None
        if is_page and request.method == "GET" and PARAMETER in request.args:
            return self._take_ticket()
        if self._admits():
            return None
        if is_page:
            return _ask()
        return Response("Send the token as `Authorization: Bearer`.\n", 401, _CHALLENGE)

    def _admits(self) -> bool:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self._fits(token):
            return True
        return self._signer.validate(request.cookies.get(self._cookie, ""), _SIGNED_IN_FOR_S)

    def _fits(self, token: str) -> bool:
        return hmac.compare_digest(token.strip().encode(errors="replace"), self._token)

    def _take_token(self) -> ResponseReturnValue:
        if not self._fits(request.form.get("token", "")):
            return _ask("That is not this server's token.")
        return self._sign_in(https=(request.origin or "").startswith("https:"))

    def _take_ticket(self) -> ResponseReturnValue:
        if ticket := self._tickets.redeem(request.args[PARAMETER]):
            return self._sign_in(https=ticket.https)
        return _to_page() if self._admits() else _ask("That link has been used, or has expired.")

    def _sign_in(self, *, https: bool) -> Response:
        response = _to_page()
        response.set_cookie(
            self._cookie,
            self._signer.sign("operator").decode(),
            max_age=_SIGNED_IN_FOR_S,
            path=None,  # The page's own, so that a proxy's other applications do not get it.
            secure=https,
            httponly=True,
            samesite="Lax",
        )
        return response


def _to_page() -> Response:
    """Relative, since a proxy may serve it under any name. It drops a ticket from the address."""
    return redirect("./", 303)


def _ask(refusal: str = "") -> ResponseReturnValue:
    return render_template("sign-in.html", refusal=refusal), 401, _CHALLENGE
