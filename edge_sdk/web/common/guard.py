"""Who gets in: whoever has a token, or a link that signs in."""

import hashlib
import hmac
import logging
import os
import re
import secrets
from collections.abc import Collection, Mapping
from pathlib import Path

from flask import Flask, g, redirect, render_template, request
from flask.typing import ResponseReturnValue
from itsdangerous import BadData, TimestampSigner
from werkzeug import Response
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized
from werkzeug.http import parse_cookie

from edge_sdk.base.files import write_file
from edge_sdk.errors import InputError
from edge_sdk.web.common.tickets import PARAMETER, Tickets

TOKEN_FILE = "http-token"
HOW_TO_GET_IN = "Send the token as `Authorization: Bearer`."
_FOREIGN = "Another site may not act in your name."
_SHORTEST, _LONGEST = 16, 1024
_SIGNED_IN_FOR_S = 30 * 86_400

log = logging.getLogger(__name__)


def read_token(variable: str, file: Path, what: str) -> str:
    """The environment's, or else the file's, which is made if there is none. Hold a lock."""
    if variable in os.environ:
        text, source = os.environ[variable], f"${variable}"
    else:
        if not os.path.lexists(file):  # A link to a missing secret is an error.
            write_file(file, f"{secrets.token_hex(24)}\n".encode())
        text, source = file.read_text("utf-8-sig", "replace"), str(file)
    token = text.strip()
    if not re.fullmatch(f"[!-~]{{{_SHORTEST},{_LONGEST}}}", token):
        raise InputError(
            f"{what} in {source} must be {_SHORTEST} to {_LONGEST:,} ASCII characters, without "
            "spaces. `openssl rand -hex 24` makes one."
        )
    log.info("%s is in %s.", what, source)
    return token


class Guard:
    """Scripts show a token each time. A browser trades one, or a ticket, for a cookie.

    No address is trusted: behind a proxy every request comes from loopback, as does that of a
    foreign page in the user's browser. Such a page may get the cookie sent along, so a cookie
    counts only for the host that set it, and only in requests that our own page makes.
    """

    def __init__(self, tokens: Mapping[str, str], tickets: Tickets) -> None:
        """`tokens` are by their roles. A ticket gives the first."""
        self._tokens = {role: token.encode() for role, token in tokens.items()}
        self._tickets = tickets
        self._signers = {
            role: TimestampSigner(token, salt=role, digest_method=hashlib.sha256)
            for role, token in tokens.items()
        }
        self._first = next(iter(tokens))
        # A host's ports share their cookies, so two servers on one host need different names.
        mark = hmac.new(self._tokens[self._first], b"cookie", "sha256").hexdigest()
        self._cookie = f"fleet-{mark[:8]}"

    def protect(self, app: Flask, *, open_endpoints: Collection[str]) -> None:
        """Close all other routes, and put the caller's role in `g.role`.

        Signing in and out is at `/`, with the app's `sign-in.html`.
        """
        app.before_request(lambda: None if request.endpoint in open_endpoints else self._check())
        app.add_url_rule("/", "sign_in", self._take_form, methods=["POST"])

    def knows(self, authorization: str, cookies: str, host: str) -> bool:
        """From these headers alone, so that no stranger's upload has to be stored."""
        return bool(self._bearer(authorization) or self._signed_in(cookies, host))

    def _check(self) -> ResponseReturnValue | None:
        is_page, headers = request.path == "/", request.headers
        if is_page and request.method == "POST":
            return None
        g.role = self._bearer(headers.get("Authorization", ""))
        by_cookie = not g.role
        g.role = g.role or self._signed_in(headers.get("Cookie", ""), headers.get("Host", ""))
        if is_page and request.method == "GET" and PARAMETER in request.args:
            return self._take_ticket()
        if not g.role:
            if is_page:
                return _ask()
            raise Unauthorized(HOW_TO_GET_IN, www_authenticate=WWWAuthenticate("bearer"))
        if by_cookie and not is_page and not _is_from_own_page():
            raise Forbidden(_FOREIGN)
        return None

    def _bearer(self, authorization: str) -> str | None:
        scheme, _, token = authorization.partition(" ")
        return self._role_of(token) if scheme.lower() == "bearer" else None

    def _role_of(self, token: str) -> str | None:
        shown = token.strip().encode(errors="replace")
        fitting = [role for role, one in self._tokens.items() if hmac.compare_digest(shown, one)]
        return fitting[0] if fitting else None

    def _signed_in(self, cookies: str, host: str) -> str | None:
        cookie = parse_cookie(cookies).get(self._cookie, "")
        for role, signer in self._signers.items():
            try:
                if signer.unsign(cookie, _SIGNED_IN_FOR_S) == _mark_of(host):
                    return role
            except BadData:
                continue
        return None

    def _take_form(self) -> ResponseReturnValue:
        if "sign-out" in request.form:
            return self._sign_out()
        if not (role := self._role_of(request.form.get("token", ""))):
            return _ask("That is not this server's token.")
        return self._sign_in(role, https=(request.origin or "").startswith("https:"))

    def _take_ticket(self) -> ResponseReturnValue:
        if ticket := self._tickets.redeem(request.args[PARAMETER]):
            return self._sign_in(self._first, https=ticket.https)
        return _to_page() if g.role else _ask("That link has been used, or has expired.")

    def _sign_out(self) -> Response:
        """No origin is compared with the host, which a proxy may have changed."""
        response, headers = _to_page(), request.headers
        if headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
            raise Forbidden(_FOREIGN)
        if self._cookie in request.cookies:  # Another site's form does not bring it along.
            response.delete_cookie(self._cookie, path=None, httponly=True, samesite="Lax")
        return response

    def _sign_in(self, role: str, *, https: bool) -> Response:
        response = _to_page()
        response.set_cookie(
            self._cookie,
            self._signers[role].sign(_mark_of(request.headers.get("Host", ""))).decode(),
            max_age=_SIGNED_IN_FOR_S,
            path=None,  # The page's own, so that a proxy's other applications do not get it.
            secure=https or request.is_secure,
            httponly=True,
            samesite="Lax",
        )
        return response


def _mark_of(host: str) -> bytes:
    """Without the port, which cookies do not know."""
    name = re.sub(r":\d*$", "", host.lower())
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16].encode()


def _is_from_own_page() -> bool:
    """Browsers say where a request comes from, though without TLS only if it changes something.

    What a foreign page merely fetches, it cannot read: no answer allows that.
    """
    if site := request.headers.get("Sec-Fetch-Site"):
        return site in ("same-origin", "none")
    if request.origin is None:
        return request.method in ("GET", "HEAD")
    return request.origin.partition("://")[2].lower() == request.headers.get("Host", "").lower()


def _to_page() -> Response:
    """Relative, since a proxy may serve it under any name. It drops a ticket from the address."""
    return redirect("./", 303)


def _ask(refusal: str = "") -> ResponseReturnValue:
    return render_template("sign-in.html", refusal=refusal), 401, {"WWW-Authenticate": "Bearer"}
