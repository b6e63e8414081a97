"""Who may see the dashboard: whoever has its token or, if there is none, this machine."""

import hashlib
import hmac
import logging
import os
import re
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

from flask import Request
from itsdangerous import TimestampSigner
from werkzeug import Response

from broker_server.home import ServerHome
from edge_sdk.errors import InputError
from edge_sdk.files import write_file
from edge_sdk.protocol.url import is_loopback

TOKEN_VARIABLE = "BROKER_SERVER_HTTP_TOKEN"
TOKEN_FILE = "http-token"
_SHORTEST, _LONGEST = 16, 1024
_SIGNED_IN_FOR_S = 30 * 86_400

log = logging.getLogger(__name__)


def find_token(home: ServerHome, *, needed: bool) -> str | None:
    """The environment's token, or else the home's, which is made if one is `needed`."""
    file = home.path / TOKEN_FILE
    if TOKEN_VARIABLE in os.environ:
        text, source = os.environ[TOKEN_VARIABLE], f"${TOKEN_VARIABLE}"
    else:
        with home.lock("token"):
            if not os.path.lexists(file):  # A link to a missing secret must fail, not open up.
                if not needed:
                    return None
                write_file(file, f"{secrets.token_hex(24)}\n".encode(), private=True)
        text, source = file.read_text("utf-8-sig", "replace"), str(file)
    token = text.strip()
    if not re.fullmatch(f"[!-~]{{{_SHORTEST},{_LONGEST}}}", token):
        raise InputError(
            f"The dashboard's token in {source} must be {_SHORTEST} to {_LONGEST:,} ASCII "
            "characters, without spaces. `openssl rand -hex 24` makes one."
        )
    log.info("The dashboard asks for the token in %s.", source)
    return token


def names_this_machine(request: Request, own_host: str) -> bool:
    """False for a page elsewhere that has pointed its own name at loopback (DNS rebinding)."""
    with suppress(ValueError):
        name = urlsplit(f"//{request.host}").hostname or ""
        return is_loopback(name) or name == own_host.lower()
    return False


class Lock:
    """Scripts show the token each time. A browser trades it for a cookie that does not hold it."""

    def __init__(self, token: str) -> None:
        self._token = token.encode()
        self._signer = TimestampSigner(token, salt=__name__, digest_method=hashlib.sha256)
        # A host's ports share their cookies, so two fleets' dashboards need different names.
        self._cookie = f"fleet-{hmac.new(self._token, b'cookie', 'sha256').hexdigest()[:8]}"

    def fits(self, token: str) -> bool:
        return hmac.compare_digest(token.strip().encode(errors="replace"), self._token)

    def admits(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.fits(token):
            return True
        return self._signer.validate(request.cookies.get(self._cookie, ""), _SIGNED_IN_FOR_S)

    def sign_in(self, request: Request, response: Response) -> None:
        response.set_cookie(
            self._cookie,
            self._signer.sign("operator").decode(),
            max_age=_SIGNED_IN_FOR_S,
            secure=(request.origin or "").startswith("https:"),  # As behind a proxy with TLS.
            httponly=True,
            samesite="Lax",
        )
